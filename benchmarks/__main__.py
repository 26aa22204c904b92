"""`nox -s benchmark [-- NAME... --pairs N]`. Run it on a machine that is doing nothing else."""

from __future__ import annotations

import argparse
import functools
import os
import platform
from collections.abc import Callable

import psutil

from benchmarks import bisections, phases, slots, tables


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s benchmark --")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--pairs", type=int, default=3, help="of each comparison; default: 3")
    given = parser.parse_args()
    known: dict[str, Callable[[], None]] = {
        name: functools.partial(bisections.compare, case, given.pairs)
        for name, case in bisections.CASES.items()
    }
    known["phases"] = phases.phases
    known |= {"help": tables.start_up, "store": tables.large_store, "ray": slots.on_ray}
    if unknown := set(given.names) - known.keys():
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}")
    for name in given.names or known:
        known[name]()


main()
