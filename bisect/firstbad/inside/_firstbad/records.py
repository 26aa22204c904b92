"""What a probed process tells the supervisor: one JSON object a line, in a file per process.

Each record is written at once, so that a crash or a kill loses nothing before it.
"""

from __future__ import annotations

import os
import sys
import time
from json import dumps

# Read now: a repro may clear its environment, freeze the clock or mock the file system.
FOLDER = os.environ.get("FIRSTBAD_RECORDS", "")
SCRATCH = os.path.dirname(FOLDER)
"""Holds the records, and the probe's `home` and `work`."""
OURS = os.path.dirname(__file__)
SHORTCUTS = "shortcuts" in os.environ.get("FIRSTBAD_INSTRUMENTS", "").split()
SANDBOX = os.environ.get("FIRSTBAD_SANDBOX", "none")
UNWATCHED = 0x1BAD1BAD
"""As the `dir_fd` of an absolute path, which the kernel ignores, this spares a call the sandbox's
watch. See trials/supervisor/sandbox/seccomp.py."""
_now, _pid, _open, _write, _close = time.time, os.getpid, os.open, os.write, os.close

totals = {"operators": 0, "collectives": 0, "collective-bytes": 0}
"""What the instruments count for `measure`, which need not be running."""
_rank: list[int] = []
_stood_in: set[tuple[str, str, int]] = set()


class Fork:
    is_ours = False
    """While set, a fork makes no child of the repro's, but a warm start."""


def rank() -> int:
    """Tell which rank this process is, also where `mp.spawn` gave it no variable for that."""
    if not _rank:
        groups = sys.modules.get("torch.distributed.distributed_c10d")
        world = getattr(getattr(groups, "_world", None), "default_pg", None)
        if hasattr(world, "rank"):
            _rank.append(world.rank())  # type: ignore[union-attr]
    named = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or ""
    return _rank[0] if _rank else int(named) if named.isdecimal() else 0


def path(suffix: str, pid: int | None = None) -> str:
    return f"{FOLDER}/{pid or _pid()}.{suffix}"


def failed_flag(parent: int) -> str:
    """Name the flag that says that one of the ranks which `parent` started has failed."""
    return f"{parent}.failed"


def raise_flag(name: str) -> None:
    """Tell every process something, even on a full disk. The supervisor raises `stop`."""
    append(f"{FOLDER}/{name}", b"")


def flag_is_up(name: str) -> bool:
    return os.path.exists(f"{FOLDER}/{name}")


def write(kind: str, **fields: object) -> None:
    line = dumps({"kind": kind, "time": _now(), **fields}) + "\n"
    append(path("records"), line.encode())


def stand_in(package: str, by: str, **more: object) -> None:
    """Record it once in each process: a warm start inherits its imports, but not its records."""
    if (package, by, _pid()) not in _stood_in:
        _stood_in.add((package, by, _pid()))
        write("stand-in", of="package", name=package, by=by, **more)


def append(file: str, data: bytes) -> None:
    try:
        descriptor = _open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600, dir_fd=UNWATCHED)
        try:
            _write(descriptor, data)
        finally:
            _close(descriptor)
    except OSError as error:  # never the repro's error
        if data and error.errno == 28:  # ENOSPC
            raise_flag("disk-full")
