"""`why` and `diff`, which no loop stands in for: from an empty store, with warm downloads."""

from __future__ import annotations

import json
import os
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import FIRSTBAD, firstbad, row, scratch, times_as_fast

_ROOT = Path(__file__).resolve().parent.parent

QUESTIONS = {
    "why": ["why", f"{_ROOT}/tests/cases/httpx_json_body.py", "--as-of", "2025-01-15"],
    "report": ["why", "--from", f"{_ROOT}/examples/report.md"],
    "diff": ["diff", "wandb_fsdp", "--good", "4.39.3", "--bad", "4.40.2"],
}


def ask(name: str, pairs: int, other: Path | None) -> None:
    """Time it, in turns with the `other` firstbad if there is one."""
    arguments = [*QUESTIONS[name], "--device", "cpu", "--json"]
    programs = [*filter(None, [other]), FIRSTBAD]
    seconds: dict[Path, list[float]] = {program: [] for program in programs}
    answers: dict[Path, Any] = {}
    for pair in range(-1, pairs):  # the first only downloads
        for program in programs[:: -1 if pair % 2 else 1] if pair >= 0 else [FIRSTBAD]:
            with scratch() as folder:
                os.sync()
                timed = firstbad(folder, *arguments, program=program, codes=(0, 1))
                answers[program] = json.loads(timed.output.read_text())
            seconds[program] += [timed.seconds] if pair >= 0 else []
    if len({_gist(answer) for answer in answers.values()}) > 1:
        raise RuntimeError(f"the answers differ: {[*map(_gist, answers.values())]}")
    cells = [f"{median(seconds[p]):.1f} s for {len(answers[p]['probes'])} runs" for p in programs]
    ratio = [times_as_fast(seconds[other], seconds[FIRSTBAD])] if other else []
    row(name, *cells, *ratio, _gist(answers[FIRSTBAD]))


def _gist(answer: Any) -> str:
    """All of an answer that does not depend on the clock."""
    said = [answer["status"]]
    said += [f"{one['package']} {one['first_bad']}" for one in answer.get("culprits", ())]
    said += [one["requirement"] for one in answer.get("cures", ())]
    said += [one["function"] for one in (answer.get("patch") or {}).get("definitions", ())]
    said += [json.dumps(answer["first_divergence"])] if "first_divergence" in answer else []
    return ", ".join(said)
