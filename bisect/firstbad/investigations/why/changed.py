"""Explain a program that fails nowhere, by what differs from an earlier environment."""

import re
from dataclasses import replace

from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.differences import differences
from firstbad.investigations.mixtures.circumstances import (
    Known,
    Place,
    dated_like,
    earlier,
)
from firstbad.investigations.mixtures.culprits import find_culprits
from firstbad.investigations.mixtures.mixing import free_to_move
from firstbad.investigations.mixtures.sides import probe_side
from firstbad.investigations.why import steps
from firstbad.investigations.why.cures import pins_between
from firstbad.investigations.why.holding import hold
from firstbad.investigations.why.showing import Seen
from firstbad.model.answers.bisection import Status
from firstbad.model.answers.culprits import Explanation
from firstbad.model.measure import COSTS
from firstbad.model.probe import Outcome
from firstbad.model.repro import Repro

_DAYS_TO_COMPARE = (91, 365)
_SECONDS_TO_COMPARE = 30
_OF_A_COST = re.compile(r"(?i)slow|speed|fast|perf|throughput|latency|time|memory|oom|ram\b|leak")
_NOT_FOLLOWED = ("import-time",)
"""It grows with most releases, so it is listed, and only bisected on request."""


def explain_change(bad: Seen, known: Known) -> tuple[Session, Explanation]:
    """Follow the measure that the user names, or else the first that has got worse."""
    repro, lock = bad.session.repro, bad.probe.locked
    assert lock
    bad.session.notice("Nothing fails, so it is compared with an earlier environment.")
    bad.session.begin(steps.WORK)
    places = known.trusted(repro) if known.good else []
    places = [place for place in places if place not in known.suspected(repro)]
    places = [dated_like(repro, place, bad.place, lock) for place in places]
    places = places or [earlier(repro, bad.place, lock, n, True) for n in _DAYS_TO_COMPARE]
    message = f"Nothing fails with {bad.words}, nor anywhere near that."
    result = Explanation(repro.name, Status.NOT_REPRODUCED, message)
    for place in map(bad.on_its_python, places):
        session = bad.session.measuring()
        good = replace(bad, session=session).try_instead(place)
        if good.outcome is not Outcome.PASS or good.lock == lock.id:
            continue
        names, verdict = [repro.compare], "It does no worse than with"
        if not bad.session.oracle.compares:
            after = probe_side(session, bad.place.side, "bad")
            found = differences(session, good, after, _SECONDS_TO_COMPARE, up_to_a_value=True)
            result = replace(result, differences=(*found.worse, *found.better))
            for doubt in found.doubts:
                session.warn(doubt)
                verdict = "Not all of it could be compared with"
            left_out = _NOT_FOLLOWED if _may_be_of_a_cost(repro, known) else COSTS
            names = [one.name for one in found.worse if one.name not in left_out]
        if names:
            own = bad.session.fresh(replace(repro, compare=names[0]))
            answer = _culprits(own, place, bad)
            if answer.status is not Status.NOT_REPRODUCED:
                return own, replace(answer, differences=result.differences)
        result = replace(result, message=f"{message} {verdict} {place.words}.")
    return bad.session, result


def _may_be_of_a_cost(repro: Repro, known: Known) -> bool:
    """Not that of a miniature, nor where a report's title is about something else."""
    return not repro.miniature and bool(not known.reported or _OF_A_COST.search(repro.title or ""))


def _culprits(session: Session, good: Place, bad: Seen) -> Explanation:
    session.notice(f"It works with {good.words}.")
    session.begin(steps.CHANGE)
    assert bad.probe.locked
    side = replace(bad.place.side, python_minor=bad.probe.locked.python.minor)
    found = find_culprits(session, good.side, side)
    result = Explanation(**vars(found), shows=bad.words, works=good.words)
    passing = next((one for one, _ in found.boundaries if one), None)
    if not (found.status.located and found.bad and found.bad.locked and passing):
        return result
    session.notice(f"Found: {found.message}")
    held = hold(free_to_move(session), found.bad, found, passing)
    if held and held.probe.locked and held.probe.outcome is Outcome.PASS:
        return replace(result, **pins_between(found.bad.locked, held.probe.locked, held.names))
    return result
