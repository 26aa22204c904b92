"""One rank's side of a group that asked for NCCL: it enters calls, and hands rows to its peers."""

from __future__ import annotations

import collections
import itertools
import os
from typing import Any, Callable, Mapping, Sequence

import torch
import torch.distributed as dist

from ...calls import contents, note, tensors_in
from ...records import totals
from .. import devices, gaps
from . import journal, mismatch, rules, transport
from .transport import size_of
from .work import Work, await_writers

_BUFFERED = 1 << 16
"""Bytes that a send may have and still end before its receive begins, once the two have met."""
_made = itertools.count()
_send, _receive = dist.ProcessGroup.send, dist.ProcessGroup.recv

Fold = Callable[[Sequence[Any]], Any]


class Communicator:
    def __init__(self, group: Any, takes_host: bool, timeout: float, bound: int | None) -> None:
        self.rank, self.size, self.timeout = group.rank(), group.size(), timeout
        self.takes_host = takes_host
        """Whether the group asked for gloo too, which then serves tensors on the host."""
        self.bound = bound
        """The GPU of its `device_id`."""
        self.batch: list[Work] | None = None
        """The calls that were started since `_start_coalescing`."""
        self.splits = 0
        self._gpu: int | None = None
        self._to_self: collections.deque[Any] = collections.deque()
        everyone = _introduced(group)
        self._members = [(rank, pid) for rank, pid, _ in everyone]
        self._channel = "{1}-{2}".format(*everyone[0])

    def to_all(self, row: Any) -> dict[int, Any]:
        return dict.fromkeys(range(self.size), row)

    def collective(
        self,
        name: str,
        counted: Sequence[Any],
        results: Sequence[Any],
        sent: Mapping[int, Any],
        expected: Mapping[int, int],
        fold: Fold | None = None,
        pairwise: bool = False,
    ) -> Work:
        """Start a collective whose `counted` tensors must be equally large on every rank.

        `sent` has a row for some ranks, and `expected` the bytes that come from some. Those rows
        fill the `results`, one after the other or made one by `fold`. If `pairwise`, each two
        ranks must also agree on what passes between them.
        """
        to_others = (len(row) for peer, row in sent.items() if peer != self.rank)
        totals["collective-bytes"] += size_of(*counted) if counted else sum(to_others)
        kind = name.rpartition("'s ")[2]  # DDP's own meet those that Python starts
        about = {"name": name, "what": contents(counted), "agreed": [kind, size_of(*counted)]}
        calls = self._enter(self._channel, self._members, sent, about)
        for peer in range(self.size) if pairwise else ():
            if peer != self.rank:
                calls += self._pair("all", True, peer, len(sent[peer]), {})
                calls += self._pair("all", False, peer, expected[peer], {})
        # A program may give a tensor other data meanwhile, and NCCL writes to where it was.
        targets, own = [tensor.data for tensor in results], sent.get(self.rank)

        def finish() -> None:
            rows = self._collect(calls, expected, own)
            if fold and rows:
                rows = [fold(rows)]
            if rows:
                transport.unpack(rows[0] if len(rows) == 1 else torch.cat(rows), *targets)

        work = Work(results, calls, finish, self.timeout)
        work.stream = self
        return work

    def transfer(self, sends: bool, tensor: Any, peer: int) -> Work:
        """Start one side of a transfer between two ranks. NCCL knows no tags."""
        size, target = size_of(tensor), None if sends else tensor.data
        if peer == self.rank:
            return self._with_self(sends, tensor)
        totals["collective-bytes"] += size if sends else 0
        sent = {peer: transport.packed(tensor)} if sends else {}
        calls = self._pair("one", sends, peer, size, sent)

        def finish() -> None:
            for row in self._collect(calls, {} if sends else {peer: size}, None):
                transport.unpack(row, target)

        work = Work([tensor], calls, finish, self.timeout)
        work.is_buffered = sends and size <= _BUFFERED and all(call["number"] for call in calls)
        return work

    def serve(self, method: Any, args: Any, kwargs: Any, placed: bool = True) -> Work:
        """Check a call's tensors as torch does, and start it. `placed` if their labels are sure."""
        tensors = tensors_in(args)
        # A list that `all_gather` fills gets copies, which may go anywhere.
        are_copied = method.__name__ == "all_gather" and not rules.IS_REWRITTEN
        on_gpu = tensors_in(args[1:]) if are_copied else tensors
        gpu = rules.place(on_gpu if placed else [], self.bound)
        devices.initialize()
        self._gpu = None if gpu is None else devices.visible()[gpu]
        await_writers(self, tensors)
        with transport.own_work():
            rules.movable(tensors)
            work: Work = method(self, *args, **kwargs)
        if self.batch is not None:
            self.batch.append(work)
            work.is_batched = True
        elif work.stream:
            work.linger()
        return work

    def _with_self(self, sends: bool, tensor: Any) -> Work:
        def finish() -> None:
            if not self._to_self:
                gaps.refuse("A rank's receive from itself without a send")
            transport.unpack(self._to_self.popleft(), tensor)

        if sends:
            self._to_self.append(transport.packed(tensor))
        return Work([tensor], finish=None if sends else finish)

    def _pair(self, lane: str, sends: bool, peer: int, size: int, sent: Any) -> list[Any]:
        source, target = (self.rank, peer) if sends else (peer, self.rank)
        name = f"{'send to' if sends else 'recv from'} {self._members[peer][0]}"
        pair = [self._members[source], self._members[target]]
        about = {"name": name, "what": f"{size} bytes", "agreed": size}
        return self._enter(f"{self._channel}:{lane}:{source}>{target}", pair, sent, about)

    def _enter(self, channel: str, members: Any, sent: Mapping[int, Any], about: Any) -> list[Any]:
        """Note a call in the journal. `members` has each rank that takes part, and its process."""
        if mismatch.happened():
            return []
        rows = transport.post({self._members[p][1]: sent[p] for p in sent if p != self.rank})
        rank = self._members[self.rank][0]
        return [note(channel, rank, members=members, gpu=self._gpu, rows=rows, **about)]

    def _collect(self, calls: Sequence[Any], expected: Mapping[int, int], own: Any) -> list[Any]:
        theirs = [journal.take(call) for call in calls]
        if mismatch.happened():
            fits = {size: own is not None and len(own) == size for size in expected.values()}
            return [own if fits[n] else transport.buffer(n).zero_() for n in expected.values()]
        _refuse_shared_gpu(calls[0], theirs[0].values())
        posted = {pid: call["rows"] for pid, call in theirs[0].items()}
        return [
            own if peer == self.rank else transport.fetch(posted[self._members[peer][1]], size)
            for peer, size in expected.items()
        ]


def _introduced(group: Any) -> list[list[int]]:
    """Learn each member's global rank, process and count of groups, through gloo."""
    own = [dist.get_rank() if dist.is_initialized() else group.rank(), os.getpid(), next(_made)]
    with transport.own_work():
        cards = torch.tensor([own] * group.size(), device="cpu").unbind()
        peers = [peer for peer in range(group.size()) if peer != group.rank()]
        # Unlike gloo's collectives, these run in no thread of its own.
        works = [_receive(group, [cards[peer]], peer, 0) for peer in peers]
        for work in [_send(group, [cards[group.rank()]], peer, 0) for peer in peers] + works:
            work.wait()
        return [card.tolist() for card in cards]


def _refuse_shared_gpu(call: Any, theirs: Any) -> None:
    for other in theirs:
        if call["gpu"] is not None and other["gpu"] == call["gpu"]:
            raise rules.BackendError(
                "NCCL error: invalid usage. Duplicate GPU detected : "
                f"rank {call['rank']} and rank {other['rank']} "
                f"both on CUDA device {call['gpu']}"
            )
