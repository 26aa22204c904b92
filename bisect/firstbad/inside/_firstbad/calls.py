"""Write each collective that a rank enters to its journal, each stack only once."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any

from . import records
from .capture import errors

_lock = threading.RLock()
_stacks: dict[tuple[Any, ...], int] = {}
_counts: dict[str, int] = {}
os.register_at_fork(after_in_child=_stacks.clear)  # a child has a journal of its own


def note(channel: str, rank: int, **about: Any) -> dict[str, Any]:
    """Note a call. `about` has its `name`, `what` it moves, and what must be `agreed` on."""
    walk = []
    frame: Any = sys._getframe(1)
    while frame:
        if not frame.f_code.co_filename.startswith(records.OURS):
            walk.append((frame, frame.f_lineno))
        frame = frame.f_back
    place = tuple((frame.f_code, line) for frame, line in walk)
    with _lock:
        records.totals["collectives"] += 1
        _counts[channel] = number = _counts.get(channel, -1) + 1
        call = dict(about, channel=channel, number=number, rank=rank)
        if place not in _stacks:
            _stacks[place] = len(_stacks)
            call["frames"] = errors.frames(reversed(walk))
        call["stack"] = _stacks[place]
        records.append(records.path("calls"), f"{json.dumps(call)}\n".encode())
    return call
