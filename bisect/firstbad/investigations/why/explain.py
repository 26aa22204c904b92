"""From a symptom to its cause."""

from collections.abc import Sequence
from dataclasses import replace

from firstbad.investigations.core.modules import asked_for
from firstbad.investigations.core.needs import is_of_the_set_up
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.circumstances import Known
from firstbad.investigations.why import sizes, steps
from firstbad.investigations.why.builds import explain_build
from firstbad.investigations.why.changed import explain_change
from firstbad.investigations.why.rounds import Rounds
from firstbad.investigations.why.showing import (
    Seen,
    elsewhere,
    the_users_failure,
    unbuilt,
    where_suspected,
    without_caps,
)
from firstbad.model.answers.bisection import Status
from firstbad.model.answers.culprits import Explanation
from firstbad.model.basics.text import one_line
from firstbad.model.probe import Outcome
from firstbad.model.stand_ins import miniatures_among

Found = tuple[Session, Explanation]
"""An answer, and the session of the set-up that it is from."""


def explain(session: Session, known: Known) -> Found:
    """Run where the fault should show, and take the first step that applies to what was seen."""
    session.begin(steps.SHOW)
    tried = _at_a_fitting_size(session, known)
    session, result = (
        _a_failure(tried, known)
        or _a_failed_build(tried)
        or _a_failure_in_another_setup(tried, known)
        or _a_difference(tried, known)
        or (tried[0].session, _nothing_to_go_on(tried))
    )
    is_small = any(miniatures_among(one.probe.stand_ins) for one in tried)
    if is_small and result.status in (Status.NO_GOOD, Status.NOT_REPRODUCED, Status.UNTESTABLE):
        doubt = "It ran in miniature, and the real thing may end otherwise."
        result = replace(result, message=f"{result.message.rstrip('.')}. {doubt}")
    return session, result


def _at_a_fitting_size(session: Session, known: Known) -> list[Seen]:
    while True:
        try:
            return [*where_suspected(sizes.at_first(session), known)]
        except sizes.Resized as other:
            session.tools.record.warnings.add(other.said)
            session = session.fresh(other.repro)


def _a_failure(tried: Sequence[Seen], known: Known) -> Found | None:
    if not (failing := [one for one in tried if one.fails]):
        return None
    bad = the_users_failure(failing, known)
    if not bad.session.oracle.compares:
        return _rounds(bad, known).explain()
    message = f"It fails with {bad.words}, so nothing can be compared: {one_line(bad.probe.error)}"
    return bad.session, Explanation(bad.probe.repro, Status.UNTESTABLE, message)


def _a_failed_build(tried: Sequence[Seen]) -> Found | None:
    if not (seen := unbuilt(tried[0])):
        return None
    return seen.session, explain_build(seen.session, seen.place, seen.probe)


def _a_failure_in_another_setup(tried: Sequence[Seen], known: Known) -> Found | None:
    """Follow a failure in a set-up of our own choosing, unless it has always been so there."""
    base = _first_pass(tried) or tried[0]
    lacks = is_of_the_set_up(base.probe) or (base.probe.witness and asked_for(base.probe.witness))
    if (
        base.session.oracle.compares
        or not base.probe.locked
        or lacks
        or sizes.lacks_one(base.probe)
    ):
        return None
    for seen in (one for one in elsewhere(base) if one.probe.outcome is Outcome.FAIL):
        session, result = replace(_rounds(seen, known), may_change_python=False).explain()
        # An earlier day may have brought an earlier Python with it.
        if result.culprits and all(one.package != "python" for one in result.culprits):
            where = seen.words.removeprefix(base.place.words).lstrip(", ")
            python = base.words.removeprefix(base.place.words).lstrip(", ")
            message = f"{result.message} The fault shows {where.removeprefix(f'{python}, ')}."
            return session, replace(result, message=message)
        session.notice("It has never worked there, so that is not what broke.")
    return None


def _a_difference(tried: Sequence[Seen], known: Known) -> Found | None:
    ran = _first_pass(tried)
    return explain_change(ran, known) if ran and not ran.session.repro.expect else None


def _nothing_to_go_on(tried: Sequence[Seen]) -> Explanation:
    if ran := _first_pass(tried):
        message = f"Nothing fails as `expect` says with {ran.words}, nor anywhere near that."
        return Explanation(ran.probe.repro, Status.NOT_REPRODUCED, message)
    words, last = tried[-1].words, tried[-1].probe
    message = f"With {words} it is `{last.outcome}`: {one_line(last.error, 400)}"
    return Explanation(last.repro, Status.UNTESTABLE, message, bad=last)


def _first_pass(tried: Sequence[Seen]) -> Seen | None:
    return next((one for one in tried if one.probe.outcome is Outcome.PASS), None)


def _rounds(bad: Seen, known: Known) -> Rounds:
    bad = without_caps(bad)
    trusted = known.trusted(bad.session.repro)
    return Rounds(bad.session, bad.place, bad.probe, trusted, has_good_end=bool(known.good))
