"""Decide how each of the machine's folders shows in a copy-on-write sandbox.

Two rules of the kernel shape this. No overlay may lie on a folder with mounts below it, so such a
folder is built anew from its entries. And an overlay cannot copy what belongs to another user or
group, so such folders are made in it beforehand, on the way to each place in `Plan.wanted`.
"""

import contextlib
import os
import re
import stat
from collections import deque
from enum import Enum, auto
from pathlib import Path

from firstbad.model.basics.paths import is_below, lineage
from firstbad.trials.supervisor.sandbox.plan import Plan

OF_THE_KERNEL = ("/proc", "/sys", "/dev")
_MOST_OVERLAYS = 64
"""Each takes about half a millisecond. Beyond this, only wanted folders get one."""


class Shown(Enum):
    OVERLAID = auto()
    REBUILT = auto()
    """A new folder, whose entries are each shown in their own way."""
    COPIED = auto()
    SEALED = auto()
    """The real thing, read-only."""


class Layout:
    def __init__(self, plan: Plan) -> None:
        self._users, self._groups = known_ids("uid"), known_ids("gid")
        self.prepared = {step for path in plan.wanted for step in lineage(path)}
        self.places: dict[str, Shown] = {}
        """Each folder comes before its entries."""
        above_mounts = {step for point in _mount_points() for step in [*lineage(point)][1:]}
        waiting, overlays = deque(["/"]), 0
        while waiting:
            for entry in _entries(waiting.popleft()):
                path, is_wanted = entry.path, entry.path in self.prepared
                if entry.is_symlink() or (is_wanted and entry.is_file()):
                    self.places[path] = Shown.COPIED
                elif entry.is_file():
                    self.places[path] = Shown.SEALED
                elif not entry.is_dir() or path in OF_THE_KERNEL:
                    continue
                elif path in above_mounts and is_wanted and os.access(path, os.R_OK):
                    self.places[path] = Shown.REBUILT
                    waiting.append(path)
                elif path in above_mounts or (overlays >= _MOST_OVERLAYS and not is_wanted):
                    self.places[path] = Shown.SEALED
                else:
                    self.places[path], overlays = Shown.OVERLAID, overlays + 1

    def is_foreign(self, about: os.stat_result) -> bool:
        knows_user = any(about.st_uid in some for some in self._users)
        return not (knows_user and any(about.st_gid in some for some in self._groups))

    def hinders(self, path: str) -> bool:
        """Whether a write there would fail here, and work in a sandbox that `wanted` the path."""
        if path in self.prepared or is_below(path, OF_THE_KERNEL):
            return False
        for step in lineage(path):
            if step in self.places:
                return self.places[step] is Shown.SEALED and step not in self.prepared
            with contextlib.suppress(OSError):
                about = os.lstat(step)
                can_be_made = stat.S_ISDIR(about.st_mode) or stat.S_ISREG(about.st_mode)
                if can_be_made and step not in self.prepared and self.is_foreign(about):
                    return True
        return False


def known_ids(kind: str) -> list[range]:
    """List the ids, `uid` or `gid`, that a sandbox can have: all for root, else only one's own."""
    if os.geteuid():
        own = os.geteuid() if kind == "uid" else os.getegid()
        return [range(own, own + 1)]
    rows = (line.split() for line in Path(f"/proc/self/{kind}_map").read_text().splitlines())
    return [range(int(first), int(first) + int(count)) for first, _, count in rows]


def _mount_points() -> list[str]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    escaped = (line.split(b" ")[4] for line in lines)
    points = (re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), one) for one in escaped)
    return [*map(os.fsdecode, points)]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
