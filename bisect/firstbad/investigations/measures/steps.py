"""Find where a measure changed: in one release, or in several steps.

The search itself only places each release between the two ends, with few runs. What it finds is
believed once the two neighbours differ in a comparison of their own.
"""

from dataclasses import dataclass, replace

from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.measures.measuring import measured, refer_to, side_by_side
from firstbad.model.answers.bisection import Status
from firstbad.model.basics.text import one_line
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.measures.growth import Growth
from firstbad.oracles.oracle import Sample
from firstbad.search.boundary import PATIENCE, Span
from firstbad.search.steps import Conclusion, Try

_PAIRS_AT_EACH_TRY = (0, 8, 20)
_MOST_SEARCHES = 8
_NEARLY_AS_LARGE = 0.7
"""Costs creep, so the first bad release is the earliest whose step is this large beside the
largest. For values it is the earliest of all."""


@dataclass(frozen=True)
class Step:
    before: int
    after: int
    sample: Sample
    """Of `after`, with `before` for its reference."""
    proven: bool = True
    """If not, no two neighbours in between could be shown to differ."""
    share: float = 1.0


@dataclass(frozen=True)
class Change:
    found: Conclusion
    sample: Sample | None = None
    """Of the main step, or else of the two ends."""
    steps: tuple[Step, ...] = ()
    whole: Measured | None = None
    """The oracle for all of the change, from end to end."""
    message: str | None = None


class _ControlFailed(Exception):
    pass


def _all_proven(steps: list[Step]) -> bool:
    return bool(steps) and all(step.proven for step in steps)


