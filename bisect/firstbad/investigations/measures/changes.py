"""Add to a bisection what its measure showed: the figures, the steps, and what to plot."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from firstbad.investigations.core.axis import Axis
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.measuring import (
    curves_of,
    measure_of,
    measured,
    side_by_side,
    what_is_left,
)
from firstbad.investigations.measures.steps import Change
from firstbad.model.answers.bisection import Bisection, Fix, FixStatus
from firstbad.model.measure import Share, Spread
from firstbad.model.packages.candidate import Candidate, short
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.measures.base import Measured


def with_measures(result: Bisection, change: Change, axis: Axis) -> Bisection:
    session = axis.session
    oracle, sample = measured(session), change.sample
    if result.status.located and result.good and result.bad:
        if result.bad.candidate != axis.candidates[change.found.candidates[-1]]:  # a backport
            change = replace(change, steps=())
            sample = side_by_side(session, oracle, result.good, result.bad)[1]
        result = replace(result, fix=_checked_fix(session, result))
    if not (sample and (measure := measure_of(session, oracle, sample))):
        return result
    versions = [candidate.version for candidate in axis.candidates]
    shares = tuple(
        Share(versions[s.before], tuple(versions[s.before + 1 : s.after + 1]), round(s.share, 4))
        for s in change.steps
        if len(change.steps) > 1
    )
    if shares:
        said = f" The change came in {len(shares)} steps: {', '.join(map(str, shares))}."
        result = replace(result, message=result.message + said)
    ends = (result.good, result.bad) if result.good and result.bad else map(axis.probe, axis.probed)
    good, *_, bad = (short(probe.version) for probe in ends)
    curves = curves_of(measure, sample, (good, bad), parts=bool(change.whole))
    spread = spread_of(session, change.whole or oracle, axis.candidates)
    return replace(result, measure=measure, shares=shares, curves=curves, spread=spread)


def spread_of(session: Session, oracle: Measured, candidates: Sequence[Candidate]) -> Spread | None:
    """Collect each candidate's runs, as its users got it."""
    if not (reference := session.judge.reference):
        return None
    own = _by_version(session.judge.probes())
    rows, unit = [], ""
    for probe in (own[one.version] for one in candidates if one.version in own):
        sample = session.judge.sample(oracle, reference, probe)
        if sample.runs and (sample.pairs or not oracle.timed or probe.subject == reference.subject):
            unit, values = oracle.spread(sample)
            rows += [(short(probe.version), tuple(values))] if values else []
    return Spread(oracle.name, unit, tuple(rows)) if len(rows) > 1 else None


def _by_version(probes: Iterable[Probe]) -> dict[str, Probe]:
    first_runs = (Role.SEARCH, Role.LINE, Role.FIX, Role.ADVICE)
    return {probe.version: probe for probe in probes if probe.role in first_runs}


def _checked_fix(session: Session, result: Bisection) -> Fix | None:
    """Compare the fix with both sides of the boundary, as the blame was."""
    fix = result.fix
    if not (fix and fix.probe and result.good and result.bad):
        return fix
    oracle = measured(session)
    if side_by_side(session, oracle, fix.probe, result.bad)[0].outcome is not Outcome.FAIL:
        message = f"unknown: {fix.probe.version} seems to pass, but its {oracle.name} is too noisy"
        return Fix(FixStatus.UNKNOWN, message)
    if left := what_is_left(session, result.good, fix.probe):
        said = f"; but only in part, against {result.good.version}: {left}"
        return replace(fix, message=fix.message + said)
    return fix
