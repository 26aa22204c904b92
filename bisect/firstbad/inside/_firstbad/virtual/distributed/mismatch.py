"""What becomes of a rank once it is known to disagree with its peers. It always exits with 1.

Ranks that wait for each other, or for one that has ended, would hang under NCCL, and stop here.
Ranks that met in different collectives may carry on under NCCL, into an error that hides its
cause. They do so here for some seconds, each on its own, so that no race decides that error.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
from typing import Any, NoReturn, Sequence

from ... import builtin, records
from ...capture import cases, errors, exits
from ...hooks import wrap

_SECONDS = 5.0
"""Of the processor's time, so that a rank gets as far on a busy machine."""
_IDLE_WEIGHT = 0.25
"""What a second counts in which it had no processor."""

_happened: list[bool] = []


def happened() -> bool:
    """Whether this process carries on alone. Its own data then stands in for its peers'."""
    return bool(_happened)


def stop(own: Any, other: Any, ended: tuple[int, int] | None = None) -> NoReturn:
    """End this rank. No exception is raised, as none would be on a GPU, and none can be caught."""
    _tell(own, [own, other] if other else [own], ended)
    _exit(os._exit)


def carry_on(own: Any, calls: Sequence[Any]) -> None:
    _tell(own, calls, None)
    _happened.append(True)
    end = functools.partial(_end, os._exit, os.getpid(), [pid for _, pid in own["members"]])
    threading.Thread(target=_limit, args=[os._exit], daemon=True).start()
    atexit.register(end, 0)
    builtin.replace(os, "_exit", end)
    # A test takes its process with it, or it would pass, and the next run without their peers.
    wrap(cases, "ended", _end_with_test)
    wrap(cases, "raised", _end_with_error)


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def _tell(own: Any, calls: Sequence[Any], ended: tuple[int, int] | None) -> None:
    calls = [{**call, "rows": None} for call in calls]
    pids = [pid for _, pid in own["members"]]
    records.write("mismatch", rank=own["rank"], pids=pids, calls=calls, ended=ended)
    if "FIRSTBAD_SUPERVISOR" not in os.environ:  # in a bundle, nobody reads the records
        for call in calls:
            places = (f'  File "{f[0]}", line {f[1]}, in {f[2]}' for f in call["frames"])
            print(f"Rank {call['rank']}:", *places, sep="\n", file=sys.stderr)
        said = [f"rank {call['rank']} called {call['name']} {call['what']}" for call in calls]
        said += [f"rank {ended[0]} had ended without it"] if ended else []
        print(f"Collective mismatch: {', but '.join(said)}", file=sys.stderr, flush=True)


def _end_with_test(real: Any, test: str, ending: str, is_group: bool = False) -> None:
    if ending != "exception":  # else its error comes next
        os._exit(1)


def _end_with_error(real: Any, test: str | None, error: Any, *rest: Any) -> None:
    records.write("exception", recovered=False, **errors.describe(error))
    os._exit(1)


def _limit(real: Any) -> None:
    used = 0.0
    while used < _SECONDS:
        worked, began = time.process_time(), time.monotonic()
        time.sleep(0.05)
        used += max(time.process_time() - worked, (time.monotonic() - began) * _IDLE_WEIGHT)
    _exit(real)


def _end(real: Any, rank: int, peers: Sequence[int], status: int) -> None:
    """Let the peers get as far as they do, since a launcher ends them all once one has failed."""
    if os.getpid() != rank:  # a child, such as a loader's worker
        real(status)
    if status:  # now, since its parent may end it as soon as a peer has gone
        exits.note_hard_exit(status, sys._getframe(1))
    records.raise_flag(f"{rank}.through")
    while any(is_alive(pid) and not records.flag_is_up(f"{pid}.through") for pid in peers):
        time.sleep(0.02)
    _exit(real)


def _exit(real: Any) -> NoReturn:
    records.raise_flag(f"{os.getpid()}.through")
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    raise SystemExit(real(1))
