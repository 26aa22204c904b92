"""What a group returns when it is asked for its backend on a GPU."""

from __future__ import annotations

import datetime
from typing import Any

import torch.distributed as dist

from .. import gaps
from ..patching import returning
from .collectives import METHODS
from .nccl import Communicator

# These set up, tear down or tune what only a real NCCL has.
_IDLE = {
    "_group_start", "_group_end", "_shutdown", "shutdown", "_abort", "abort",
    "eager_connect_single_device", "perform_nocolor_split", "_set_sequence_number_for_group",
    "_add_ephemeral_timeout", "_enable_collectives_timing",
}  # fmt: skip
_OF_THE_GROUP = {*METHODS, "rank", "size", "name", "_get_backend_name", "bound_device_id"}


class Backend:
    supports_coalescing = supports_splitting = True
    supports_tensor_alloc = False
    uid = 0

    class Options:
        """For torch's CPU-only builds, where this class also stands for `ProcessGroupNCCL`."""

        def __init__(self, is_high_priority_stream: bool = False) -> None:
            self.is_high_priority_stream = is_high_priority_stream

    def __init__(self, group: Any, nccl: Communicator) -> None:
        self._group, self._nccl = group, nccl

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return dist.ProcessGroupNCCL

    @property
    def options(self) -> Any:
        options = dist.ProcessGroupNCCL.Options()
        options._timeout = datetime.timedelta(seconds=self._nccl.timeout)
        return options

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self._nccl.timeout = timeout.total_seconds()

    _set_default_timeout = set_timeout

    def comm_split_count(self) -> int:
        return self._nccl.splits

    def _is_initialized(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if not hasattr(dist.ProcessGroupNCCL, name) and dist.ProcessGroupNCCL is not Backend:
            raise AttributeError(f"'ProcessGroupNCCL' object has no attribute '{name}'")
        if name in _OF_THE_GROUP:
            return getattr(self._group, name)
        if name in _IDLE:
            return returning()
        if isinstance(getattr(dist.ProcessGroupNCCL, name, None), property):
            gaps.refuse(f"ProcessGroupNCCL.{name}")
        return gaps.refusing(f"ProcessGroupNCCL.{name}")
