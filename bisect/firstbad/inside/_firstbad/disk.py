"""Notice a disk that has filled up."""

from __future__ import annotations

from os import statvfs

from . import events, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FULL = 1 << 16


def install() -> None:
    for event in ("os.remove", "os.truncate", "shutil.rmtree"):
        events.on(event, _before_freeing)


def _before_freeing(path: Any, *_: object) -> None:
    """Look at the disk now, since a program that cleans up leaves no sign that it was full."""
    disk = statvfs(path)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL:
        records.raise_flag("disk-full")
