"""`why` and `diff` tell of their step, the probes done and what is left."""

import re

import pytest

from firstbad.cli import estimate
from firstbad.model.listener import steps

LINE = re.compile(r"Step (\d) of \d, [\w ]+: (\d+) probes? done, about (\d+) left")


def test_a_download_does_not_spoil_the_estimate(monkeypatch):
    clock = iter([0, 600, 610, 620])
    monkeypatch.setattr(estimate.time, "monotonic", lambda: next(clock))
    first, second = steps(("looking", 2), ("proving", 12))
    told = estimate.Estimate()
    told.begin_step(first)
    assert told.words(None) == "Step 1 of 2, looking: 0 probes done, about 14 left"
    for _ in range(4):
        told.begin_probe()
    assert told.words(None) == "Step 1 of 2, looking: 3 probes done, about 13 left (2 min)"
    told.begin_step(second)
    assert told.words(20) == "Step 2 of 2, proving: 4 probes done, about 20 left (3 min)"


@pytest.mark.slow
@pytest.mark.parametrize(("command", "count"), [("why", 5), ("diff", 3)])
def test_each_step_is_told(lab, cli, command, count):
    lab.history("..BB")
    _, _, errors = cli(command, lab.script(good="1.0.0", bad="1.0.2"), *lab.flags)
    numbers, done, _ = zip(*([*map(int, one)] for one in LINE.findall(errors)), strict=True)
    assert (numbers[0], numbers[-1]) == (1, count)
    assert done[0] == 0 < done[-1] and [*done] == sorted(done)
