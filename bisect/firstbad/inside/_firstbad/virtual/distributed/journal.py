"""Each rank's collectives, in a file that its peers read: none starts until all have entered it.

So ranks that disagree are stopped here, where NCCL would hang and gloo would abort.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from typing import Any, Dict, NoReturn

from ... import records

Call = Dict[str, Any]

_DEADLOCK_SECONDS = 3.0
"""How long ranks wait for each other before that counts: another thread may yet release them."""

_lock = threading.RLock()


class _Reader:
    """Follows the journal of one process."""

    def __init__(self, pid: int) -> None:
        self.pid, self._offset = pid, 0
        self.calls: dict[tuple[str, int], Call] = {}
        self.counts: dict[str, int] = {}
        self.stacks: dict[int, Any] = {}
        self.waits_in: Call | None = None

    def catch_up(self) -> _Reader:
        try:
            with _lock, open(records.path("calls", self.pid), "rb") as file:
                file.seek(self._offset)
                for line in file.read().split(b"\n")[:-1]:  # the last is still being written
                    self._offset += len(line) + 1
                    self._take(json.loads(line))
        except FileNotFoundError:
            pass
        return self

    def _take(self, call: Call) -> None:
        if "frames" in call:
            self.stacks[call["stack"]] = call["frames"]
        call["frames"] = self.stacks[call["stack"]]
        self.calls[call["channel"], call["number"]] = self.waits_in = call
        self.calls.pop((call["channel"], call["number"] - 1000), None)
        self.counts[call["channel"]] = call["number"] + 1


_readers: dict[int, _Reader] = {}


def await_peers(call: Call, timeout: float) -> list[Call]:
    """Wait until every peer has entered the same call, and return theirs."""
    began, key = time.monotonic(), (call["channel"], call["number"])
    theirs = []
    for rank, pid in (member for member in call["members"] if member[0] != call["rank"]):
        pause = 0.0001
        while True:
            alive = _is_alive(pid)
            if key in _read(pid).calls:
                break
            waited = time.monotonic() - began
            if not alive:
                _stop(call, None, ended=(rank, pid))
            if waited > _DEADLOCK_SECONDS and _waits_for_us(pid, set()):
                _stop(call, _read(pid).waits_in)
            if waited > timeout:
                _time_out(call, timeout)
            time.sleep(pause := min(pause * 1.3, 0.02))
        theirs.append(_read(pid).calls[key])
        if theirs[-1]["agreed"] != call["agreed"]:
            _stop(call, theirs[-1])
    return theirs


def _read(pid: int) -> _Reader:
    return _readers.setdefault(pid, _Reader(pid)).catch_up()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def _waits_for_us(pid: int, seen: set[int]) -> bool:
    """Whether a process is held in a collective until this one, or one that waits for it, comes."""
    call = _read(pid).waits_in
    if not call or pid in seen:
        return False
    behind = [
        p for _, p in call["members"] if _read(p).counts.get(call["channel"], 0) <= call["number"]
    ]
    return any(p == os.getpid() or _waits_for_us(p, seen | {pid}) for p in behind)


def _stop(call: Call, other: Call | None, ended: tuple[int, int] | None = None) -> NoReturn:
    """End this rank. No exception is raised, as none would be on a GPU, and none can be caught."""
    own = {**call, "frames": _read(os.getpid()).stacks[call["stack"]]}
    records.write("mismatch", own=own, other=other, ended=ended)
    sys.stdout.flush()
    if "FIRSTBAD_SUPERVISOR" not in os.environ:  # in a bundle, nobody reads the records
        for one in filter(None, [own, other]):
            places = (f'  File "{f[0]}", line {f[1]}, in {f[2]}' for f in one["frames"])
            print(f"Rank {one['rank']}:", *places, sep="\n", file=sys.stderr)
        said = [f"rank {c['rank']} called {c['name']} {c['what']}" for c in (own, other) if c]
        said += [f"rank {ended[0]} had ended without it"] if ended else []
        print(f"Collective mismatch: {', but '.join(said)}", file=sys.stderr, flush=True)
    os._exit(1)


def _time_out(call: Call, timeout: float) -> NoReturn:
    said = f"Watchdog caught collective operation timeout: {call['name']} ran for {timeout:g} s"
    os.write(2, f"[Rank {call['rank']}] {said}\n".encode())
    os.abort()
