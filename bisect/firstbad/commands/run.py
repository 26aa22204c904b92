"""`run`: one probe."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from firstbad.commands.inputs.load import load_repro
from firstbad.commands.options import Options, Place
from firstbad.commands.wiring import Parts, wired
from firstbad.environments.existing import inspect
from firstbad.environments.versions import find
from firstbad.investigations.compare import controlled
from firstbad.model.candidate import Candidate
from firstbad.model.errors import BadInput
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import Repro
from firstbad.model.secrets import without_secrets


def run(
    repro: Place = None,
    version: str | None = None,
    *,
    in_env: Place = None,
    **options: Unpack[Options],
) -> Probe:
    """Run a repro on one release, or in the environment of the Python `in_env`."""
    script = load_repro(repro, options)
    if (version is None) == (in_env is None):
        raise BadInput("run needs either --version or --in-env.")
    with wired("run", options) as parts:
        if in_env is None:
            planner, package = parts.planner(script), script.required_package()
            releases = parts.releases.of(package, version, similar=script.packages)
            probe = planner.dated(find(releases, str(version), "--version"), Role.SEARCH)
        else:
            probe = _run_in_env(script, in_env, parts)
        if not probe.outcome.testable:
            parts.ledger.raise_if_starved()
        probe = controlled(parts.ledger, probe)
        return replace(probe, warnings=tuple(parts.warnings.given))


def _run_in_env(script: Repro, python: str | Path, parts: Parts) -> Probe:
    for note in without_secrets(script).notes:
        parts.warnings.add(note)
    existing = inspect(python, script.package or "", parts.children)
    lock = existing.lock
    if script.package is None:
        candidate = Candidate("python", lock.python.version)
    elif script.package in lock.versions:
        candidate = Candidate(script.package, lock.versions[script.package])
    else:
        raise BadInput(f"--in-env: {script.package} is not installed for {python}.")
    trial = parts.ledger.runner.trial(script, candidate, lock, existing=existing.interpreter)
    return parts.ledger.run(trial, Role.SEARCH)
