"""Where a probe's time goes."""

from __future__ import annotations

import ast
import re
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import firstbad
from benchmarks.measure import row, scratch
from firstbad.commands.inputs.catalog import locate

_MARK = '__import__("os").write(1, b"mark %f\\n" % __import__("time").time())'
_PHASES = ("resolve", "install", "launcher", "imports", "the repro", "exit")


class _Clock(firstbad.Listener):
    def __init__(self) -> None:
        self.stages: dict[str, float] = {}

    def working(self, candidate: object, role: object, stage: str) -> None:
        self.stages[stage] = time.time()


def phases() -> None:
    row("", *_PHASES)
    for name, version in (("grad_accum_ddp", "4.46.1"), ("wandb_fsdp", "4.40.2")):
        with scratch() as folder:
            script = folder / f"{name}.py"
            script.write_text(_marked(locate(name).read_text()))
            for label, runs, plain in (
                ("first", 1, False),
                ("again", 3, False),
                ("plain", 3, True),
            ):
                timed = [_one(script, version, plain) for _ in range(runs)]
                row(
                    f"`{name}`, {label}",
                    *(f"{median(one):.1f}" for one in zip(*timed, strict=True)),
                )


def _marked(script: str) -> str:
    """With a mark before its imports, after them, and at its end."""
    imports = [n for n in ast.parse(script).body if isinstance(n, ast.Import | ast.ImportFrom)]
    lines = [*script.splitlines(), _MARK]
    lines.insert(imports[-1].end_lineno or 0, _MARK)
    lines.insert(imports[0].lineno - 1, _MARK)
    return "\n".join(lines)


def _one(script: Path, version: str, plain: bool) -> list[float]:
    clock = _Clock()
    options: dict[str, Any] = {"home": script.parent, "cache": script.parent / "cache"}
    probe = firstbad.run(
        script, version, device="cpu", rerun=True, plain=plain, listener=clock, **options
    )
    ended, stages = time.time(), clock.stages
    assert probe.outcome == "pass" and probe.logs
    printed = "".join(path.read_text() for path in probe.logs.iterdir())
    marks = sorted(map(float, re.findall(r"mark (\d+\.\d+)", printed)))
    # Of each pair of marks, the slower rank's.
    moments = [stages["resolving"], stages.get("installing", stages["running"]), stages["running"]]
    return [later - sooner for sooner, later in pairwise([*moments, *marks[1::2], ended])]
