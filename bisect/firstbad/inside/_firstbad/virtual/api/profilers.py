"""Profilers run, so that a program that has one on does too, but they see nothing of a GPU."""

from __future__ import annotations

import types
from typing import Any

import torch

from ...hooks import wrap
from .. import gaps
from ..patching import in_c, returning


def patch() -> None:
    marks = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")
    torch.cuda.nvtx._nvtx = types.SimpleNamespace(**dict.fromkeys(marks, returning(0)))
    torch.cuda.profiler.start = torch.cuda.profiler.stop = returning()
    wrap(torch.autograd.profiler.profile, "__init__", _on_the_host)
    in_c(_cuda_record_memory_history=returning(), _cuda_record_memory_history_legacy=returning())
    in_c(_cuda_recordMemoryHistory=returning(), _cuda_memorySnapshot=_no_snapshot)


def _on_the_host(real: Any, profile: Any, /, *args: Any, **kwargs: Any) -> None:
    real(profile, *args, **kwargs)
    if getattr(profile, "use_device", None) == "cuda" or getattr(profile, "use_cuda", False):
        gaps.approximate("the profiler saw no work on a GPU", is_harmless=True)
        profile.profiler_kind = torch.autograd.ProfilerState.KINETO
        profile.kineto_activities = {torch.profiler.ProfilerActivity.CPU}


def _no_snapshot(*args: Any) -> dict[str, Any]:
    gaps.approximate("the snapshot of a GPU's memory was empty", is_harmless=True)
    return {"segments": [], "device_traces": []}
