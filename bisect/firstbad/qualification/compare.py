"""Run one repro on both sides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import Prober
from firstbad.probe.requests import pinning
from firstbad.qualification.result import Change, Row
from firstbad.releases.model import Candidate
from firstbad.repro.model import Repro
from firstbad.workspace import Workspace

_UNEXPECTED = (Change.REGRESSED, Change.BROKE, Change.FIXED)


def compare(
    repro: Repro,
    candidates: Sequence[Candidate],
    baselines: Sequence[Candidate],
    day: datetime | None,
    workspace: Workspace,
) -> tuple[Row, list[Probe]]:
    """The first of each side is the package under test; the rest come along with it."""
    new, old = (_prober(repro, side[1:], day, workspace) for side in (candidates, baselines))
    after = new.probe(candidates[0], Role.SEARCH)
    if after.locked:
        before = old.transplant(baselines[0], after.locked, Role.SEARCH)
    else:
        before = old.probe(baselines[0], Role.SEARCH)
    row = Row(repro.name, old.controlled(before), new.controlled(after))
    if row.change in _UNEXPECTED:
        again = (new.again(after).outcome, old.again(before).outcome)
        row = replace(row, flaky=again != (after.outcome, before.outcome))
    return row, new.probes + old.probes


def _prober(
    repro: Repro, along: Sequence[Candidate], day: datetime | None, workspace: Workspace
) -> Prober:
    dependencies = repro.dependencies
    for candidate in along:
        dependencies = pinning(dependencies, candidate)
    # A hold saves disk in a search of the past; it would hide what users of the candidate get.
    return Prober(replace(repro, dependencies=dependencies, hold=()), workspace, as_of=day)
