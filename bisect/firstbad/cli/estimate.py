"""Say how far a command with steps has got, and about how long the rest will take."""

import time
from itertools import pairwise
from statistics import median

from firstbad.model.basics.text import counted
from firstbad.model.listener import Step


class Estimate:
    def __init__(self) -> None:
        self.step: Step | None = None
        self._starts: list[float] = []
        self._before = 0
        """How many probes the earlier steps took."""

    def begin_step(self, step: Step) -> None:
        self.step, self._before = step, len(self._starts)

    def begin_probe(self) -> None:
        self._starts.append(time.monotonic())

    def words(self, planned: int | None) -> str:
        """`planned` is what the search under way has left, if that is known."""
        assert self.step
        step, done = self.step, max(self._before, len(self._starts) - 1)  # the latest still runs
        left = max(step.probes - (done - self._before), planned or 1) + step.later
        said = f"Step {step.number} of {step.of}, {step.words}: "
        said += f"{counted(done, 'probe')} done, about {left} left"
        # The median, since a download may come between two.
        gaps = [later - sooner for sooner, later in pairwise(self._starts)]
        return f"{said} ({_rounded(left * median(gaps))})" if gaps else said


def _rounded(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds / 5), 1) * 5} s"
    return f"{seconds / 60:.0f} min"
