"""What NCCL asks of the ranks of a group before it moves any data."""

from __future__ import annotations

import itertools
import os
import weakref
from typing import Any, Sequence

import torch
import torch.distributed as dist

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
        call = self._enter(name, on_gpu, tensors, [name, size_of(*tensors)])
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
        name = (
            f"send to {self._members[peer][0]}" if sends else f"recv from {self._members[peer][0]}"
        )
        pair = dict([self._members[source], self._members[target]])
        about = {"name": name, "what": f"{size} bytes", "agreed": size, "gpu": self._gpu(tensors)}
        channel, rank = f"{self._channel}:{source}>{target}", self._members[self.rank][0]
        return journal.enter(channel, pair, rank, **about)

    def await_peer(self, call: Any) -> None:
        journal.await_peers(call, self._timeout)

    def _enter(self, name: str, placed: Any, counted: Any, agreed: Any) -> Any:
        count = sum(tensor.numel() for tensor in counted)
        what = f"{count} {str(counted[0].dtype)[len('torch.') :]}" if counted else ""
        about = {"name": name, "what": what, "agreed": agreed, "gpu": self._gpu(placed)}
        rank = self._members[self.rank][0]
        return journal.enter(self._channel, dict(self._members), rank, **about)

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
