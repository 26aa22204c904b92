"""Turn a judged probe into its row of the table of results."""

from firstbad.model.launching.lines import spelled_line
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import Launcher, Repro
from firstbad.model.trial import Trial
from firstbad.oracles.oracle import Oracle
from firstbad.oracles.tests import failing
from firstbad.trials.store import measures_of


def row_of(probe: Probe, trial: Trial | None, oracle: Oracle) -> dict[str, object]:
    is_as_typed = probe.role is not Role.SHRINK
    return probe.to_dict() | {
        "signature": str(oracle),
        "traceback": probe.traceback,
        "test": _test(probe, trial),
        "environment": trial and ("in-env" if trial.existing else trial.made),
        "position": probe.candidate.position,
        "line": _line(trial.repro) if trial and trial.repro.command and is_as_typed else None,
        "measures": measures_of(probe.evidence),
    }


def _line(repro: Repro) -> str:
    """Spell a command with its variables and its launcher, and without its secrets."""
    launcher = () if repro.launcher is Launcher.DIRECT else (repro.launcher, *repro.launcher_args)
    variables = (f"{name}={value}" for name, value in repro.env)
    return spelled_line((*variables, *launcher, *repro.command, *repro.args))


def _test(probe: Probe, trial: Trial | None) -> str | None:
    """Name the test that its outcome is of."""
    followed, evidence = trial.repro.follows if trial else None, probe.evidence
    if followed or not evidence:
        return followed
    if len(evidence.cases) == 1:
        return evidence.cases[0].id
    return next(iter(failing(evidence)), None)
