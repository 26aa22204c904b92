"""Calls that are under way. As under NCCL, a rank goes on until it waits for one."""

from __future__ import annotations

import atexit
import datetime
import os
from typing import Any, Callable, Sequence

import torch
import torch.distributed as dist

from .. import gaps
from ..labels import storage_of
from . import hosts, journal, transport

_PATIENCE = 1.0
"""Seconds for which a collective looks out for its peers before it returns. Real ones are over in
an instant, and so a program gets away with never waiting for one."""
_SLOTS = 8
"""The sends that NCCL's buffers hold."""

_pending: list[Work] = []
_impatient: set[int] = set()
"""The stacks from which patience was in vain: there a peer may be waiting for this rank."""
os.register_at_fork(after_in_child=_pending.clear)


class Work(dist.Work):  # type: ignore[misc]
    """`finish` fills the results once the peers have come to all of `calls`."""

    def __init__(
        self,
        results: Sequence[Any] = (),
        calls: Sequence[journal.Call] = (),
        finish: Callable[[], None] | None = None,
        seconds: float = 0.0,
        parts: Sequence[Work] = (),
    ) -> None:
        super().__init__()
        self._results, self._calls, self._finish = list(results), calls, finish
        self._seconds, self._parts = seconds, parts
        self.is_batched = self.is_buffered = False
        """Nobody waits for a call of a batch that is still open, nor for a send that fits."""
        self.stream: object = None
        """The communicator whose later collectives see what this one wrote."""
        self._is_owed = False
        if finish:
            _pending.append(self)

    def linger(self) -> None:
        stack = self._calls[0]["stack"] if self._calls else -1
        if not journal.linger(self.is_completed, 0 if stack in _impatient else _PATIENCE):
            _impatient.add(stack)

    def is_completed(self) -> bool:
        catch_up()
        return not self._finish and all(part.is_completed() for part in self._parts)

    def wait(self, timeout: Any = None) -> bool:
        if not self.is_batched:
            self.complete(yields=True)
        return True

    def complete(self, yields: bool = False) -> None:
        """Wait for the peers. If it `yields` to one's host, the results are owed until used."""
        for part in self._parts:
            part.complete(yields)
        yields = yields and bool(self._results)  # a barrier does hold up the host
        is_taken_in = self.is_buffered and len(_pending) <= _SLOTS
        for call in self._calls if self._finish and not is_taken_in else ():
            if not journal.await_peers(call, self._seconds, self.is_completed, yields):
                self._is_owed = True
                hosts.guard(_await_owed)
                atexit.unregister(_await_all_owed)
                atexit.register(_await_all_owed)
                return
        catch_up()

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_success(self) -> bool:
        return True

    def exception(self) -> None:
        return None

    def result(self) -> list[Any]:
        return self._results

    def get_future(self) -> Any:
        """NCCL's future is complete at once, and its callbacks run in the caller's thread."""
        self.complete()
        return _completed(self._results)

    def get_future_result(self) -> Any:
        self.complete()
        return _completed(0)

    def _get_duration(self) -> float:
        gaps.refuse("The duration of a collective")

    @property
    def timeout(self) -> datetime.timedelta:
        return datetime.timedelta(seconds=self._seconds)

    def native(self) -> Any:
        """Return a handle that C++ can keep. `fork` types its future, and starts no thread."""
        self.complete()
        future = torch._C.fork(self.result) if self._results else _completed([])
        return torch._C._distributed_c10d._create_work_from_future(future)

    def boxed(self) -> Any:
        return self.native().boxed()


def catch_up() -> None:
    """Finish the calls that all peers have come to, in the order in which they began."""
    with journal.lock:
        stalled: set[str] = set()
        for work in _pending[:]:
            channels = {call["channel"] for call in work._calls}
            if channels & stalled or not all(map(journal.all_came, work._calls)):
                stalled |= channels
            elif finish := work._finish:
                _pending.remove(work)
                try:
                    with transport.own_work():
                        finish()
                finally:
                    work._finish = None


def await_all() -> None:
    for work in _pending[:]:
        work.complete()


def await_writers(stream: object, tensors: Sequence[Any]) -> None:
    """Wait for the earlier collectives of a communicator that are yet to write these tensors."""
    for work in [work for work in _pending if work.stream is stream or work._is_owed]:
        if not _storages(work.result()).isdisjoint(_storages(tensors)):
            work.complete()


def _await_all_owed() -> None:
    for work in [work for work in _pending if work._is_owed]:
        work.complete()


def _await_owed(tensors: Sequence[Any], is_read: bool) -> None:
    for work in [work for work in _pending if work._is_owed]:
        if not _storages(work.result()).isdisjoint(_storages(tensors)):
            if not is_read and any(map(journal.is_held_up, work._calls)):
                gaps.doubt("A GPU's work that is queued behind a collective, as its host goes on")
            work.complete()


def _storages(tensors: Sequence[Any]) -> set[int]:
    return {storage._cdata for storage in map(storage_of, tensors) if storage is not None}


def _completed(value: Any) -> Any:
    future = torch.futures.Future()
    future.set_result(value)
    return future
