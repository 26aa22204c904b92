"""`sweep`: every release that matches, and the affected ranges."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from firstbad.commands.inputs.load import load_repros
from firstbad.commands.options import Options
from firstbad.commands.parts.hints import Typed, tried
from firstbad.commands.parts.keeping import keep_sweep
from firstbad.commands.parts.wiring import wired
from firstbad.environments.listing.versions import eligible, find, matching
from firstbad.investigations.core.compare import controlled
from firstbad.investigations.core.ledger import Ledger
from firstbad.investigations.core.planner import Planner
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.measures.changes import spread_of
from firstbad.investigations.measures.measuring import measure_of, oracle_of, refer_to
from firstbad.investigations.releases.advice import advise
from firstbad.model.answers.hint import Hint
from firstbad.model.answers.sweep import Sweep
from firstbad.model.basics.text import one_line
from firstbad.model.errors import BadInput
from firstbad.model.measure import Measure, Spread
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.oracle import Checks

MAX_RELEASES = 2000


def sweep(*repros: str | Path, versions: str, **options: Unpack[Options]) -> Sweep:
    """Run each repro on every release that matches `versions`, such as `">=4.40,<4.42"`."""
    scripts = load_repros(repros, options)
    with wired("sweep", options) as parts:
        listener = options.get("listener")
        needs_quiet = parts.settings.plain or any(script.compare for script in scripts)
        if not needs_quiet and (listener is None or listener.thread_safe):
            parts.ledger.scheduler.machines.use_idle_cores()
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
            if script.compare:
                _choose_reference(
                    planner, [find(releases, script.good, "good")] if script.good else chosen
                )
            work += [(planner, release) for release in chosen]
        done = {(probe.repro, probe.candidate): probe for probe in _probe_all(work, parts.ledger)}
        outcomes = {
            name: [done[name, release] for release in releases if (name, release) in done]
            for name, releases in known.items()
        }
        requirements, planners = {}, {planner.repro.name: planner for planner, _ in work}
        for name, planner in planners.items():
            fails = any(probe.outcome is Outcome.FAIL for probe in outcomes[name])
            if fails and (requirement := advise(planner, known[name], Checks())):
                requirements[name] = requirement
        measures = {n: _measure(p, outcomes[n]) for n, p in planners.items() if p.repro.compare}
        spreads = {n: _spread(p, known[n]) for n, p in planners.items() if p.repro.compare}
        result = Sweep(
            outcomes,
            requirements,
            measures={name: one for name, one in measures.items() if one},
            spreads={name: one for name, one in spreads.items() if one},
            **parts.record(*scripts),
        )
        result = replace(result, probes=_in_order(result.probes, list(outcomes)))
        if not result.definite:
            parts.ledger.raise_if_starved()
            lost = next(
                one for one in scripts if not any(p.outcome.testable for p in outcomes[one.name])
            )
            typed = Typed(lost, None if lost.command else lost.origin, options)
            line = typed.line("why", bad=outcomes[lost.name][-1].version)
            result = replace(result, hint=Hint(tried(result.probes), line))
        keep_sweep(parts, scripts, result)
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


def _choose_reference(planner: Planner, releases: Sequence[Candidate]) -> None:
    """Compare all with the first of these that ends well."""
    for release in releases:
        if (probe := planner.dated(release, Role.SEARCH)).outcome is Outcome.PASS:
            planner.ledger.listener.notice(f"The reference is {probe.package} {probe.version}.")
            return refer_to(planner.ledger, planner.repro, probe)
    if planner.repro.good:
        raise BadInput(f"good ({probe.version}) is `{probe.outcome}`: {one_line(probe.error)}")
    return None


def _measure(planner: Planner, probes: Sequence[Probe]) -> Measure | None:
    ledger, oracle = planner.ledger, oracle_of(planner.ledger, planner.repro)
    testable = [probe for probe in probes if probe.outcome.testable]
    if not (testable and (reference := ledger.reference(planner.repro))):
        return None
    shown = next((probe for probe in testable if probe.outcome is Outcome.FAIL), testable[-1])
    return measure_of(ledger, oracle, ledger.sample(oracle, reference, shown))


def _spread(planner: Planner, releases: Sequence[Candidate]) -> Spread | None:
    return spread_of(planner, oracle_of(planner.ledger, planner.repro), releases)


def _in_order(probes: Sequence[Probe], names: Sequence[str]) -> tuple[Probe, ...]:
    """Sort by repro and date, whichever happened to end first."""
    return tuple(sorted(probes, key=lambda p: (names.index(p.repro), _date(p.candidate))))


def _date(release: Candidate) -> float:
    return release.date.timestamp() if release.date else 0


def _probe_all(work: Sequence[tuple[Planner, Candidate]], ledger: Ledger) -> list[Probe]:
    # By date, so that probes which share a torch run in a row and an evicted one is done with.
    work = sorted(work, key=lambda item: _date(item[1]))
    scheduler = ledger.scheduler

    def probe(position: int) -> Probe:
        planner, release = work[position]
        ledger.listener.planned(len(work) - position)
        following = work[position + scheduler.machines.threads :][:2]
        scheduler.prefetch(functools.partial(p.prefetch, one) for p, one in following)
        return controlled(planner.ledger, planner.dated(release, Role.SEARCH))

    return scheduler.map(probe, range(len(work)))
