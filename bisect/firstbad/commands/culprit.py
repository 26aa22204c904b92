"""`culprit`: which dependency broke it."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Unpack

from firstbad.culprits.mixtures import Mixtures, loosened, probe_side
from firstbad.culprits.narrow import find_culprits
from firstbad.culprits.result import Culprits
from firstbad.culprits.sides import Side, read_side
from firstbad.errors import BadInput
from firstbad.options import ScriptOptions
from firstbad.probe.prober import Prober
from firstbad.repro.load import load_repro
from firstbad.search.steps import Status
from firstbad.signature import Outcome
from firstbad.workspace import open_workspace

_RETRIES = 2


def culprit(
    repro: str | Path | None = None,
    *,
    good: str | Path | date,
    bad: str | Path | date,
    **options: Unpack[ScriptOptions],
) -> Culprits:
    """Find the packages, and their releases, that turn a good environment into a bad one.

    Each is a freeze, a requirements file, a uv.lock, a pylock.toml, a virtual environment's
    folder, or a date.
    """
    script = load_repro(repro, options)
    with open_workspace(options) as workspace:
        sides = read_side(good, "--good", workspace), read_side(bad, "--bad", workspace)
        if not script.dependencies and not all(side.requirements for side in sides):
            raise BadInput("A date needs to know the packages: name them with --with.")
        prober = Prober(script, workspace, learn=True)
        result = _search(prober, *sides)
        return replace(result, warnings=tuple(workspace.warnings), probes=tuple(prober.probes))


def _search(prober: Prober, good_side: Side, bad_side: Side) -> Culprits:
    name = prober.repro.name
    bad = probe_side(prober, bad_side, "bad")
    for _ in range(_RETRIES):
        bad = prober.again(bad) if bad.outcome is Outcome.PASS else bad
    if bad.outcome is Outcome.PASS:
        return Culprits(name, Status.NOT_REPRODUCED, "The bad environment passes.")
    if not (bad.outcome is Outcome.FAIL and bad.locked):
        message = f"The bad environment is untestable (`{bad.outcome}`): {bad.error}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)
    if prober.controlled(bad).outcome is not Outcome.FAIL:
        return Culprits(name, Status.CONTROL_FAILED, "The control fails the same way.", bad=bad)
    good = probe_side(prober, good_side, "good", bad.locked.python.minor)
    if good.outcome is Outcome.FAIL:
        return Culprits(name, Status.NO_GOOD, "The good environment shows the bug too.", bad=bad)
    if good.outcome is not Outcome.PASS:
        message = f"The good environment is untestable (`{good.outcome}`): {good.error}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)

    # From here on the two locks say which versions there are.
    prober.repro = replace(
        prober.repro, dependencies=tuple(map(loosened, prober.repro.dependencies))
    )
    mixtures = Mixtures(prober, good, bad)
    changes = tuple(mixtures.changes)
    if not changes:
        message = "The two environments have the same versions, yet only one fails: it is flaky."
        return Culprits(name, Status.INCONCLUSIVE, message, bad=bad)
    culprits = tuple(find_culprits(prober, mixtures))
    statuses = {one.status for one in culprits}
    status = Status.INCONCLUSIVE
    if statuses <= {Status.FOUND, Status.RANGE}:
        status = Status.RANGE if Status.RANGE in statuses else Status.FOUND
    together = "It takes these changes together. " * (len(culprits) > 1)
    message = together + " ".join(one.message for one in culprits)
    return Culprits(name, status, message, culprits, changes, bad)
