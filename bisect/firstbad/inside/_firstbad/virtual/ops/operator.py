"""What is looked up once for each operator."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..patching import VERSION, has_kernel
from . import attention, missing, rules

ANY_DEVICE = "CompositeExplicitAutograd"
_STAND_INS = {**missing.KERNELS, "_fused_sdp_choice": attention.number_of_choice}
_KNOWN = ("aten", "prim", "prims", "profiler", "fsdp", "bitsandbytes")
"""The last is recorded as a stand-in, once for all its operators."""


class Operator:
    def __init__(self, op: Any) -> None:
        # In torch 2.0 such a tensor has no storage that could carry a label.
        is_bare = VERSION < (2, 1) and op is torch.ops.aten._efficientzerotensor.default
        self.op = torch.ops.aten.zeros.default if is_bare else op
        self.namespace, _, self.name = op._schema.name.partition("::")
        arguments = op._schema.arguments
        self.arguments = [argument.name for argument in arguments]
        self.written = [one.name for one in arguments if one.alias_info and one.alias_info.is_write]
        self.writes_first = bool(arguments) and self.arguments[0] in self.written
        self.is_collective = "c10d" in self.namespace or self.namespace == "_dtensor"
        self.is_listwise = self.name.startswith(("_foreach_", "_fused_", "_amp_foreach_"))
        self.is_foreign = self.namespace not in _KNOWN
        on_cpu = has_kernel(op, "CPU")
        self.is_composite = has_kernel(op, "CompositeImplicitAutograd") and not on_cpu
        has_own = on_cpu or has_kernel(op, "CUDA")
        self.is_for_any_device = self.is_foreign and has_kernel(op, ANY_DEVICE) and not has_own
        """Whether it is a library's, whose one kernel is the code that a real GPU runs too."""
        is_aten = self.namespace == "aten"
        self.stand_in = _STAND_INS.get(self.name) if is_aten else None
        self.is_cuda_only = has_kernel(op, "CUDA") and (not on_cpu or "sdp_choice" in self.name)
        self.rule = rules.rule_for(self.name) if is_aten else None
        # A stand-in draws only if it needs to.
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags and not self.stand_in


operator = functools.lru_cache(maxsize=None)(Operator)
