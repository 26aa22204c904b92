"""Stamp the files that a probe read outside its environment, to notice when one has changed."""

import contextlib
import hashlib
import importlib.util
import os
import stat
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import PurePath

MOST_FILES = 5000
"""A run that read more is never replayed."""

_MOST_READ = 200
_LARGEST_READ = 1 << 20
_BY_CONTENT, _BY_LOOK = "#", "?"
_UNKNOWN = "unknown"


def stamps(
    read: Collection[str], written: Collection[str], since: float, asked: Collection[str] = ()
) -> dict[str, str]:
    """Stamp what a run that began at `since` read or asked about, and did not write itself."""
    own = {*written}

    def is_given(path: str) -> bool:
        """A folder counts as written if it was renamed into its place."""
        return own.isdisjoint([path, *map(str, PurePath(path).parents)])

    looks = {path: _look(path) for path in islice(sorted(filter(is_given, asked)), MOST_FILES)}
    paths = sorted({_source(path) for path in read if is_given(path)})
    if len(paths) > MOST_FILES:
        return {"/": _UNKNOWN}
    return looks | {path: _stamp(path, n < _MOST_READ, since) for n, path in enumerate(paths)}


def unchanged(stamped: Mapping[str, str]) -> bool:
    for path, old in stamped.items():
        new = _look(path) if old.startswith(_BY_LOOK) else _stamp(path, old.startswith(_BY_CONTENT))
        if old == _UNKNOWN or old != new:
            return False
    return True


def are_settled(stamped: Mapping[str, str]) -> bool:
    """Whether nothing that a run read changed under it, as by a write in native code."""
    return _UNKNOWN not in stamped.values()


def _look(path: str) -> str:
    """Stamp what `stat` tells: whether it is there, and a file's size."""
    with contextlib.suppress(OSError, ValueError):
        about = os.stat(path)
        return f"{_BY_LOOK}{about.st_size if stat.S_ISREG(about.st_mode) else 'no file'}"
    return _BY_LOOK


def _source(path: str) -> str:
    """Name the module that a cached bytecode file stands for."""
    try:
        cached = path.endswith(".pyc") and "/__pycache__/" in path
        return importlib.util.source_from_cache(path) if cached else path
    except ValueError:
        return path


def _stamp(path: str, by_content: bool, since: float = float("inf")) -> str:
    try:
        about = os.stat(path)
        if stat.S_ISDIR(about.st_mode):
            return _digest(ascii(sorted(set(os.listdir(path)) - {"__pycache__"})).encode())
        if not stat.S_ISREG(about.st_mode):
            return "special"
        if about.st_ctime > since:  # edited while the probe ran
            return _UNKNOWN
        if by_content and about.st_size <= _LARGEST_READ:
            with open(path, "rb") as file:
                return _digest(file.read())
        return f"{about.st_size} {about.st_mtime_ns} {about.st_ctime_ns}"
    except (OSError, ValueError):
        return "missing"


def _digest(content: bytes) -> str:
    return _BY_CONTENT + hashlib.sha256(content).hexdigest()[:16]
