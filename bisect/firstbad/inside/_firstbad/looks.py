"""Spare the sandbox's watch the looks at files of the environment, of which its lock tells.

Importing torch and transformers makes 30,000 of them, and each would be held for a moment.
"""

from __future__ import annotations

import _frozen_importlib_external as machinery
import os
import sys

from . import builtin, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDERS = (sys.prefix, os.path.dirname(os.__file__), os.path.dirname(records.OURS))
_KNOWN = tuple(f"{folder}/" for folder in _FOLDERS if folder not in ("/usr", "/usr/local"))
_WORK = f"{records.SCRATCH}/work/"
_ON_THE_WAY = {one[:at] for one in (*_KNOWN, _WORK) for at, sign in enumerate(one) if sign == "/"}


def install() -> None:
    vars(machinery)["_path_stat"] = stat = _sparing(os.stat)
    builtin.replace(os, "stat", stat)
    builtin.replace(os, "lstat", _sparing(os.lstat))
    for name in ("listdir", "scandir"):
        builtin.replace(os, name, _patient(getattr(os, name)))


def _sparing(real: Any) -> Any:
    watched, unwatched = _patient(real), records.UNWATCHED

    def look(path: Any, **options: Any) -> Any:
        is_plain = type(path) is str and path and not options
        if is_plain and (path in _ON_THE_WAY or (path.startswith(_KNOWN) and "/.." not in path)):
            return real(path, dir_fd=unwatched)
        return watched(path, **options)

    return look


def _patient(real: Any) -> Any:
    """A signal can interrupt a call that is held. These callers would take that for "not there"."""

    def call(*args: Any, **kwargs: Any) -> Any:
        while True:
            try:
                return real(*args, **kwargs)
            except InterruptedError:
                continue

    return call
