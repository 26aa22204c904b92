"""`sweep`: every release that matches, and the affected ranges."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.load import load_repros
from firstbad.commands.options import SweepOptions
from firstbad.commands.parts.hints import Typed, tried
from firstbad.commands.parts.keeping import keep_sweep
from firstbad.commands.parts.wiring import wired
from firstbad.environments.listing.versions import eligible, find, matching
from firstbad.investigations.core.compare import controlled
from firstbad.investigations.core.emulation import without_doubtful
from firstbad.investigations.core.placing import dated, first_trial, only_built
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.measures.changes import spread_of
from firstbad.investigations.measures.measuring import measure_of, measured, refer_to
from firstbad.investigations.releases.advice import advise
from firstbad.model.answers.sweep import Sweep
from firstbad.model.basics.text import one_line
from firstbad.model.errors import BadInput
from firstbad.model.measure import Measure
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Hint, Outcome, Probe, Role
from firstbad.model.trial import Trial
from firstbad.oracles.oracle import Checks
from firstbad.trials.ahead import Guess
from firstbad.trials.runner import Runner

MAX_RELEASES = 2000


@checked
def sweep(*repros: str | Path, versions: str, **options: Unpack[SweepOptions]) -> Sweep:
    """Run each repro on every release that matches `versions`, such as `">=4.40,<4.42"`."""
    scripts = load_repros(repros, options)
    with wired("sweep", options) as parts:
        listener = options.get("listener")
        needs_quiet = parts.settings.plain or any(script.compare for script in scripts)
        if not needs_quiet and (listener is None or listener.thread_safe):
            parts.tools.runner.scheduler.machines.use_idle_cores()
        pre = parts.settings.pre
        known = {}
        work: list[tuple[Session, Candidate]] = []
        for session in [parts.session(script) for script in scripts]:
            script = session.repro
            releases = parts.releases.of(script.required_package(), similar=script.packages)
            chosen = matching(releases, versions, pre)
            if len(chosen) > MAX_RELEASES:
                raise BadInput(
                    f"--versions matches {len(chosen)} releases, over the limit of {MAX_RELEASES}."
                )
            known[script.name] = eligible(releases, pre, *chosen)
            session = _set_up(replace(session, ends=[chosen[0], chosen[-1]]))
            if session.oracle.compares:
                _choose_reference(
                    session, [find(releases, script.good, "good", pre)] if script.good else chosen
                )
            work += [(session, release) for release in chosen]
        done = {
            (probe.repro, probe.candidate): probe for probe in _probe_all(work, parts.tools.runner)
        }
        outcomes = {
            name: [done[name, release] for release in releases if (name, release) in done]
            for name, releases in known.items()
        }
        requirements, sessions = {}, {session.repro.name: session for session, _ in work}
        for name, session in sessions.items():
            outcomes[name] = without_doubtful(session, outcomes[name])
            fails = any(probe.outcome is Outcome.FAIL for probe in outcomes[name])
            if fails and (requirement := advise(session, known[name], Checks())):
                requirements[name] = requirement
        compared = {name: one for name, one in sessions.items() if one.oracle.compares}
        measures = {name: _measure(one, outcomes[name]) for name, one in compared.items()}
        spreads = {n: spread_of(one, measured(one), known[n]) for n, one in compared.items()}
        result = Sweep(
            outcomes,
            requirements,
            measures={name: one for name, one in measures.items() if one},
            spreads={name: one for name, one in spreads.items() if one},
            **parts.record(*scripts),
        )
        result = replace(result, probes=_in_order(result.probes, list(outcomes)))
        if not result.definite:
            parts.tools.record.raise_if_starved()
            lost = next(
                one for one in scripts if not any(p.outcome.testable for p in outcomes[one.name])
            )
            typed = Typed(lost, None if lost.command else lost.origin, options)
            line = typed.line("why", bad=outcomes[lost.name][-1].version)
            result = replace(result, hint=Hint(tried(result.probes), line))
        keep_sweep(parts, scripts, result)
        return result


def _set_up(session: Session) -> Session:
    """Let the two ends of a sweep with torch decide whether it runs on virtual GPUs."""
    lock = session.planner.first_lock(session.ends[0])
    if lock and "torch" not in lock.versions:
        return session

    def testable(session: Session) -> bool:
        ends = [dated(session, end, Role.SEARCH) for end in session.ends]
        return any(probe.outcome.testable for probe in ends)

    return in_a_fitting_setup(session, testable, bool)[0]


def _choose_reference(session: Session, releases: Sequence[Candidate]) -> None:
    """Compare all with the first of these that ends well."""
    for release in releases:
        if (probe := dated(session, release, Role.SEARCH)).outcome is Outcome.PASS:
            session.notice(f"The reference is {probe.package} {probe.version}.")
            return refer_to(session, probe)
    if session.repro.good:
        raise BadInput(f"good ({probe.version}) is `{probe.outcome}`: {one_line(probe.error)}")
    return None


def _measure(session: Session, probes: Sequence[Probe]) -> Measure | None:
    oracle = measured(session)
    testable = [probe for probe in probes if probe.outcome.testable]
    if not (testable and (reference := session.judge.reference)):
        return None
    shown = next((probe for probe in testable if probe.outcome is Outcome.FAIL), testable[-1])
    return measure_of(session, oracle, session.judge.sample(oracle, reference, shown))


def _in_order(probes: Sequence[Probe], names: Sequence[str]) -> tuple[Probe, ...]:
    """Sort by repro and date, whichever happened to end first."""
    return tuple(sorted(probes, key=lambda p: (names.index(p.repro), _date(p.candidate))))


def _date(release: Candidate) -> float:
    return release.date.timestamp() if release.date else 0


def _probe_all(work: Sequence[tuple[Session, Candidate]], runner: Runner) -> list[Probe]:
    # By date, so that probes which share a torch run in a row and an evicted one is done with.
    work = sorted(work, key=lambda item: _date(item[1]))
    scheduler = runner.scheduler

    def built(session: Session, release: Candidate) -> Trial | None:
        return only_built(first_trial(session, release))

    def probe(position: int) -> Probe:
        session, release = work[position]
        runner.listener.planned(len(work) - position)
        following = work[position + scheduler.machines.threads :][:2]
        runner.expect(Guess((one.repro.name, c), partial(built, one, c)) for one, c in following)
        return controlled(session, dated(session, release, Role.SEARCH))

    return scheduler.map(probe, range(len(work)))
