"""Compare environments by a measure: choose the reference, or set any two side by side."""

import math
from dataclasses import replace

from firstbad.investigations.core.session import Session
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.evidence import Device
from firstbad.model.measure import COSTS, COUNTS, OUTPUT, Curves, Measure, cost_named, storable
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.measures.base import Decision, Measured
from firstbad.oracles.measures.choice import measures_in
from firstbad.oracles.measures.series import series_named
from firstbad.oracles.oracle import Runs, Sample
from firstbad.search.flaky import Goal

_MOST_POINTS = 2000


def measured(session: Session) -> Measured:
    """Return the oracle of a session that compares."""
    assert isinstance(session.oracle, Measured)
    return session.oracle


def refer_to(session: Session, reference: Probe, goal: Goal | None = None) -> None:
    """Make a run that ended well the reference. Raises BadInput if it lacks the measure."""
    oracle, goal = measured(session), goal or Goal()
    assert reference.evidence
    if not oracle.reads(reference.evidence):
        names = list(measures_in(reference.evidence))
        raise BadInput(
            f"--compare: {reference.repro} has no {oracle.name} on {reference.package} "
            f"{reference.version}. It has {', '.join(names[:20] + names[20:][-10:])}."
            + did_you_mean(oracle.name, names)
        )
    most = max(goal.max_runs // 2, 1)
    session.prober.judge_by(replace(oracle, confidence=goal.confidence, most_pairs=most), reference)
    session.prober.settled(reference)


def side_by_side(
    session: Session, oracle: Measured, before: Probe, after: Probe
) -> tuple[Decision, Sample]:
    """Run two environments until it is clear whether the later one differs from the earlier."""
    oracle = oracle.unbounded()
    while True:
        sample = session.judge.sample(oracle, before, after)
        decision = oracle.decide(sample)
        runs = session.judge.evidence(after.subject)
        keeps_failing = sum(not oracle.is_sound(run) for run in runs) > 3
        if not decision.again or keeps_failing:
            return decision, sample
        if decision.again.paired:
            session.prober.pair(before.subject, after.subject, oracle.timed)
        else:
            session.prober.again(after)


def what_is_left(session: Session, good: Probe, cured: Probe) -> Measure | None:
    """Say how much of the change a probe still has, though it is nearer to the good side."""
    oracle, reference = measured(session), session.judge.reference
    assert reference
    if not oracle.apart(*(session.judge.sample(oracle, reference, p) for p in (good, cured))):
        return None
    decision, sample = side_by_side(session, oracle, good, cured)
    return oracle.measure(sample) if decision.outcome is Outcome.FAIL else None


def measure_of(session: Session, oracle: Measured, sample: Sample) -> Measure | None:
    """Describe a comparison, and say what the user should know of it."""
    if not (sample.runs and sample.references):
        return None
    measure, good, bad = oracle.measure(sample), sample.references[-1], sample.runs[-1]
    cost = cost_named(oracle.name)
    if (
        cost
        and cost.timed
        and oracle.name not in ("memory", "import-time")
        and bad.device is Device.EMULATED
    ):
        counts = (
            f"{name} {Measure(name, COSTS[name].unit, good.costs[name], bad.costs[name])}"
            for name in COUNTS
            if name in good.costs and name in bad.costs
        )
        session.warn(
            "Time on virtual GPUs says little about real ones. These counts carry over: "
            f"{'; '.join(counts)}."
        )
    decision = oracle.unbounded().decide(sample)
    if decision.doubt and decision.outcome == "pass" and not cost:
        session.warn(decision.doubt)
    return replace(measure, good=storable(measure.good), bad=storable(measure.bad))


def curves_of(
    measure: Measure, sample: Sample, labels: tuple[str, str], parts: bool
) -> Curves | None:
    """Return a series as both sides have it, for the rank that the measure is of."""
    if measure.name == OUTPUT or cost_named(measure.name):
        return None
    if parts and (measure.step or 0) > _MOST_POINTS:  # the plot would show no change
        return None

    def points(runs: Runs) -> tuple[float | None, ...]:
        own = (s for s in series_named(runs[-1], measure.name) if s.rank == measure.rank)
        values = next((series.values for series in own), ())[:_MOST_POINTS]
        return tuple(value if math.isfinite(value) else None for value in values)

    step = measure.step if parts else None
    return Curves(measure.name, labels, points(sample.references), points(sample.runs), step)
