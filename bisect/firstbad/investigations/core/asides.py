"""Say what a user should know of a run, and what its outcome does not show."""

import os
from collections.abc import Iterator

from firstbad.model.basics.text import one_line
from firstbad.model.probe import Outcome, Probe
from firstbad.model.trial import Trial
from firstbad.trials.isolation import isolation_notes


def asides(trial: Trial, probe: Probe) -> Iterator[str]:
    if not (evidence := probe.evidence):
        return
    yield from evidence.remarks
    if not (probe.outcome is Outcome.FAIL and trial.repro.expect):
        yield from isolation_notes(trial, evidence, os.environ)
    if evidence.unheeded and probe.outcome is Outcome.PASS:
        yield (
            f"{probe.repro} exits 0 on {probe.package} {probe.version}, though something in "
            f"it failed: {one_line(evidence.unheeded[0].error)}. "
            "If that is the bug, name it in `expect`."
        )
