"""A sweep on idle cores, against one probe at a time. Its environments are built already."""

from __future__ import annotations

import json
from statistics import median

from benchmarks.measure import firstbad, row, scratch, times_as_fast

_SWEEP = ("sweep", "dataloader_pickle", "--versions", ">=0.27,<1", "--device", "cpu", "--json")


def idle_cores(pairs: int) -> None:
    alone: list[float] = []
    together: list[float] = []
    with scratch() as folder:
        first = json.loads(firstbad(folder, *_SWEEP).output.read_text())
        for pair in range(pairs):
            for times, flags in [(alone, ["--jobs=1"]), (together, [])][:: -1 if pair % 2 else 1]:
                timed = firstbad(folder, *_SWEEP, "--rerun", *flags)
                times.append(timed.seconds)
                if json.loads(timed.output.read_text())["affected"] != first["affected"]:
                    raise RuntimeError("two sweeps disagree")
    row(
        f"A sweep of {len(first['probes'])} probes",
        f"--jobs 1 {median(alone):.1f} s",
        f"idle cores {median(together):.1f} s",
        times_as_fast(alone, together),
    )
