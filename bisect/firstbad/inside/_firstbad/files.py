"""Record what a process opens, but in its environment, and notice a disk that has filled up."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from os import fsdecode, getcwd, stat, statvfs
from os.path import dirname, isfile, join, normpath, realpath

from . import builtin, events, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FULL = 1 << 16
_SCRATCH = dirname(records.FOLDER) + "/"
_WORK = f"{_SCRATCH}work/"
_UNWATCHED = tuple(
    f"{folder}/"
    for folder in (
        *(sys.prefix, dirname(os.__file__), dirname(dirname(__file__)), records.FOLDER),
        *("/proc", "/sys", "/dev", "/run", "/bin", "/sbin", "/usr/bin", "/usr/sbin"),
        os.environ.get("FIRSTBAD_BYTECODE"),
    )
    if folder
)
_noted: set[tuple[str, str]] = set()


def install() -> None:
    events.on("open", _on_open)
    events.on("subprocess.Popen", _on_program)
    events.on("os.rename", lambda old, new, *_: _note("wrote", new))
    events.on("os.symlink", _on_link)
    events.on("os.listdir", lambda path: _note("read", path))
    events.on("os.scandir", lambda path: _note("read", path))
    events.on("sqlite3.connect", lambda path: _note("read", path))
    events.on("ctypes.dlopen", lambda path: _note("read", path))
    events.on("import", lambda name, path, *_: _note("read", path))  # of a compiled module
    for event in ("os.remove", "os.truncate", "shutil.rmtree"):
        events.on(event, _before_freeing)
    builtin.replace(os, "stat", _stat)


def _on_open(path: Any, mode: object, flags: int) -> None:
    _note("wrote" if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC) else "read", path)


def _on_link(target: Any, link: Any, *_: object) -> None:
    """Take a link to a file that this process has made for its own, as the Hub's library does."""
    if ("wrote", realpath(join(dirname(fsdecode(link)), fsdecode(target)))) in _noted:
        _note("wrote", link)


def _stat(path: Any, **options: Any) -> Any:
    """No audit event tells of this, which is how a program asks whether a file is there."""
    if options.get("dir_fd") is None and isinstance(path, (str, os.PathLike)):
        with suppress(OSError, ValueError):
            _note("asked", path)
    return stat(path, **options)


def _on_program(program: object, arguments: Any, *_: object) -> None:
    """Take it that another program reads the files that its arguments name."""
    for word in (part for one in map(fsdecode, arguments) for part in {one, *one.split()[:50]}):
        if isfile(word):
            _note("read", word)


def _note(how: str, given: Any) -> None:
    if given is None or isinstance(given, int):
        return
    path = fsdecode(given)
    path = normpath(path if path.startswith("/") else join(getcwd(), path))
    if not _is_watched(path) or (how, path) in _noted:
        return
    _noted.add((how, path))
    if path.startswith(_WORK) and how != "wrote":
        records.write("used", path=path[len(_WORK) :])
    if f"{path}/".startswith(_SCRATCH):
        path = realpath(path)  # a link may lead out
    if _is_watched(path) and not f"{path}/".startswith(_SCRATCH):
        records.write(how, path=path)


def _is_watched(path: str) -> bool:
    return not f"{path}/".startswith(_UNWATCHED) or path.startswith("/dev/shm/")


def _before_freeing(path: Any, *_: object) -> None:
    """Look at the disk now, since a program that cleans up leaves no sign that it was full."""
    disk = statvfs(path)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL:
        records.raise_flag("disk-full")
