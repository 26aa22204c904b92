"""Stamp what a probe read outside its environment, to notice when any of it has changed."""

import contextlib
import hashlib
import importlib.util
import os
import stat
from collections.abc import Mapping

MOST_FILES = 20_000
"""The inputs of a run that read more count as unknown."""

_MOST_READ = 500
_LARGEST_READ = 1 << 20
_BY_CONTENT, _BY_LOOK = "#", "?"
_OF_THE_SYSTEM = tuple(
    f"{top}/{name}"
    for top in ("", "/usr", "/usr/local")
    for name in ("lib/", "lib64/", "bin/", "sbin/", "etc/", "share/", "cuda")
)


def note(stamps: dict[str, str], path: str, opens: bool) -> bool:
    """Stamp a path that a probe is about to open or ask about. Say whether there was room."""
    path = _source(path)
    if path.endswith("/__pycache__"):
        return True
    if path not in stamps and len(stamps) >= MOST_FILES:
        return False
    if not opens:
        stamps[path] = stamps.get(path) or _look(path)
    elif stamps.get(path, _BY_LOOK).startswith(_BY_LOOK):
        stamps[path] = _stamp(path, len(stamps) < _MOST_READ and not is_of_the_system(path))
    return True


def unchanged(stamped: Mapping[str, str], ran_here: bool = True) -> bool:
    """Compare stamps with this machine's files. Another machine has a system of its own."""
    for path, old in stamped.items():
        if ran_here or not is_of_the_system(path):
            is_look = old.startswith(_BY_LOOK)
            if old != (_look(path) if is_look else _stamp(path, old.startswith(_BY_CONTENT))):
                return False
    return True


def files_read(stamped: Mapping[str, str]) -> list[str]:
    return [
        p for p, stamp in stamped.items() if not stamp.startswith(_BY_LOOK) and os.path.isfile(p)
    ]


def is_of_the_system(path: str) -> bool:
    return path.startswith(_OF_THE_SYSTEM)


def _look(path: str) -> str:
    """Stamp what `stat` tells: whether it is there, its mode, and a file's size and time."""
    with contextlib.suppress(OSError, ValueError):
        about = os.stat(path)
        is_file = stat.S_ISREG(about.st_mode)
        told = f"{about.st_size} {about.st_mtime_ns}" if is_file else "no file"
        return f"{_BY_LOOK}{told} {about.st_mode}{_target(path)}"
    return _BY_LOOK + _target(path)


def _target(path: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        return f" > {os.readlink(path)!a}"
    return ""


def _source(path: str) -> str:
    """Name the module that a cached bytecode file stands for."""
    try:
        cached = path.endswith(".pyc") and "/__pycache__/" in path
        return importlib.util.source_from_cache(path) if cached else path
    except ValueError:
        return path


def _stamp(path: str, by_content: bool) -> str:
    try:
        about = os.stat(path)
        if stat.S_ISDIR(about.st_mode):
            told = _digest(ascii(sorted(set(os.listdir(path)) - {"__pycache__"})).encode())
        elif not stat.S_ISREG(about.st_mode):
            told = "special"
        elif by_content and about.st_size <= _LARGEST_READ:
            with open(path, "rb") as file:
                told = _digest(file.read())
        else:
            told = f"{about.st_size} {about.st_mtime_ns} {about.st_ctime_ns}"
        told += f" {about.st_mode}"
    except (OSError, ValueError):
        told = "missing"
    return told + _target(path)


def _digest(content: bytes) -> str:
    return _BY_CONTENT + hashlib.sha256(content).hexdigest()[:16]
