"""Write one line for each tensor that is seen, with the place in the run where that was."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from ... import records

_DETAILED, _MOST = 60_000, 100_000
"""After the first number of lines, only batches and losses are written. After the second, none."""


class Now:
    step = 1
    backward = 0
    """How many backward passes this step has had."""
    call = 0
    """How many times the program has called a model since."""
    lines = 0


_turns: Counter[tuple[Any, ...]] = Counter()


def wanted(phase: str) -> bool:
    return Now.lines < (_MOST if phase in ("batch", "loss") else _DETAILED)


def place(phase: str, model: int, module: str | None, part: str) -> dict[str, Any]:
    key = (Now.backward, Now.call, phase, model, module, part)
    _turns[key] += 1
    where = {"step": Now.step, "backward": Now.backward, "call": Now.call, "turn": _turns[key]}
    return dict(where, phase=phase, model=model, module=module, part=part)


def write(where: dict[str, Any], summary: dict[str, Any]) -> None:
    Now.lines += 1
    if Now.lines == _DETAILED:
        text = f"From step {Now.step} on, only batches and losses are compared."
        records.write("remark", text=text)
    line = json.dumps({"rank": records.rank(), **where, **summary})
    records.append(records.path("training"), f"{line}\n".encode())


def next_step() -> None:
    Now.step, Now.backward, Now.call = Now.step + 1, 0, 0
    _turns.clear()
