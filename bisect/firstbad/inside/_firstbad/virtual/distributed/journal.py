"""Each rank's collectives, in a file that its peers read: none ends until all have entered it.

So ranks that disagree are found here, where NCCL would hang or mix up their data.
"""

from __future__ import annotations

import json
import os
import threading
import time
from typing import Any, Callable, Dict, NoReturn

from ... import records
from . import hosts, mismatch

Call = Dict[str, Any]

_DEADLOCK_SECONDS = 3.0
"""How long ranks wait for each other before that counts: another thread may yet release them."""

lock = threading.RLock()


class _Reader:
    """Follows the journal of one process."""

    def __init__(self, pid: int) -> None:
        self.pid, self._file, self._rest = pid, -1, b""
        self.calls: dict[tuple[str, int], Call] = {}
        """Those that this process takes part in, until it has finished them."""
        self.counts: dict[str, int] = {}
        self.stacks: dict[int, Any] = {}

    def catch_up(self) -> _Reader:
        if self._file < 0:
            try:
                path = records.path("calls", self.pid)
                self._file = os.open(path, os.O_RDONLY, dir_fd=records.UNWATCHED)
            except FileNotFoundError:
                return self
        while more := os.read(self._file, 1 << 16):
            *lines, self._rest = (self._rest + more).split(b"\n")  # the last is being written
            for line in lines:
                self._take(json.loads(line))
        return self

    def _take(self, call: Call) -> None:
        call["frames"] = self.stacks.setdefault(call["stack"], call.get("frames"))
        self.counts[call["channel"]] = call["number"] + 1
        if os.getpid() in _peers_of(call, self.pid):
            self.calls[_key(call)] = call


_readers: dict[int, _Reader] = {}
os.register_at_fork(after_in_child=_readers.clear)


def all_came(call: Call) -> bool:
    return mismatch.happened() or not _missing(call)


def linger(is_done: Callable[[], bool], seconds: float) -> bool:
    """Give peers a moment to come, and return whether they did."""
    end, pause = time.monotonic() + seconds, 0.0001
    while not is_done():
        if time.monotonic() > end:
            return False
        time.sleep(pause := min(pause * 1.3, 0.02))
    return True


def await_peers(call: Call, timeout: float, meanwhile: Callable[[], bool], yields: bool) -> bool:
    """Wait until every peer has entered the call, or `meanwhile` says that it is over.

    If it `yields`, return False instead of waiting for a peer whose host waits for this one's.
    """
    began, is_told = time.monotonic(), False
    while not linger(lambda: meanwhile() or all_came(call), 0.1):
        if yields and is_held_up(call):
            records.append(records.path("waits"), b"null\n")
            return False
        if not is_told:
            records.append(records.path("waits"), f"{json.dumps(_in_full(call))}\n".encode())
        is_told, waited = True, time.monotonic() - began
        for rank, pid in _missing(call):
            if not mismatch.is_alive(pid) and (rank, pid) in _missing(call):
                mismatch.stop(_in_full(call), None, ended=(rank, pid))
            if waited > _DEADLOCK_SECONDS and _waits_for_us(pid, set()):
                mismatch.stop(_in_full(call), _waits_in(pid))
        if waited > timeout:
            _time_out(call, timeout)
    return True


def is_held_up(call: Call) -> bool:
    """Whether a peer that is missing waits for this rank in gloo."""
    return hosts.any_is_ahead(pid for _, pid in _missing(call)) and bool(_missing(call))


def take(call: Call) -> dict[int, Call]:
    """Return the peers' sides of a call that all came to, by process. None after a mismatch."""
    if mismatch.happened():
        return {}
    theirs = {pid: _readers[pid].calls.pop(_key(call)) for pid in _peers_of(call, os.getpid())}
    if all(other["agreed"] == call["agreed"] for other in theirs.values()):
        return theirs
    # Every rank names the same two, however many disagree.
    first, *others = sorted([_in_full(call), *theirs.values()], key=lambda one: one["rank"])
    odd = next(other for other in others if other["agreed"] != first["agreed"])
    mismatch.carry_on(_in_full(call), [first, odd])
    return {}


def _key(call: Call) -> tuple[str, int]:
    return call["channel"], call["number"]


def _peers_of(call: Call, pid: int) -> list[int]:
    return [other for _, other in call["members"] if other != pid]


def _read(pid: int) -> _Reader:
    with lock:
        if pid not in _readers:
            _readers[pid] = _Reader(pid)
        return _readers[pid].catch_up()


def _in_full(call: Call) -> Call:
    return {**call, "frames": _read(os.getpid()).stacks[call["stack"]]}


def _missing(call: Call) -> list[tuple[int, int]]:
    others = ((rank, pid) for rank, pid in call["members"] if rank != call["rank"])
    return [one for one in others if _read(one[1]).counts.get(call["channel"], 0) <= call["number"]]


def _waits_in(pid: int) -> Call | None:
    """Return the last call that held a process up. It still does if some peer is missing."""
    try:
        with open(records.path("waits", pid), "rb") as file:
            lines = file.read().split(b"\n")[:-1]
    except FileNotFoundError:
        return None
    return json.loads(lines[-1]) if lines else None


def _waits_for_us(pid: int, seen: set[int]) -> bool:
    """Whether a process is held in a collective until this one, or one that waits for it, comes."""
    call = None if pid in seen else _waits_in(pid)
    behind = [other for _, other in _missing(call)] if call else []
    return any(one == os.getpid() or _waits_for_us(one, seen | {pid}) for one in behind)


def _time_out(call: Call, timeout: float) -> NoReturn:
    said = f"Watchdog caught collective operation timeout: {call['name']} ran for {timeout:g} s"
    os.write(2, f"[Rank {call['rank']}] {said}\n".encode())
    os.abort()
