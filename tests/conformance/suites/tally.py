"""Run a suite's checks, and print a line for each: `ok`, `gap`, `WRONG` or `unfit`, and its name.

The suites are plain CUDA programs. A real GPU rounds otherwise, so there some values differ.
"""

import contextlib
import os
import sys
import traceback

__import__("torch")  # which starts the virtual GPUs
_gaps = getattr(sys.modules.get("_firstbad.virtual.gaps"), "met", [])


class Unfit(Exception):
    """The check says nothing about GPUs, since it fails on the CPU too. It is counted apart."""


@contextlib.contextmanager
def check(name):
    known, outcome, reason = len(_gaps), "ok", ""
    try:
        yield
    except Unfit as error:
        outcome, reason = "unfit", str(error)
    except Exception as error:
        outcome, reason = "WRONG", f"{type(error).__name__}: {error}"
        if os.environ.get("TRACEBACKS"):
            traceback.print_exc()
    if _gaps[known:] and outcome != "unfit":
        outcome, reason = "gap", _gaps[known]
    if outcome != "ok" or os.environ.get("RANK", "0") == "0":
        print(f"{outcome} {name}: {' '.join(reason.split())[:300]}".rstrip(": "), flush=True)


@contextlib.contextmanager
def on_the_cpu():
    """Run the reference that a check compares with."""
    try:
        yield
    except Exception as error:
        raise Unfit(f"{type(error).__name__}: {error}") from error


def is_gap(error):
    return "needs a real GPU" in str(error)


def chosen(name):
    """Whether the arguments ask for this check. Without any, all run."""
    return name in sys.argv[1:] or not sys.argv[1:]


def finish():
    """Show that the suite got to its end, which a crash or a hang would not."""
    print("finished", flush=True)
