"""`run`: one probe."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from firstbad.errors import BadInput
from firstbad.options import Options
from firstbad.probe.in_env import inspect
from firstbad.probe.locking import save_lock
from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import Prober
from firstbad.probe.runs import Run
from firstbad.releases.model import Candidate, find
from firstbad.repro.load import load_repro
from firstbad.repro.model import Repro
from firstbad.signature import Signature
from firstbad.workspace import Workspace, open_workspace


def run(
    repro: str | Path | None = None,
    version: str | None = None,
    *,
    in_env: str | Path | None = None,
    **options: Unpack[Options],
) -> Probe:
    """Run a repro on one release, or in the environment of the Python `in_env`."""
    script = load_repro(repro, options)
    if (version is None) == (in_env is None):
        raise BadInput("run needs either --version or --in-env.")
    with open_workspace(options) as workspace:
        if in_env is not None:
            return _run_in_env(script, in_env, workspace)
        prober = Prober(script, workspace)
        releases = workspace.releases(script.required_package(), version, similar=script.packages)
        release = find(releases, str(version), "--version")
        return prober.controlled(prober.probe(release, Role.SEARCH))


def _run_in_env(script: Repro, python: str | Path, workspace: Workspace) -> Probe:
    existing = inspect(python, script.package or "", workspace.children)
    lock = existing.lock
    if script.package is None:
        candidate = Candidate("python", lock.python.version)
    elif script.package in lock.versions:
        candidate = Candidate(script.package, lock.versions[script.package])
    else:
        raise BadInput(f"--in-env: {script.package} is not installed for {python}.")
    save_lock(lock, candidate, workspace.settings.home)
    signature = Signature(script.expect, script.expect_in)
    first = Run(workspace, script, signature, candidate, lock, Role.SEARCH)
    # No later probe asks for this attempt: what is in that environment can change unseen.
    probe = replace(first, attempt=-1).run_in(existing.interpreter)
    workspace.listener.probed(probe)
    return probe