class StepSearch:
    def __init__(self, search: BoundarySearch) -> None:
        self._search, self._axis = search, search.axis
        self._session = search.axis.session
        self._searches = 0

    def find(self) -> Change:
        """Search, and leave the session with the oracle for the main step."""
        count = self._search.span.count
        high = self._inward(range(count - 1, 0, -1))
        low = self._inward(range(high)) if high else None
        if high is None or low is None:
            return Change(Conclusion(Status.UNTESTABLE), message=self._untestable(high is None))
        if not self._session.judge.reference:
            refer_to(self._session, self._probe(low), self._search.goal)
        self._base = replace(measured(self._session), known={})
        good, bad = (self._session.prober.settled(self._probe(end)) for end in (low, high))
        if (good.outcome, bad.outcome) != (Outcome.PASS, Outcome.FAIL):
            return self._without_a_change(good, bad, high < count - 1)
        whole = self._base.between(self._sample(low), self._sample(high))
        try:
            steps = self._with_shares(self._steps(low, high, self._sample_of(low, high)), whole)
        except _ControlFailed as failure:
            return Change(failure.args[0], self._sample(high), whole=whole)
        largest = max(step.share for step in steps) if isinstance(whole, Growth) else 0.0
        main = next(step for step in steps if step.share >= _NEARLY_AS_LARGE * largest)
        self._judge_by(main, steps, whole, low, high)
        confidence = self._base.confidence if self._base.timed else None
        found = Conclusion.between(main.before, main.after, confidence)
        return Change(found, main.sample, tuple(steps), whole, self._unproven(main))

    def _steps(self, low: int, high: int, ends: Sample, once: bool = False) -> list[Step]:
        """List the steps between two positions that are known to differ."""
        self._searches += 1
        whole = Step(low, high, ends, proven=high == low + 1)
        if self._searches > _MOST_SEARCHES:
            return [whole]
        once = once or not self._base.timed
        for fewest in _PAIRS_AT_EACH_TRY[:1] if once else _PAIRS_AT_EACH_TRY:
            oracle = self._for_stretch(low, high, min(fewest, self._base.most_pairs))
            before, after = self._boundary(low, high)
            decision, sample = side_by_side(
                self._session, oracle, *map(self._probe, (before, after))
            )
            if decision.outcome is Outcome.FAIL:
                earlier, later = self._rest(oracle, low, before), self._rest(oracle, after, high)
                return [*earlier, Step(before, after, sample), *later]
        # Releases half-way up fall on either side by chance, with a step below them and one above.
        if not once and _all_proven(earlier := self._rest(oracle, low, before, once=True)):
            later = self._rest(oracle, after, high, once=True)
            if _all_proven(later):
                return [*earlier, *later]
        return [whole]

    def _rest(self, oracle: Measured, low: int, high: int, once: bool = False) -> list[Step]:
        if low == high or not oracle.apart(self._sample(low), self._sample(high)):
            return []
        decision, sample = side_by_side(self._session, oracle, self._probe(low), self._probe(high))
        return self._steps(low, high, sample, once) if decision.outcome is Outcome.FAIL else []

    def _for_stretch(self, low: int, high: int, fewest: int) -> Measured:
        """Judge by which of two positions each one is like."""
        ends = [self._probe(low).subject, self._probe(high).subject]
        for position, subject in zip((low, high), ends, strict=True):
            while subject != self._reference.subject and self._sample(position).tries < fewest:
                self._session.prober.pair(self._reference.subject, subject, timed=True)
        oracle = replace(self._base, fewest=fewest).between(self._sample(low), self._sample(high))
        outcomes = dict(zip(ends, (Outcome.PASS, Outcome.FAIL), strict=True))
        self._session.prober.judge_by(oracle.knowing(outcomes), self._reference)
        return oracle

    def _boundary(self, low: int, high: int) -> tuple[int, int]:
        axis, span = self._axis, self._search.span
        line_start = span.line_start - low if low < span.line_start <= high else 0
        lines = frozenset(position - low for position in span.new_lines)
        stretch = replace(axis, candidates=axis.candidates[low : high + 1])
        span = Span(high - low + 1, line_start=line_start, new_lines=lines)
        found = BoundarySearch(stretch, span, self._search.goal).find()
        after = low + found.candidates[-1] if found.candidates else high
        if not found.status.located:
            self._probe(after)
            raise _ControlFailed(Conclusion(Status.CONTROL_FAILED, None, range(after, after + 1)))
        return low + found.candidates[0] - 1, after

    def _with_shares(self, steps: list[Step], whole: Measured) -> list[Step]:
        """Give each its share, and leave out those that a later one takes back."""
        if len(steps) == 1:
            return steps
        if isinstance(whole, Growth):  # by the neighbours' own comparisons, which are the surest
            sizes, level = [], 1.0
            for step in steps:
                sizes.append(level * (whole.ratio(step.sample) - 1))
                level += sizes[-1]
        else:
            levels = [[whole.level(self._sample(p)) for p in (s.before, s.after)] for s in steps]
            lasting = (min(after for _, after in levels[n:]) for n in range(len(steps)))
            sizes = [max(kept - one[0], 0.0) for kept, one in zip(lasting, levels, strict=True)]
        total = sum(sizes) or 1.0
        shared = [replace(s, share=size / total) for s, size in zip(steps, sizes, strict=True)]
        return [step for step in shared if step.share > 1e-4] or shared[-1:]

    def _judge_by(
        self, main: Step, steps: list[Step], whole: Measured, low: int, high: int
    ) -> None:
        oracle, passing = whole, [low, *(s.after for s in steps if s.after <= main.before)]
        if len(steps) > 1:
            before, after, *earlier = map(self._sample, (main.before, main.after, *passing))
            oracle = whole.between(before, after, earlier)
        known = {self._probe(p).subject: Outcome.PASS for p in (*passing, main.before)}
        known |= {self._probe(p).subject: Outcome.FAIL for p in (main.after, high)}
        self._session.prober.judge_by(oracle.knowing(known), self._reference)

    def _inward(self, positions: range) -> int | None:
        """Find the first whose run ends well."""
        for position in positions[:PATIENCE]:
            probe = self._probe(position)
            oracle = measured(self._session)
            if probe.evidence and oracle.judge(probe.evidence).outcome is Outcome.PASS:
                return position
        return None

    def _without_a_change(self, good: Probe, bad: Probe, end_is_untestable: bool) -> Change:
        sample = self._session.judge.sample(self._base, self._reference, bad)
        ends = f"{bad.package} {good.version} and {bad.version}"
        if good.outcome is Outcome.FAIL:
            return Change(Conclusion(Status.NO_GOOD), sample)
        if not (bad.outcome is good.outcome is Outcome.PASS):
            status = Status.INCONCLUSIVE if sample.runs else Status.UNTESTABLE
            reason = one_line(bad.error or good.error, 400)
            message = f"{ends} cannot be told apart, so nothing is blamed. {reason}"
            return Change(Conclusion(status), sample, message=message)
        message = f"{ends} have the same {self._base.name}"
        if isinstance(self._base, Growth):
            message = f"Between {ends}, no growth in {self._base.name} shows above the "
            message += f"--tolerance of {self._base.least_growth:.0%}"
        if end_is_untestable:
            message = f"{message}. {self._untestable(at_bad_end=True)}"
            return Change(Conclusion(Status.UNTESTABLE), sample, message=message)
        message += ", so nothing is blamed."
        return Change(Conclusion(Status.NOT_REPRODUCED), sample, message=message)

    def _untestable(self, at_bad_end: bool) -> str:
        end = self._probe(self._search.span.count - 1 if at_bad_end else 0)
        return (
            f"{end.package} {end.version} is `{end.outcome}`, and only runs that exit 0 can be "
            f"compared, so nothing is blamed: {one_line(end.error, 300)}"
        )

    def _unproven(self, step: Step) -> str | None:
        first, last = (self._axis.candidates[p] for p in (step.before + 1, step.after))
        return (
            None
            if step.proven
            else (
                f"The change in {self._base.name} comes with {last.package} {first.version} to "
                f"{last.version}. It is too gradual or too noisy to name one of them."
            )
        )

    def _probe(self, position: int) -> Probe:
        if position not in self._axis.probed:
            self._axis.take(Try((position,)), Role.SEARCH)
        return self._axis.probe(position)

    def _sample(self, position: int) -> Sample:
        return self._session.judge.sample(self._base, self._reference, self._probe(position))

    def _sample_of(self, low: int, high: int) -> Sample:
        return side_by_side(self._session, self._base, self._probe(low), self._probe(high))[1]

    @property
    def _reference(self) -> Probe:
        reference = self._session.judge.reference
        assert reference
        return reference
