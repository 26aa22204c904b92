"""Search an axis for the boundary between good and bad, and check it before it is believed."""

from dataclasses import replace

from firstbad.investigations.core.axis import Axis
from firstbad.investigations.core.compare import both, controlled, repeats_of
from firstbad.investigations.core.prober import MORE_TIME
from firstbad.investigations.core.swap import expect_swap, fails_alone
from firstbad.model.answers.bisection import Status
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.fingerprint import steady
from firstbad.oracles.lacks import lack_of
from firstbad.oracles.oracle import Checks
from firstbad.oracles.resemblance import Likeness
from firstbad.search.boundary import Span, boundaries, next_step, upcoming
from firstbad.search.flaky import Goal, next_flaky_step, runs_for_a_pass
from firstbad.search.steps import Conclusion, Mark, Seen, Try, where

# (seconds to spend, fewest repeats, most). Quick repros can afford a closer look for flakiness.
_RETRY_PASSING_BAD_END = (15.0, 2, 8)
_REPEAT_LAST_GOOD = (5.0, 2, 6)
_REPEAT_FIRST_BAD = (2.0, 1, 2)


class BoundarySearch:
    def __init__(self, axis: Axis, span: Span, goal: Goal) -> None:
        self.axis = axis
        self.span = span
        self.goal = goal
        self._session = axis.session

    def find(self) -> Conclusion:
        """Search, and search again for as long as a check overturns the conclusion."""
        while True:
            found = self.narrow()
            self.axis.expect({})
            if self.axis.doubt(grounds := self._grounds(found)):
                continue
            self._expect_checks(found)
            if self._session.prober.doubt([*map(self.axis.probe, grounds)]):
                continue
            if not self.goal.flaky and (self._proves_slow(found) or self._proves_flaky(found)):
                continue
            if self._session.oracle.compares and self._next_step() != found:
                continue  # its repeats have moved a release to the other side
            if not found.status.located:
                return found
            bad, newest = found.candidates[-1], self.newest_bad()
            if self._is_another_bug(bad, newest):
                continue
            if not self._control_fails(bad):
                return found
            if bad == newest or self._control_fails(newest):
                return Conclusion(Status.CONTROL_FAILED, None, range(bad, bad + 1))

    def newest_bad(self) -> int:
        return where(self.seen, Mark.BAD)[-1]

    @property
    def seen(self) -> Seen:
        return self.axis.marks(0, self.span.count)

    @property
    def checks(self) -> Checks:
        """Where the bug is flaky, a pass counts once a failure would very likely have shown."""
        if not self.goal.flaky:
            return Checks()
        runs = self.axis.all_runs(self.span.count)
        first = min((position for position, mark in runs if mark is Mark.BAD), default=0)
        return Checks(runs_for_a_pass([mark for p, mark in runs if p >= first], self.goal))

    @property
    def one_reason(self) -> bool:
        """Whether all that were run are skipped, or lack the same, for one reason."""
        probes = [self.axis.probe(position) for position in self.axis.probed]
        stuck = all(
            one.outcome is Outcome.SKIP or (one.outcome is Outcome.OTHER and lack_of(one.witness))
            for one in probes
        )
        return stuck and len({steady(one.error or "") for one in probes}) == 1

    def narrow(self) -> Conclusion:
        """Search, with none of the checks."""
        if self.goal.flaky:
            self._session.prober.keep_cold()
        while isinstance(step := self._next_step(), Try):
            variant = None if self.goal.flaky else self._session.only_guiding()
            if variant and len(step.positions) == 1:
                self.axis.expect(upcoming(self.span, self.seen), variant)
            self.axis.take(step, Role.SEARCH, variant)
            self._ask_the_code()
        return step

    def _grounds(self, found: Conclusion) -> list[int]:
        """List the positions that a conclusion rests on."""
        positions = self.axis.probed
        if found.status.located:
            around = {found.candidates[0] - 1, *found.candidates, self.newest_bad()}
            positions = [position for position in positions if position in around]
        return positions

    def _sides(self, found: Conclusion) -> tuple[Probe, Probe]:
        """Return the last good probe and the first bad one."""
        return self.axis.probe(found.candidates[0] - 1), self.axis.probe(found.candidates[-1])

    def _expect_checks(self, found: Conclusion) -> None:
        if found.status.located and not self._session.oracle.compares:
            good, bad = self._sides(found)
            expect_swap(self._session, good, bad)
            self._session.prober.expect_control(bad)

    def _ask_the_code(self) -> None:
        if self.axis.has_code and not (self.span.odds or self.goal.flaky):
            for good, bad in boundaries(self.seen)[-1:]:
                if self.seen[bad] is Mark.BAD:
                    self.span = replace(self.span, odds=self.axis.odds(good, bad))

    @property
    def _width(self) -> int:
        """How many probes run in a round. Only one at a time can teach the signature."""
        if self._session.oracle.learning:
            return 1
        return self._session.runner.slots(self._session.repro, self._session.passed_over)

    def _next_step(self) -> Try | Conclusion:
        if self.goal.flaky:
            return next_flaky_step(self.span, self.axis.all_runs(self.span.count), self.goal)
        if self.one_reason:
            top = self.span.count - 1
            spread = (top, 0 if self.span.good_given else top * 3 // 4, top // 2)
            left = tuple(dict.fromkeys(p for p in spread if p not in self.axis.probed))
            return (
                Try(left[: self._width])
                if left
                else Conclusion(Status.UNTESTABLE, None, range(int(self.span.good_given), top + 1))
            )
        return next_step(self.span, self.seen, self._width)

    def _proves_flaky(self, found: Conclusion) -> bool:
        """Repeat the probes that a conclusion rests on, and turn flaky if one changes."""
        axis, session = self.axis, self._session
        session.runner.listener.planned(None)
        if found.status is Status.NOT_REPRODUCED:
            passing = axis.probe(where(self.seen, Mark.GOOD)[-1])
            session.prober.confirm(_repeated(passing, *_RETRY_PASSING_BAD_END), width=self._width)
        elif found.status.located:
            self._repeat(*self._sides(found))
        if probe := next(filter(session.judge.is_flaky, map(axis.probe, axis.probed)), None):
            self.goal = replace(self.goal, flaky=True)
            session.warn(
                f"{probe.package} {probe.version} both passed and failed in one environment, "
                "so the repro is flaky: switching to the Bayesian search (--flaky)."
            )
        return self.goal.flaky

    def _repeat(self, good: Probe, bad: Probe) -> None:
        of_good, of_bad = _repeated(good, *_REPEAT_LAST_GOOD), _repeated(bad, *_REPEAT_FIRST_BAD)
        if (
            self._width == 1
            and of_bad[1].failures == len(self._session.judge.with_twins(bad.subject)) + 1
        ):
            # The swap test runs the first bad release again, so a failure there is its one repeat.
            self._session.prober.confirm(of_good)
            if self._session.judge.is_flaky(good) or fails_alone(self._session, good, bad):
                return
        self._session.prober.confirm(of_good, of_bad, width=self._width)

    def _proves_slow(self, found: Conclusion) -> bool:
        """Give a doubtful hang at the boundary more time, and say whether it ends."""
        if not found.status.located:
            return False
        good, bad = self._sides(found)
        if not (good.evidence and bad.timed_out):
            return False
        # The bad end's hang is the user's word, or had more time before it was learned.
        timeout = self._session.tools.record.timeout(self._session.repro)
        roomy = good.evidence.longest * MORE_TIME < timeout
        if roomy and found.candidates[-1] == self.newest_bad():
            return False
        return self._session.prober.proves_slow(bad)

    def _is_another_bug(self, position: int, newest: int) -> bool:
        probe, reference = self.axis.probe(position), self.axis.probe(newest)
        if self._session.prober.likeness(probe, reference) is not Likeness.DIFFERENT:
            return False
        self._session.warn(
            f"{probe.package} {probe.version} fits the signature, but its failure is of another "
            f"kind than {reference.version}'s, so it counts as untestable. {both(probe, reference)}"
        )
        return True

    def _control_fails(self, position: int) -> bool:
        probe = controlled(self._session, self.axis.probe(position), self.checks.passes)
        return probe.outcome is not Outcome.FAIL


def _repeated(probe: Probe, seconds: float, fewest: int, most: int) -> tuple[Probe, Checks]:
    return probe, repeats_of(probe, seconds, fewest, most)
