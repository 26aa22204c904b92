"""Search for the boundary, and doubt it before it is believed."""

from __future__ import annotations

import math

from firstbad.bisection.swap import fails_alone, prepare_swap
from firstbad.bisection.track import Track
from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import MORE_TIME
from firstbad.search.boundary import Span, following, next_step
from firstbad.search.flaky import Goal, next_flaky_step
from firstbad.search.steps import Answer, Seen, Status, Try, Verdict, where
from firstbad.signature import Outcome

# (seconds to spend, fewest runs, most runs). Quick repros can afford a closer look for flakiness.
_RETRY_PASSING_BAD_END = (15.0, 2, 8)
_REPEAT_LAST_GOOD = (5.0, 2, 6)
_REPEAT_FIRST_BAD = (2.0, 1, 2)

_MOST_SETTLING_RUNS = 40
_USUAL_WIDTH = 7
"""Without `--jobs`, on a cluster: a round then does the work of three steps."""


class BoundarySearch:
    def __init__(self, track: Track, span: Span, goal: Goal, flaky: bool) -> None:
        self.track = track
        self.span = span
        self.goal = goal
        self.flaky = flaky
        self.control: Probe | None = None
        self._prober = track.prober
        self._warn = track.prober.workspace.warn

    def find(self) -> Answer:
        while True:
            answer = self._search()
            located = answer.status.located
            if not self.flaky and located and self._was_only_slow(answer):
                continue
            if not self.flaky and self._proves_flaky(answer):
                continue
            if not located:
                return answer
            bad = answer.candidates[-1]
            if not self._control_fails(bad):
                return answer
            newest = self.newest_bad()
            if bad == newest or self._control_fails(newest):
                return Answer(Status.CONTROL_FAILED)
            self.track.discounted.add(bad)
            self._warn(
                f"On {self.track.candidates[bad].version} the control fails the same way, "
                "so that failure is not this bug and counts as untestable."
            )

    def newest_bad(self) -> int:
        return where(self._seen, Verdict.BAD)[-1]

    def settle(self, probe: Probe) -> Probe:
        """Where the bug is flaky, a pass counts once a failure would very likely have shown."""
        for _ in range(self.runs_for_a_pass() - 1):
            if probe.outcome is not Outcome.PASS:
                break
            probe = self._prober.again(probe)
        return probe

    def runs_for_a_pass(self) -> int:
        if not self.flaky:
            return 1
        runs = self.track.all_runs(self.span.count)
        first = min(position for position, verdict in runs if verdict is Verdict.BAD)
        after = [v for position, v in runs if position >= first and v is not Verdict.UNTESTABLE]
        # On the low side: the rate is known only roughly, and these checks come several in a row.
        rate = after.count(Verdict.BAD) / (len(after) + 3)
        needed = math.log((1 - self.goal.confidence) / 4) / math.log(1 - rate)
        return min(math.ceil(needed), _MOST_SETTLING_RUNS)

    def _search(self) -> Answer:
        while isinstance(step := self._next_step(), Try):
            if not self.flaky and len(step.positions) == 1:
                self.track.foresee(following(self.span, self._seen, step.positions[0]))
            self.track.take(step, Role.SEARCH)
        return step

    @property
    def _seen(self) -> Seen:
        return self.track.seen(0, self.span.count)

    @property
    def _width(self) -> int:
        """How many probes a round. Only one at a time can teach the signature."""
        prober = self._prober
        slots = 1 if prober.learning else prober.workspace.machines.slots(prober.repro.ranks)
        return slots if prober.workspace.settings.jobs else min(slots, _USUAL_WIDTH)

    def _next_step(self) -> Try | Answer:
        if self.flaky:
            return next_flaky_step(self.span, self.track.all_runs(self.span.count), self.goal)
        return next_step(self.span, self._seen, self._width)

    def _proves_flaky(self, answer: Answer) -> bool:
        """Run again the probes that the answer rests on."""
        track = self.track
        track.prober.workspace.listener.planned(None)
        if answer.status is Status.NOT_REPRODUCED:
            goods = where(self._seen, Verdict.GOOD)
            self._run(self._repeats(goods[-1], *_RETRY_PASSING_BAD_END))
        elif answer.status.located:
            good, bad = answer.candidates[0] - 1, answer.candidates[-1]
            sides = (track.prober, track.telling(good), track.telling(bad))
            prepare_swap(*sides)
            waiting = self._repeats(good, *_REPEAT_LAST_GOOD)
            of_bad = self._repeats(bad, *_REPEAT_FIRST_BAD)
            if self._width == 1 and len(of_bad) == 1:
                # The swap test runs the first bad release again, so a failure there is its repeat.
                self._run(waiting)
                waiting = []
                of_bad = [] if track.wavering() is None and fails_alone(*sides) else of_bad
            self._run(waiting + of_bad)
        if (position := track.wavering()) is not None:
            self.flaky = True
            probe = track.telling(position)
            self._warn(
                f"{probe.package} {probe.version} both passed and failed in one environment, "
                "so the repro is flaky: switching to the Bayesian search (--flaky)."
            )
        return self.flaky

    def _repeats(self, position: int, seconds: float, fewest: int, most: int) -> list[int]:
        """The position, once for each run that it still needs."""
        runs = self.track.runs[position]
        wanted = min(max(int(seconds / max(runs[0].seconds, 0.001)), fewest), most)
        return [position] * (wanted + 1 - len(runs))

    def _run(self, positions: list[int]) -> None:
        """Until one environment has given both outcomes."""
        for start in range(0, len(positions), width := self._width):
            if self.track.wavering() is None:
                self._prober.workspace.map(self.track.run, positions[start : start + width])

    def _was_only_slow(self, answer: Answer) -> bool:
        """Where the bug is a hang, give a doubtful one more time. If it ends, search again."""
        track, prober = self.track, self._prober
        position = answer.candidates[-1]
        good, bad = track.telling(answer.candidates[0] - 1), track.telling(position)
        if not (good.evidence and bad.timed_out):
            return False
        # The bad end's hang is the user's word, or had more time before it was learned.
        roomy = good.evidence.longest * MORE_TIME < prober.repro.timeout
        if roomy and position == self.newest_bad():
            return False
        timeout = prober.repro.timeout
        retried = prober.with_more_time(bad)
        if prober.repro.timeout == timeout:
            track.runs[position].append(retried)
            return False
        for other in list(track.runs):
            if any(run.timed_out for run in track.runs[other]):
                del track.runs[other]
        track.runs[position] = [retried]
        return True

    def _control_fails(self, position: int) -> bool:
        if not self._prober.repro.control:
            return False
        self.control = self.settle(self._prober.control(self.track.telling(position)))
        if not self.control.outcome.testable:
            self._warn(
                f"The control could not be tested on {self.control.version}: {self.control.error}"
            )
        return self.control.outcome is Outcome.FAIL
