"""What a probed process tells the supervisor: one JSON object a line, in a file per process.

Each record is written at once, so that a crash or a kill loses nothing before it.
"""

from __future__ import annotations

import os
import time
from json import dumps

# Read now: a repro may clear its environment or freeze the clock.
FOLDER = os.environ.get("FIRSTBAD_RECORDS", "")
SHORTCUTS = "shortcuts" in os.environ.get("FIRSTBAD_INSTRUMENTS", "").split()
_now = time.time


def path(suffix: str, pid: int | None = None) -> str:
    return os.path.join(FOLDER, f"{pid or os.getpid()}.{suffix}")


def raise_flag(name: str) -> None:
    """Tell every process: `failed` once a rank has, `stop` when the supervisor ends them."""
    os.close(os.open(os.path.join(FOLDER, name), os.O_WRONLY | os.O_CREAT, 0o600))


def flag_is_up(name: str) -> bool:
    return os.path.exists(os.path.join(FOLDER, name))


def write(kind: str, **fields: object) -> None:
    line = dumps({"kind": kind, "time": _now(), **fields}) + "\n"
    descriptor = os.open(path("records"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        os.write(descriptor, line.encode())
    finally:
        os.close(descriptor)
