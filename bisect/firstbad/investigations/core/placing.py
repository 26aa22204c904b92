"""Probe a candidate in an environment that suits it, and try another if that was at fault."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace

from firstbad.environments.resolving.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.session import Session
from firstbad.model.listener import Stage
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock, Python
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import name_of
from firstbad.model.trial import Beside, Trial
from firstbad.oracles import symptoms
from firstbad.oracles.lacks import lacks_an_own_module


def dated(session: Session, candidate: Candidate, role: Role) -> Probe:
    """Probe it with the other packages as of its date, and without `hold` if need be."""
    ran: list[Probe] = []
    for held in dict.fromkeys([session.planner.holds(candidate), ()]):
        try:
            ran.append(probe := _on_some_python(session, candidate, held, role))
        except Unbuildable as failure:
            reason = str(failure)
            continue
        if lacks_an_own_module(probe.witness) or symptoms.met_a_gap(probe):
            break
        if symptoms.clears(probe, map(name_of, held)):
            break
        # A failure to learn from may be the hold's own doing.
        is_known = probe.outcome.testable and not session.oracle.learning
        if probe.outcome is Outcome.PASS or is_known:
            break
    if not ran:
        return session.prober.unbuildable(candidate, role, reason)
    if len(ran) == 2 and ran[0].outcome is Outcome.FAIL and not symptoms.blames_hold(*ran):
        ran.pop()
    return session.prober.learn(ran[-1])


def transplanted(
    session: Session, candidate: Candidate, into: Lock, role: Role, back: bool = False
) -> Probe:
    """Probe it in another environment, in which only what it strictly requires is changed."""
    try:
        request = session.planner.transplanted(candidate, into, back)
        return session.prober.learn(_resolved(session, candidate, request, role, "transplanted"))
    except Unbuildable as failure:
        return session.prober.unbuildable(candidate, role, str(failure))


def forced(session: Session, probe: Probe, like: Lock, names: Collection[str]) -> Probe:
    """Probe it again with some packages as another lock has them, whatever is required."""
    assert probe.locked
    own = {pin.name: pin for pin in probe.locked.pins}
    theirs = {pin.name: pin for pin in like.pins if pin.name in names or pin.name not in own}
    lock = replace(probe.locked, pins=tuple(pin for _, pin in sorted((own | theirs).items())))
    try:
        return session.in_lock(probe.candidate, lock, probe.role, "forced")
    except Unbuildable as failure:
        return session.prober.unbuildable(probe.candidate, probe.role, str(failure))


def first_trial(session: Session, candidate: Candidate, into: Lock | None = None) -> Trial | None:
    """Resolve what `dated` will run first, or with `into` `transplanted`."""
    return session.upcoming(candidate, session.planner.first_lock(candidate, into))


def only_built(trial: Trial | None) -> Trial | None:
    """Have a guess built and not run, as one that is likely to fail and must then be alone."""
    return trial and replace(trial, beside=Beside.NONE)


def _on_some_python(
    session: Session, candidate: Candidate, held: Sequence[str], role: Role
) -> Probe:
    failures, admitted = [], session.repro.requires_python
    for python in session.planner.pythons(candidate):
        try:
            probe = _on(session, python, candidate, held, role)
        except Unbuildable as failure:
            failures.append(failure)
            continue
        is_too_old = symptoms.looks_incompatible(probe) and not lacks_an_own_module(probe.witness)
        if _is_doubtful(session, probe) and is_too_old:
            older = session.resolver.pythons.of_day(admitted, candidate)
            if older and older.minor < python.minor:
                with contextlib.suppress(Unbuildable):
                    retried = _on(session, older, candidate, held, role)
                    if retried.outcome.testable and not symptoms.fail_alike(probe, retried):
                        return retried
        return probe
    wanted = " and ".join(filter(None, [admitted, candidate.requires_python]))
    raise failures[0] if failures else Unbuildable(f"No Python at hand is {wanted}")


def _on(
    session: Session, python: Python, candidate: Candidate, held: Sequence[str], role: Role
) -> Probe:
    probe = _resolved(session, candidate, session.planner.dated(candidate, python, held), role)
    if _is_doubtful(session, probe) and symptoms.misses_setuptools(probe):
        with contextlib.suppress(Unbuildable):
            request = session.planner.request(candidate, python, (*held, "setuptools"))
            probe = _resolved(session, candidate, request, role)
            session.supplied.add("setuptools")
    return probe


def _is_doubtful(session: Session, probe: Probe) -> bool:
    """Whether a failure is not known to be the bug, and so may be the environment's doing."""
    return probe.outcome is Outcome.OTHER or session.oracle.learning


def _resolved(
    session: Session, candidate: Candidate, request: Request, role: Role, made: str = "dated"
) -> Probe:
    session.runner.listener.working(candidate, role, Stage.RESOLVING)
    return session.in_lock(candidate, session.resolver.lock(request, candidate), role, made)
