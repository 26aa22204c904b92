"""One more run in an environment that has run before: a warm start, against `--plain`."""

from __future__ import annotations

import time
from statistics import median

from benchmarks.measure import row, scratch, times_as_fast
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.parts.sides import release_named
from firstbad.commands.parts.wiring import Parts, wired
from firstbad.investigations.core.placing import dated
from firstbad.investigations.core.session import Session
from firstbad.model.probe import Probe, Role

_REPRO, _VERSION = "grad_accum_ddp", "4.46.1"


def one_more_run(pairs: int) -> None:
    with scratch() as folder:
        options = {"home": folder, "cache": folder / "cache", "device": "cpu", "rerun": True}
        with wired("run", options) as quick, wired("run", options | {"plain": True}) as plain:
            sides = [_first_run(parts) for parts in (plain, quick)]
            _again(*sides[1])  # which leaves the parents
            timed = [[_again(*side) for side in sides] for _ in range(pairs)]
    theirs, ours = zip(*timed, strict=True)
    row(
        f"One more run of `{_REPRO}`",
        f"--plain {median(theirs):.1f} s",
        f"warm {median(ours):.1f} s",
        times_as_fast(theirs, ours),
    )


def _first_run(parts: Parts) -> tuple[Session, Probe]:
    repro = load_repro(_REPRO, {})
    release = release_named(_VERSION, "--version", parts, repro)
    session = parts.session(repro)
    return session, dated(session, release, Role.SEARCH)


def _again(session: Session, probe: Probe) -> float:
    began = time.perf_counter()
    again = session.prober.again(probe)
    if again.cached or again.outcome != "pass":
        raise RuntimeError(f"{_REPRO} did not run and pass: {again.logs}")
    return time.perf_counter() - began
