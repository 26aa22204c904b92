"""`nox -s benchmark [-- NAME... --pairs N]`. Run it on a machine that is doing nothing else."""

from __future__ import annotations

import argparse
import functools
import os
import platform
import subprocess
from collections.abc import Callable
from pathlib import Path

import psutil
from uv import find_uv_bin

from benchmarks import (
    bisections,
    commits,
    phases,
    questions,
    repeats,
    sandbox,
    slots,
    sweeps,
    tables,
    virtual,
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s benchmark --")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--pairs", type=int, default=3, help="of each comparison; default: 3")
    parser.add_argument(
        "--against", type=Path, metavar="FIRSTBAD", help="another one, for why, report and diff"
    )
    given = parser.parse_args()
    # The store comes first: a child's peak memory reads as no less than this process's own.
    known: dict[str, Callable[[], None]] = {"store": tables.large_store, "help": tables.start_up}
    for name, case in bisections.CASES.items():
        known[name] = functools.partial(bisections.compare, case, given.pairs)
    known["commit"] = functools.partial(commits.compare, given.pairs)
    for name in questions.QUESTIONS:
        known[name] = functools.partial(questions.ask, name, given.pairs, given.against)
    known["repeat"] = functools.partial(repeats.one_more_run, given.pairs)
    known["sweep"] = functools.partial(sweeps.idle_cores, given.pairs)
    known["virtual"] = functools.partial(virtual.overhead, given.pairs)
    known["sandbox"] = functools.partial(sandbox.overhead, given.pairs)
    known |= {"phases": phases.phases, "ray": slots.on_ray}
    if unknown := set(given.names) - known.keys():
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    # Otherwise firstbad would download into each new `--cache`, and only the loop be warm.
    downloads = subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True)
    os.environ["UV_CACHE_DIR"] = downloads.strip()
    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}")
    for name, benchmark in known.items():
        if name in given.names or not given.names:
            benchmark()


main()
