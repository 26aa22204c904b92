"""Streams and events. Work on the CPU is done when its call returns, so nothing is ever pending."""

from __future__ import annotations

import itertools
import sys
import threading
import time
from typing import Any

import torch

from .. import devices, gaps
from ..devices import Device
from ..patching import VERSION, in_c, in_cuda

_HostStream = torch.Stream
_ids = itertools.count(1)
_current = threading.local()

# From torch 2.1 to 2.5, dynamo checks on import what these derive from.
_bases = sys.modules.get("torch._streambase") if VERSION < (2, 6) else None
_StreamBase: Any = _bases._StreamBase if _bases else object
_EventBase: Any = _bases._EventBase if _bases else object


class Stream(_StreamBase):  # type: ignore[misc]
    device_type = 1  # c10::DeviceType::CUDA
    __getattr__ = gaps.lacking("_CudaStreamBase")

    def __new__(cls, device: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_host = isinstance(device, (str, Device)) and Device(device).type == "cpu"
        return _HostStream(device) if is_host else super().__new__(cls)

    def __init__(self, device: Any = None, priority: int = 0, **known: int) -> None:
        self.device_index = devices.gpu_or_current(known.get("device_index", device))
        self.stream_id = self.cuda_stream = known["stream_id"] if known else next(_ids)
        self.device, self.priority = Device("cuda", self.device_index), priority
        self._before: list[Stream] = []

    @classmethod
    def priority_range(cls) -> tuple[int, int]:
        return 0, -3

    @property
    def native_handle(self) -> int:
        return self.cuda_stream

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None: ...

    def wait_stream(self, stream: Stream) -> None: ...

    def synchronize(self) -> None: ...

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def __enter__(self) -> Stream:
        self._before.append(current_stream(self.device_index))
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(self._before.pop())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((self.device_index, self.stream_id))


class Event(_EventBase):  # type: ignore[misc]
    cuda_event = event_id = 0
    __getattr__ = gaps.lacking("_CudaEventBase")

    def __init__(self, *args: Any, **options: Any) -> None:
        self.device: Any = None
        self._time: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.device, self._time = (stream or current_stream()).device, time.perf_counter()
        self.cuda_event = self.event_id = id(self)

    def wait(self, stream: Stream | None = None) -> None: ...

    def synchronize(self) -> None: ...

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Event) -> float:
        if self._time is None or end_event._time is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        gaps.approximate("CUDA events measured the CPU's time")
        return (end_event._time - self._time) * 1000

    def ipc_handle(self) -> None:
        gaps.refuse("torch.cuda.Event.ipc_handle")


def default_stream(device: Any = None) -> Stream:
    return Stream(device, stream_id=0)


def current_stream(device: Any = None) -> Stream:
    gpu = devices.gpu_or_current(device)
    return vars(_current).get(str(gpu)) or default_stream(gpu)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        vars(_current)[str(stream.device_index)] = stream
        devices.thread.gpu = stream.device_index


def patch() -> None:
    in_cuda(Stream=Stream, Event=Event, set_stream=set_stream)
    in_cuda(current_stream=current_stream, default_stream=default_stream)
    in_c(_accelerator_getStream=current_stream, _accelerator_setStream=set_stream)
    if VERSION >= (2, 6):  # these then mean the accelerator's
        torch.Stream, torch.Event = Stream, Event
