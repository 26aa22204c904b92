"""Tell when a peer's host waits for this one's, in a group that the program has on gloo.

Under NCCL, a `wait` holds up the GPU's stream and lets the host go on. Here it holds up the host,
unless that would keep such a peer waiting for ever.
"""

from __future__ import annotations

import collections
import functools
from typing import Any, Callable, Iterable

import torch
import torch.distributed as dist

from ... import records
from ...calls import tensors_in
from ...hooks import wrap
from ..devices import thread

_entered: collections.Counter[str] = collections.Counter()


def note(group: Any) -> None:
    """Note a call that gloo serves. Every rank gives a group the same name."""
    if name := dist.distributed_c10d._world.pg_names.get(group):
        _entered[name] += 1
        records.append(records.path("hosts"), f"{name}\n".encode())


def any_is_ahead(pids: Iterable[int]) -> bool:
    """Whether one has entered a call of gloo's that this process is yet to come to."""
    own = dist.distributed_c10d._world.pg_names.values()
    for pid in pids:
        if records.flag_is_up(f"{pid}.hosts"):
            with open(records.path("hosts", pid), encoding="utf-8") as file:
                counts = collections.Counter(file.read().split("\n")[:-1])
            if any(counts[name] > _entered[name] for name in own):
                return True
    return False


@functools.lru_cache(maxsize=None)
def guard(before: Callable[[list[Any], bool], None]) -> None:
    """From now on, call `before` with each operator's tensors, and whether the host reads them."""
    from ..ops import dispatch

    def operate(
        real: Any, mode: Any, op: Any, kinds: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not thread.unwatched:
            given = tensors_in([*args, *(kwargs or {}).values()])
            before(given, op is torch.ops.aten._local_scalar_dense.default)
        return real(mode, op, kinds, args, kwargs)

    def to_list(real: Any, tensor: Any) -> Any:
        before([tensor], True)
        return real(tensor)

    wrap(dispatch._Mode, "__torch_dispatch__", operate)
    wrap(torch.Tensor, "tolist", to_list)
