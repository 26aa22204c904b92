"""Turn a judged probe into its row of the table of results."""

from firstbad.model.probe import Probe
from firstbad.model.trial import Trial
from firstbad.oracles.oracle import Oracle
from firstbad.oracles.tests import failing
from firstbad.trials.store import measures_of


def row_of(probe: Probe, trial: Trial | None, oracle: Oracle) -> dict[str, object]:
    return probe.to_dict() | {
        "signature": str(oracle),
        "traceback": probe.traceback,
        "test": _test(probe, trial),
        "environment": trial and ("in-env" if trial.existing else trial.made),
        "position": probe.candidate.position,
        "measures": measures_of(probe.evidence),
    }


def _test(probe: Probe, trial: Trial | None) -> str | None:
    """Name the test that its outcome is of."""
    followed, evidence = trial.repro.follows if trial else None, probe.evidence
    if followed or not evidence:
        return followed
    if len(evidence.cases) == 1:
        return evidence.cases[0].id
    return next(iter(failing(evidence)), None)
