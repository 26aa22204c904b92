"""Refuse to change or remove a file outside the probe's folders that is older than FIRSTBAD_FENCE.

A program with statements cut out may do what its author never meant, such as empty the folder
above the one that it was to empty.
"""

from __future__ import annotations

import os
import sys

from . import records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR
_PATHS = {"open": 1, "os.remove": 1, "os.truncate": 1, "os.rename": 2, "shutil.rmtree": 1}
"""How many of each event's arguments are paths."""
_CACHES = ("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME", "FIRSTBAD_BYTECODE")
_SCRATCH = os.path.dirname(records.FOLDER)
_FREE = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (_SCRATCH, sys.prefix, "/dev", "/proc", *map(os.environ.get, _CACHES))
    if folder
)


def install() -> None:
    since = float(os.environ["FIRSTBAD_FENCE"])

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _PATHS or (event == "open" and not arguments[2] & _WRITING):
            return
        for given in arguments[: _PATHS[event]]:
            if isinstance(given, (str, bytes, os.PathLike)):
                path = os.path.realpath(os.fsdecode(given))
                is_free = f"{path}/".startswith(_FREE) or "/__pycache__/" in path
                if not is_free and _holds_older(path, since):
                    raise PermissionError(f"firstbad shrink lets no run change {path}")

    sys.addaudithook(on_event)


def _holds_older(path: str, since: float) -> bool:
    if os.path.isdir(path):
        return any(
            _holds_older(one.path, since) for one in os.scandir(path) if not one.is_symlink()
        )
    return os.path.isfile(path) and os.path.getsize(path) > 0 and os.path.getmtime(path) < since
