"""A sweep of probes that only wait, on one slot of a Ray cluster and on eight."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import firstbad, row, scratch

_RELEASES, _SECONDS = 64, 4


def on_ray() -> None:
    """Ray is started only where there is nothing but loopback."""
    tests = Path(__file__).resolve().parent.parent / "tests"
    command = ["unshare", "-rn", sys.executable, "-m", "benchmarks.slots"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tests)}, check=True)


def _sweep(nodes: int, gpus: int) -> float:
    from support.cluster import Cluster
    from support.index import Index
    from support.lab import Lab

    with contextlib.closing(Cluster()) as cluster, scratch() as folder:
        for node in range(nodes):
            cluster.add(f"node{node}", cores=gpus, gpus=gpus)
        with contextlib.closing(Index()) as index:
            lab = Lab(folder, folder / "cache", index)
            lab.history("." * _RELEASES)
            sweep = [
                "sweep",
                lab.script(f"import time\ntime.sleep({_SECONDS})"),
                "--versions",
                "all",
            ]
            sweep += ["--ray", cluster.address, "--device", "cuda", "--index-url", index.url]
            timed = firstbad(folder, *sweep, "--json", **cluster.variables)
        outcomes = [probe["outcome"] for probe in json.loads(timed.output.read_text())["probes"]]
    if outcomes != ["pass"] * _RELEASES:
        raise RuntimeError(f"not every probe passed: {outcomes}")
    return timed.seconds


if __name__ == "__main__":
    one, eight = _sweep(nodes=1, gpus=1), _sweep(nodes=2, gpus=4)
    row(
        f"{_RELEASES} probes that wait {_SECONDS} s",
        f"one slot {one:.0f} s",
        f"eight slots {eight:.0f} s",
        f"{one / eight:.1f} times as fast",
    )
