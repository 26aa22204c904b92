"""Build the copy-on-write view of the machine's files, in new namespaces, and enter it."""

import contextlib
import errno
import os
import shutil
import socket
import stat
from collections.abc import Iterator
from pathlib import Path

from firstbad.model.basics.paths import is_below
from firstbad.trials.supervisor.sandbox import kernel
from firstbad.trials.supervisor.sandbox.layout import Layout, Shown
from firstbad.trials.supervisor.sandbox.plan import Plan

_ROOT = "root"
_OF_THE_MACHINE = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
"""CUDA writes to /proc, so only these parts of it are sealed."""


def enter(plan: Plan, layout: Layout, layers: str, sockets: list[str]) -> None:
    """`layers` is an empty folder for all that is written. `sockets` are the user's services."""
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)
    os.chdir(layers)
    try:
        os.setxattr(".", "user.firstbad", b"")
        _try_an_overlay()
    except OSError:  # as on NFS, or on a container's own overlay
        kernel.mount("tmpfs", layers, "tmpfs")
        os.chdir(layers)
        _try_an_overlay()
    os.mkdir(_ROOT)
    kernel.bind(_ROOT, _ROOT)
    for number, (path, shown) in enumerate(layout.places.items()):
        with _unless_the_disk_is_full():  # what is gone, closed or stale stays empty
            _show(path, shown, layout, str(number))
    _show_devices(layout)
    for path in sorted(plan.own):
        kernel.bind(path, _ROOT + path)
    for path in sockets:
        with contextlib.suppress(OSError):
            _show_socket(path, plan, layout)
    if not plan.network:
        _name_the_host()
    for number, path in enumerate((layers, *plan.hidden)):
        _hide(path, f"hidden-{number}")
    kernel.make_root(_ROOT)


def _try_an_overlay() -> None:
    """Raise OSError unless the kernel allows one, and the current folder can take its writes."""
    for name in ("below", "above"):
        os.mkdir(name)
    _overlay("below", "above", "trial")
    os.mkdir("above/written")


@contextlib.contextmanager
def _unless_the_disk_is_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise


def _show(path: str, shown: Shown, layout: Layout, layer: str) -> None:
    target = _ROOT + path
    if shown is Shown.COPIED:
        shutil.copy2(path, target, follow_symlinks=False)
        return
    _make_mount_point(path)
    if shown is Shown.OVERLAID:
        _prepare(path, layout, layer)
        with _unless_the_disk_is_full():  # no overlay can lie on FAT, for one
            _overlay(path, target, layer)
            return
    if shown is not Shown.REBUILT:
        kernel.bind(path, target, read_only=True)


def _make_mount_point(path: str) -> None:
    if os.path.isdir(path):
        os.mkdir(_ROOT + path)
    else:
        Path(_ROOT + path).touch()


def _prepare(folder: str, layout: Layout, layer: str) -> None:
    """Make an overlay's upper folder, with what the kernel could not copy into it."""
    wanted = (path for path in layout.prepared if is_below(path, [folder]))
    for path in sorted({folder, *wanted}):
        copy = layer + path.removeprefix(folder)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            about = os.lstat(path)
            if stat.S_ISDIR(about.st_mode):
                os.mkdir(copy)
            elif stat.S_ISREG(about.st_mode) and layout.is_foreign(about):
                shutil.copy2(path, copy)
            else:
                continue
            owners = stat.S_IRWXU if stat.S_ISDIR(about.st_mode) else stat.S_IRUSR | stat.S_IWUSR
            os.chmod(copy, stat.S_IMODE(about.st_mode) | owners)
            if not layout.is_foreign(about):
                os.chown(copy, about.st_uid, about.st_gid)


def _overlay(lower: str, target: str, layer: str) -> None:
    for folder in (layer, f"{layer}.work"):
        os.makedirs(folder, exist_ok=True)
    # By its descriptor, since a comma or a colon in its name would be taken for syntax.
    with _opened(lower) as name:
        # Without `volatile`, the end of each overlay would sync the whole disk.
        options = f"lowerdir={name},upperdir={layer},workdir={layer}.work,userxattr,volatile"
        kernel.mount("overlay", target, "overlay", options=options)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[str]:
    descriptor = os.open(path, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _show_devices(layout: Layout) -> None:
    """GPUs need the real /dev. A device can be written to on a read-only mount, too."""
    for path in filter(os.path.isdir, ("/proc", "/sys", "/dev")):
        _make_mount_point(path)
        kernel.bind(path, _ROOT + path, read_only=path != "/proc")
    for path in filter(os.path.exists, _OF_THE_MACHINE):
        kernel.bind(_ROOT + path, _ROOT + path, read_only=True)
    os.mkdir("memory")
    kernel.mount("tmpfs", "memory", "tmpfs")
    _prepare("/dev/shm", layout, "memory/shm")
    try:
        _overlay("/dev/shm", f"{_ROOT}/dev/shm", "memory/shm")
    except OSError:
        kernel.mount("tmpfs", f"{_ROOT}/dev/shm", "tmpfs")


def _show_socket(path: str, plan: Plan, layout: Layout) -> None:
    """No connection gets through an overlay, and every one through a sealed folder."""
    sealed = (place for place, shown in layout.places.items() if shown is Shown.SEALED)
    if plan.network:
        if not os.path.lexists(_ROOT + path):
            _make_mount_point(path)
        kernel.bind(path, _ROOT + path)
    elif is_below(path, [*sealed, *plan.writable, "/dev"]):
        kernel.bind(os.devnull, _ROOT + path)


def _name_the_host() -> None:
    """Let the machine's own name mean loopback, which is the only address left."""
    with contextlib.suppress(OSError):
        hosts = os.path.realpath("/etc/hosts")
        own = f"127.0.0.1 localhost {socket.gethostname()}\n".encode()
        Path("hosts").write_bytes(own + Path(hosts).read_bytes())
        kernel.bind("hosts", _ROOT + hosts)


def _hide(path: str, empty: str) -> None:
    if os.path.isdir(_ROOT + path):
        os.mkdir(empty)
    elif os.path.exists(_ROOT + path):
        Path(empty).touch()
    else:
        return
    kernel.bind(empty, _ROOT + path)
