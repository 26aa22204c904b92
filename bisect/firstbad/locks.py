"""Locks between firstbad processes. The kernel frees them however their holder dies.

These are plain flocks because an environment needs a shared lock, and because an installer
must inherit the lock in order to hold it even after firstbad has been killed.
"""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def lock(path: Path, shared: bool = False) -> Iterator[int]:
    """Wait for the lock, and yield its file descriptor."""
    with _open(path) as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield file.fileno()


@contextlib.contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Take the lock if nobody holds it, and yield whether that was so."""
    with _open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = True
        except BlockingIOError:
            taken = False
        yield taken


def _open(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab")
