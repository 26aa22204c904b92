"""Temporary folders that go with their owner, or after `kill -9` with a later command.

The owner holds a flock on the folder, which the kernel frees however it dies. A folder's name ends
in a mark of its machine, since a shared disk need not show one machine another's locks.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "firstbad-"
_swept: set[str] = set()


@contextlib.contextmanager
def temporary_folder(kind: str = "") -> Iterator[Path]:
    """Lend one. Before Python 3.11.8, `tempfile` would chmod through a link in it."""
    if tempfile.gettempdir() not in _swept:
        sweep()
    prefix = f"{_PREFIX}{kind}-" if kind else _PREFIX
    while True:
        path = Path(tempfile.mkdtemp(_mark(), prefix)).resolve()
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(held(path))
            except (BlockingIOError, FileNotFoundError):
                continue  # a sweep has come between the two steps, and removes it
            stack.callback(remove, path)
            yield path
            return


def sweep() -> None:
    """Remove those of this user and this machine whose owner is dead."""
    _swept.add(tempfile.gettempdir())
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*{_mark()}"):
        with contextlib.suppress(OSError):
            if path.lstat().st_uid == os.geteuid():
                with held(path) as is_locked:
                    if is_locked:
                        remove(path)


@contextlib.contextmanager
def held(folder: Path) -> Iterator[bool]:
    """Lock a folder, and yield whether its disk has locks.

    Raises BlockingIOError if another holds it, and FileNotFoundError if that one has removed it.
    """
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        is_locked = True
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            is_locked = False
        if not os.path.samestat(os.fstat(descriptor), folder.lstat()):
            raise FileNotFoundError(folder)
        yield is_locked
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Remove a folder, also where it is closed to its own owner. No link is followed."""
    shutil.rmtree(path, ignore_errors=True)
    for parent, names, _ in () if path.is_symlink() else os.walk(path):
        for closed in (os.path.join(parent, name) for name in (".", *names)):
            with contextlib.suppress(OSError):
                if not os.path.islink(closed):
                    os.chmod(closed, 0o700)
    shutil.rmtree(path, ignore_errors=True)


@functools.cache
def _mark() -> str:
    identity = os.fsencode(os.uname().nodename)
    with contextlib.suppress(OSError):
        identity += Path("/etc/machine-id").read_bytes()
    return f"_{hashlib.sha256(identity).hexdigest()[:6]}"
