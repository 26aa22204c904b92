"""What NCCL asks of the ranks of a group before it moves any data."""

from __future__ import annotations

import itertools
import os
import weakref
from typing import Any, Sequence

import torch
import torch.distributed as dist

from ...calls import contents, note
from ...records import totals
from .. import devices
from ..labels import ANY, HOST, where_is
from . import journal, transport
from .transport import size_of

_made = itertools.count()


class Communicator:
    """One rank's side of a group that asked for NCCL, and has gloo underneath."""

    def __init__(self, group: Any, takes_host: bool, timeout: float) -> None:
        # Weakly, so that the group ends when torch lets go of it.
        self._group, self.rank, self.size = weakref.ref(group), group.rank(), group.size()
        self.takes_host = takes_host
        """Whether the group asked for gloo too, which then serves tensors on the host."""
        self.batch: Any = None
        """The transfers that were started since `_start_coalescing`."""
        self._timeout = timeout
        own = [dist.get_rank() if dist.is_initialized() else self.rank, os.getpid(), next(_made)]
        with transport.own_work():
            parts = transport.gathered(group, transport.packed(torch.tensor(own, device="cpu")))
            everyone = [part.view(torch.int64).tolist() for part in parts]
        self._members = [(rank, pid) for rank, pid, _ in everyone]
        self._channel = "{1}-{2}".format(*everyone[0])

    @property
    def group(self) -> Any:
        return self._group()

    def meet(self, name: str, tensors: Any, also: Any = (), placed: bool = True) -> None:
        """Enter a collective whose `tensors` must be equally large on every rank."""
        on_gpu = [*tensors, *also] if placed else []
        totals["collective-bytes"] += size_of(*tensors)
        about = {"name": name, "what": contents(tensors), "agreed": [name, size_of(*tensors)]}
        call = self._enter(self._channel, self._members, on_gpu, about)
        self._refuse_shared_gpu(call, journal.await_peers(call, self._timeout))

    def meet_to_exchange(self, tensors: Any, sent: Any, received: Any) -> None:
        self.meet("all_to_all", [], tensors)
        for peer in (peer for peer in range(self.size) if peer != self.rank):
            calls = [self.post(True, peer, tensors, sent[peer])]
            calls.append(self.post(False, peer, tensors, received[peer]))
            for call in calls:
                self.await_peer(call)

    def post(self, sends: bool, peer: int, tensors: Any, size: int) -> Any:
        """Enter one side of a transfer between two ranks."""
        totals["collective-bytes"] += size if sends else 0
        source, target = (self.rank, peer) if sends else (peer, self.rank)
        name = f"{'send to' if sends else 'recv from'} {self._members[peer][0]}"
        pair = [self._members[source], self._members[target]]
        about = {"name": name, "what": f"{size} bytes", "agreed": size}
        return self._enter(f"{self._channel}:{source}>{target}", pair, tensors, about)

    def await_peer(self, call: Any) -> None:
        journal.await_peers(call, self._timeout)

    def _enter(self, channel: str, members: Any, tensors: Any, about: Any) -> Any:
        """Note a call in the journal. `members` has each rank that takes part, and its process."""
        rank = self._members[self.rank][0]
        return note(channel, rank, members=members, gpu=self._gpu(tensors), **about)

    def _gpu(self, tensors: Sequence[Any]) -> int | None:
        places = {where_is(tensor) for tensor in tensors} - {ANY}
        if HOST in places:
            raise RuntimeError("No backend type associated with device type cpu")
        devices.initialize()
        return devices.visible()[max(places)] if places else None

    def _refuse_shared_gpu(self, call: Any, theirs: Sequence[Any]) -> None:
        for other in theirs:
            if call["gpu"] is not None and other["gpu"] == call["gpu"]:
                kind = getattr(dist, "DistBackendError", RuntimeError)
                raise kind(
                    "NCCL error: invalid usage. Duplicate GPU detected : "
                    f"rank {call['rank']} and rank {other['rank']} "
                    f"both on CUDA device {call['gpu']}"
                )


class Transfer:
    """A send or a receive that is under way. Only its `wait` blocks."""

    def __init__(self, nccl: Communicator, sends: bool, tensors: Any, peer: int) -> None:
        self._nccl, self._tensors, self._sends = nccl, tensors, sends
        self._call = nccl.post(sends, peer, tensors, size_of(*tensors))
        with transport.own_work():
            self._data = transport.packed(*tensors)
            start = transport.send if sends else transport.receive
            self._work = start(nccl.group, [self._data], peer, 0)  # NCCL knows no tags

    def wait(self, timeout: Any = None) -> bool:
        if self._work:
            self._nccl.await_peer(self._call)
            self._work.wait()
            if not self._sends:
                with transport.own_work():
                    transport.unpack(self._data, *self._tensors)
            self._work = None
        return True

    is_completed = wait
