"""`sweep`: every release that matches, and the affected ranges."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from firstbad.commands.inputs.load import load_repros
from firstbad.commands.options import Options
from firstbad.commands.wiring import wired
from firstbad.environments.versions import eligible, matching
from firstbad.investigations.advice import advise
from firstbad.investigations.compare import controlled
from firstbad.investigations.ledger import Ledger
from firstbad.investigations.planner import Planner
from firstbad.investigations.setups import in_a_fitting_setup
from firstbad.model.candidate import Candidate
from firstbad.model.errors import BadInput
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.sweep import Sweep
from firstbad.oracles.oracle import Checks
from firstbad.reports.answer import Swept

MAX_RELEASES = 2000


def sweep(*repros: str | Path, versions: str, **options: Unpack[Options]) -> Sweep:
    """Run each repro on every release that matches `versions`, such as `">=4.40,<4.42"`."""
    scripts = load_repros(repros, options)
    with wired("sweep", options) as parts:
        pre = parts.settings.pre
        known = {}
        work: list[tuple[Planner, Candidate]] = []
        for planner in [parts.planner(script) for script in scripts]:
            script = planner.repro
            releases = parts.releases.of(script.required_package(), similar=script.packages)
            chosen = matching(releases, versions, pre)
            if len(chosen) > MAX_RELEASES:
                raise BadInput(
                    f"--versions matches {len(chosen)} releases, over the limit of {MAX_RELEASES}."
                )
            known[script.name] = eligible(releases, pre, *chosen)
            planner = _set_up(replace(planner, ends=[chosen[0], chosen[-1]]))
            work += [(planner, release) for release in chosen]
        done = {(probe.repro, probe.candidate): probe for probe in _probe_all(work, parts.ledger)}
        outcomes = {
            name: [done[name, release] for release in releases if (name, release) in done]
            for name, releases in known.items()
        }
        requirements = {}
        for name, planner in {planner.repro.name: planner for planner, _ in work}.items():
            fails = any(probe.outcome is Outcome.FAIL for probe in outcomes[name])
            if fails and (requirement := advise(planner, known[name], Checks())):
                requirements[name] = requirement
        result = Sweep(outcomes, requirements, **parts.record(*scripts))
        if not result.definite:
            parts.ledger.raise_if_starved()
        answer = Swept.of(result)
        for script in scripts:
            parts.keep("sweep", script, answer)
        return result


def _set_up(planner: Planner) -> Planner:
    """Let the two ends of a sweep with torch decide whether it runs on virtual GPUs."""
    lock = planner.first_lock(planner.ends[0])
    if lock and "torch" not in lock.versions:
        return planner

    def testable(planner: Planner) -> bool:
        ends = [planner.dated(end, Role.SEARCH) for end in planner.ends]
        return any(probe.outcome.testable for probe in ends)

    return in_a_fitting_setup(planner, testable, bool)[0]


def _probe_all(work: Sequence[tuple[Planner, Candidate]], ledger: Ledger) -> list[Probe]:
    # By date, so that probes which share a torch run in a row and an evicted one is done with.
    work = sorted(work, key=lambda item: item[1].date.timestamp() if item[1].date else 0)
    scheduler = ledger.scheduler

    def probe(position: int) -> Probe:
        planner, release = work[position]
        ledger.listener.planned(len(work) - position)
        following = work[position + scheduler.machines.threads :][:2]
        scheduler.prefetch(functools.partial(p.prefetch, one) for p, one in following)
        return controlled(planner.ledger, planner.dated(release, Role.SEARCH))

    return scheduler.map(probe, range(len(work)))
