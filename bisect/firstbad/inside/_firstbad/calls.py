"""Write each collective that a rank enters to its journal, each stack only once."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
from typing import Any

from . import records
from .capture import errors

_lock = threading.RLock()
_stacks: dict[tuple[Any, ...], int] = {}
_counts: dict[str, int] = {}
os.register_at_fork(after_in_child=_stacks.clear)  # a child has a journal of its own


def note(channel: str, rank: int, **about: Any) -> dict[str, Any]:
    """Note a call. `about` has its `name`, `what` it moves, and what must be `agreed` on."""
    stack = traceback.walk_stack(sys._getframe(1))
    walk = [one for one in stack if not one[0].f_code.co_filename.startswith(records.OURS)]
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


def tensors_in(given: Any) -> list[Any]:
    """A collective takes a tensor, a list of them, or a list of such lists."""
    if isinstance(given, (list, tuple)):
        return [tensor for part in given for tensor in tensors_in(part)]
    return [given] if hasattr(given, "numel") else []


def contents(tensors: Any) -> str:
    """Say what a call moves, such as `12 float32`."""
    count = sum(tensor.numel() for tensor in tensors)
    return f"{count} {str(tensors[0].dtype).rpartition('.')[2]}" if tensors else ""
