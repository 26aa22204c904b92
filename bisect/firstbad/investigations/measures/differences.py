"""List all that differs between two environments in which a repro ends well."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from firstbad.investigations.core import emulation
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.measuring import curves_of, measure_of
from firstbad.model.measure import Curves, Measure, cost_named
from firstbad.model.packages.candidate import short
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.emulation import kind_of
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.measures.choice import measures_in, oracle_for
from firstbad.oracles.measures.growth import Growth
from firstbad.oracles.oracle import Sample

_FEWEST_PAIRS, _MOST_PAIRS = 6, 30
_MOST_LISTED = 40
"""Of the series that differ."""
_TOO_MANY = "It logs more series than are kept, and the others may differ."


@dataclass(frozen=True)
class Differences:
    worse: tuple[Measure, ...] = ()
    """Those that `--compare` can bisect: other values, or a cost that has grown."""
    better: tuple[Measure, ...] = ()
    unchanged: tuple[Measure, ...] = ()
    unclear: tuple[Measure, ...] = ()
    """Costs that were too noisy to tell."""
    doubts: tuple[str, ...] = ()
    curves: tuple[Curves, ...] = ()
    emulated: Mapping[str, str] = field(default_factory=dict)
    """Why, for each change that may be the virtual GPUs' doing. Those come last in `worse`."""


def differences(
    session: Session, good: Probe, bad: Probe, seconds: float, up_to_a_value: bool = False
) -> Differences:
    """Make pairs until all is clear. After the first few, only for as long as `seconds`.

    With `up_to_a_value`, times and memory are left out once a value is seen to differ.
    """
    deadline = time.monotonic() + seconds
    assert good.evidence and bad.evidence
    names = measures_in(good.evidence, bad.evidence)
    oracles = [oracle_for(name, session.repro.tolerance) for name in names]

    def sides(oracle: Measured) -> tuple[Sample, Sample]:
        sample = session.judge.sample(oracle, good, bad)
        turned = [(own, reference) for reference, own in sample.pairs]
        return sample, replace(sample, runs=sample.references, references=sample.runs, pairs=turned)

    def is_open(oracle: Measured, sample: Sample) -> bool:
        """A noisy cost that seems unchanged gets half the time. It may then be left unclear."""
        spent = sum(run.seconds for pair in sample.pairs for run in pair)
        if isinstance(oracle, Growth) and spent > seconds / 2 and oracle.seems_unchanged(sample):
            return False
        return bool(oracle.decide(sample).again)

    def a_value_differs() -> bool:
        values = [one for one in oracles if not cost_named(one.name)]
        decided = {one.name: one.decide(sides(one)[0]) for one in values}
        if any(decision.again for decision in decided.values()):
            return False
        changed = (name for name in decided if decided[name].outcome is Outcome.FAIL)
        return any(not emulation.doubt(session, good, bad, name) for name in changed)

    for made in range(session.judge.sample(oracles[0], good, bad).tries, _MOST_PAIRS):
        if up_to_a_value and a_value_differs():
            oracles = [one for one in oracles if not one.timed]
        if made >= _FEWEST_PAIRS and time.monotonic() > deadline:
            break
        if not any(is_open(oracle, side) for oracle in oracles for side in sides(oracle)):
            break
        session.prober.pair(good.subject, bad.subject, timed=True)
    lacks_series = good.evidence.lacks_series or bad.evidence.lacks_series
    found = Differences(doubts=(_TOO_MANY,) if lacks_series else ())
    for oracle in oracles:
        found = _with(found, session, oracle, sides(oracle), (good, bad))
    series = [one for one in found.worse if one.step]
    unlisted = {one.name for one in series[_MOST_LISTED:]}
    worse = [one for one in found.worse if one.name not in unlisted]
    emulated = _in_doubt(session, good, bad, worse) | _in_doubt(session, bad, good, found.better)
    worse.sort(key=lambda one: one.name in emulated)
    return replace(found, worse=tuple(worse), emulated=emulated)


def _in_doubt(session: Session, low: Probe, high: Probe, some: Sequence[Measure]) -> dict[str, str]:
    examples = {kind_of(one.name): one.name for one in some}
    said = {kind: emulation.doubt(session, low, high, name) for kind, name in examples.items()}
    return {one.name: why for one in some if (why := said[kind_of(one.name)])}


def _with(
    found: Differences,
    session: Session,
    oracle: Measured,
    samples: tuple[Sample, Sample],
    ends: tuple[Probe, Probe],
) -> Differences:
    there, back = (oracle.decide(sample) for sample in samples)
    has_changed = Outcome.FAIL in (there.outcome, back.outcome)
    if not has_changed and Outcome.SKIP in (there.outcome, back.outcome):
        doubt = there.doubt if there.outcome is Outcome.SKIP else None
        if oracle.timed:
            return replace(found, unclear=(*found.unclear, oracle.measure(samples[0])))
        return replace(found, doubts=(*found.doubts, *filter(None, [doubt])))
    if not (measure := measure_of(session, oracle, samples[0])):
        return found
    labels = short(ends[0].version), short(ends[1].version)
    if curves := curves_of(measure, samples[0], labels, has_changed):
        found = replace(found, curves=(*found.curves, curves))
    if there.outcome is Outcome.FAIL:
        return replace(found, worse=(*found.worse, measure))
    if has_changed:
        return replace(found, better=(*found.better, measure))
    return replace(found, unchanged=(*found.unchanged, measure))
