"""Record what a process opens outside its environment, and notice a disk that has filled up."""

from __future__ import annotations

import os
import sys
from os import fsdecode, statvfs
from os.path import abspath, dirname, isfile, realpath

from . import events, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FULL = 1 << 16
_SCRATCH = dirname(records.FOLDER) + "/"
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
    events.on("os.listdir", lambda path: _note("read", path))
    events.on("os.scandir", lambda path: _note("read", path))
    events.on("sqlite3.connect", lambda path: _note("read", path))
    events.on("ctypes.dlopen", lambda path: _note("read", path))
    events.on("import", lambda name, path, *_: _note("read", path))  # of a compiled module
    for event in ("os.remove", "os.truncate", "shutil.rmtree"):
        events.on(event, _before_freeing)


def _on_open(path: Any, mode: object, flags: int) -> None:
    _note("wrote" if flags & (os.O_WRONLY | os.O_RDWR) else "read", path)


def _on_program(program: object, arguments: Any, *_: object) -> None:
    """Take it that another program reads the files that its arguments name."""
    for word in arguments:
        if isfile(word):
            _note("read", word)


def _note(how: str, given: Any) -> None:
    if given is None or isinstance(given, int):
        return
    path = abspath(fsdecode(given))
    if f"{path}/".startswith(_UNWATCHED) or (how, path) in _noted:
        return
    _noted.add((how, path))
    if f"{path}/".startswith(_SCRATCH):
        path = realpath(path)  # a link may lead out
    if not f"{path}/".startswith((_SCRATCH, *_UNWATCHED)):
        records.write(how, path=path)


def _before_freeing(path: Any, *_: object) -> None:
    """Look at the disk now, since a program that cleans up leaves no sign that it was full."""
    disk = statvfs(path)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL:
        records.raise_flag("disk-full")
