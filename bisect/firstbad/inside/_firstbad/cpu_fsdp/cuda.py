"""Stand-ins for `torch.cuda`: one device a rank, and streams on which all work is already done."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from typing import Any, Callable

from .patching import mark_emulated, stand_in


class Event:
    """A CUDA event. CPU work is synchronous, so there is never anything to wait for."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        mark_emulated()
        self.record()

    def record(self, stream: object = None) -> None:
        self._recorded = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        return (end_event._recorded - self._recorded) * 1000

    query = stand_in(True)
    synchronize = wait = stand_in()


class Stream:
    """A CUDA stream."""

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    query = stand_in(True)
    __init__ = synchronize = wait_event = wait_stream = stand_in()


def patch(torch: Any) -> None:
    stream = object.__new__(Stream)  # calling the class would mark the process emulated
    interface = {
        "current_device": stand_in(int(os.environ.get("LOCAL_RANK", 0))),
        "current_stream": stand_in(stream),
        "default_stream": stand_in(stream),
        "memory_summary": stand_in(""),
        "reset_peak_memory_stats": stand_in(),
        "set_device": stand_in(),
        "stream": stand_in(contextlib.nullcontext()),
        "synchronize": stand_in(),
    }
    # All versions: scripts call these, as do FSDP 1 (in places, to 2.4) and FSDP 2 (to 2.5).
    vars(torch.cuda).update(interface)
    # The classes themselves stay, because dynamo checks what they derive from.
    torch.cuda.Event.__new__ = lambda *args, **kwargs: Event()
    torch.cuda.Stream.__new__ = lambda *args, **kwargs: Stream()

    # torch 2.1 and later: FSDP drives `torch.cpu` as it would `torch.cuda`, but it has gaps.
    for name, value in {**interface, "Event": Event, "Stream": Stream}.items():
        vars(torch.cpu).setdefault(name, value)
    for name in ("__init__", "query", "record_event", "synchronize", "wait_event", "wait_stream"):
        if name not in vars(torch.cpu.Stream):
            setattr(torch.cpu.Stream, name, getattr(Stream, name))

    # Any other caller that heard of a GPU would go on to its generator or its properties.
    # FSDP 1 in torch 2.0 and FSDP 2 to 2.5 refuse to start without CUDA.
    _answer(torch.cuda, "is_available", True, to=_is_fsdp)
    # All versions: scripts and FSDP place a rank by dividing by the number of GPUs.
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    _answer(torch.cuda, "device_count", ranks, to=lambda name: _is_fsdp(name) or _is_script(name))


def _answer(module: Any, name: str, answer: object, to: Callable[[str], bool]) -> None:
    """Make `module.name()` return `answer` to the modules that `to` accepts, and only to them."""
    real = getattr(module, name)

    @functools.wraps(real)
    def function() -> object:
        if not to(sys._getframe(1).f_globals.get("__name__", "")):
            return real()
        mark_emulated()
        return answer

    setattr(module, name, function)


def _is_fsdp(module: str) -> bool:
    return module.startswith(("torch.distributed.fsdp._", "torch.distributed._composable.fsdp._"))


def _is_script(module: str) -> bool:
    return module in ("__main__", "__mp_main__")
