"""`run`: one probe."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.options import Place, RunOptions
from firstbad.commands.parts.hints import Typed
from firstbad.commands.parts.needs import missing_packages
from firstbad.commands.parts.sides import release_named
from firstbad.commands.parts.wiring import Parts, wired
from firstbad.environments.building.existing import inspect
from firstbad.investigations.core.compare import controlled
from firstbad.investigations.core.needs import is_of_the_set_up
from firstbad.investigations.core.placing import dated
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Probe, Role


@checked
def run(
    repro: Place = None,
    version: str | None = None,
    *,
    in_env: Place = None,
    **options: Unpack[RunOptions],
) -> Probe:
    """Run a repro on one release, or in the environment of the Python `in_env`."""
    script = load_repro(repro, options)
    if (version is None) == (in_env is None):
        raise BadInput("run needs either --version or --in-env.")
    with wired("run", options) as parts:
        session = parts.session(script)
        if in_env is None:
            release = release_named(str(version), "--version", parts, script)

        def once(session: Session) -> Probe:
            if in_env is None:
                return controlled(session, dated(session, release, Role.SEARCH))
            return controlled(session, _run_in_env(session, in_env, parts))

        _, probe = in_a_fitting_setup(
            session, once, lambda probe: probe.outcome.testable or is_of_the_set_up(probe)
        )
        if not probe.outcome.testable:
            parts.tools.record.raise_if_starved()
        missing = [] if in_env else missing_packages(parts, session.repro, probe)
        hint = Typed(script, repro, options).after_run(probe, in_env, missing)
        return replace(probe, warnings=tuple(parts.warnings.given), hint=hint)


def _run_in_env(session: Session, python: str | Path, parts: Parts) -> Probe:
    script = session.repro
    existing = inspect(python, script.package or "", parts.children)
    lock = existing.lock
    if script.package is None:
        candidate = Candidate("python", lock.python.version)
    elif script.package in lock.versions:
        candidate = Candidate(script.package, lock.versions[script.package])
    else:
        raise BadInput(f"--in-env: {script.package} is not installed for {python}.")
    trial = session.trial(candidate, lock, existing=existing.interpreter)
    return session.prober.run(trial, Role.SEARCH)
