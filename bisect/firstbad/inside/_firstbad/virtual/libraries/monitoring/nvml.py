"""NVML's functions, as ctypes calls them. Each writes its answers where it is told."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import struct
import sys
import time
from typing import Any, Callable

from .... import records
from ... import hardware
from . import machine
from .machine import idle

_SUCCESS, _INVALID_ARGUMENT, _NOT_SUPPORTED, _NOT_FOUND, _INSUFFICIENT_SIZE = 0, 2, 3, 6, 7
_BINDINGS = ("nvidia_ml_py", "nvidia_ml_py3", "pynvml", "py3nvml")

# The numbers that a function about one GPU writes, each to one of its last arguments.
_NUMBERS: dict[str, Callable[..., tuple[int, ...]]] = {
    "GetIndex": lambda gpu: (gpu,),
    "GetMinorNumber": lambda gpu: (gpu,),
    "GetCudaComputeCapability": lambda gpu: hardware.CAPABILITY,
    "GetArchitecture": lambda gpu: (7,),  # Ampere
    "GetBrand": lambda gpu: (14,),  # NVIDIA
    "GetNumGpuCores": lambda gpu: (6912,),
    "GetMemoryBusWidth": lambda gpu: (5120,),
    "GetTemperature": lambda gpu, sensor: (idle("celsius"),),
    "GetPowerUsage": lambda gpu: (idle("watts") * 1000,),
    "GetEnforcedPowerLimit": lambda gpu: (idle("most watts") * 1000,),
    "GetPowerManagementLimit": lambda gpu: (idle("most watts") * 1000,),
    "GetPowerManagementDefaultLimit": lambda gpu: (idle("most watts") * 1000,),
    "GetEncoderUtilization": lambda gpu: (idle("utilization"), 200_000),
    "GetDecoderUtilization": lambda gpu: (idle("utilization"), 200_000),
    "GetPcieThroughput": lambda gpu, counter: (idle("utilization"),),
    "GetClockInfo": lambda gpu, kind: (machine.CLOCKS[kind],),
    "GetMaxClockInfo": lambda gpu, kind: (machine.CLOCKS[kind],),
    "GetApplicationsClock": lambda gpu, kind: (machine.CLOCKS[kind],),
    "GetPerformanceState": lambda gpu: (0,),
    "GetPowerState": lambda gpu: (0,),
    "GetComputeMode": lambda gpu: (0,),
    "GetPersistenceMode": lambda gpu: (1,),
    "GetDisplayMode": lambda gpu: (0,),
    "GetDisplayActive": lambda gpu: (0,),
    "GetMigMode": lambda gpu: (0, 0),
    "IsMigDeviceHandle": lambda gpu: (0,),
    "GetCurrPcieLinkGeneration": lambda gpu: (4,),
    "GetMaxPcieLinkGeneration": lambda gpu: (4,),
    "GetCurrPcieLinkWidth": lambda gpu: (16,),
    "GetMaxPcieLinkWidth": lambda gpu: (16,),
    "GetP2PStatus": lambda gpu, other, kind: (3 if kind == 2 else 0,),  # all but NVLink
    "GetTopologyCommonAncestor": lambda gpu, other: (10,),  # one PCIe switch
}
_TEXTS: dict[str, Callable[[int], str]] = {
    "GetName": lambda gpu: hardware.NAME,
    "GetUUID": machine.uuid,
    "GetSerial": machine.serial,
}
# What a GPU without fans and NVLink does not support either.
_ABSENT = re.compile(r"Get(FanSpeed|NumFans|NvLink\w+)")


class Library(ctypes.CDLL):
    def __getitem__(self, name: str) -> Any:
        if not name.startswith("nvml"):
            raise AttributeError(name)
        return functools.partial(_call, name)  # which takes a `restype`, as a function of C does


def _call(symbol: str, /, *args: Any) -> Any:
    name, _, version = symbol.partition("_v")
    if name == "nvmlErrorString":
        return b"Unknown Error"
    if name.startswith("nvmlDevice") and not re.search("GetCount|GetHandleBy", name):
        gpu = (ctypes.cast(args[0], ctypes.c_void_p).value or 0) - 1
        if not 0 <= gpu < machine.count():
            return _INVALID_ARGUMENT
        _record()
        code = _about_gpu(name[len("nvmlDevice") :], int(version or 1), gpu, args[1:])
    else:
        code = _about_machine(name[len("nvml") :], args)
    if code is None:
        machine.note_gap(f"NVML's {symbol}")
    return _NOT_SUPPORTED if code is None else code


def _about_machine(name: str, args: Any) -> int | None:
    if name in ("Init", "InitWithFlags", "Shutdown"):
        return _SUCCESS
    if name == "DeviceGetCount":
        return _put(args[0], "I", machine.count())
    if name.startswith("DeviceGetHandleBy"):
        word = _value(args[0])
        gpu = machine.find(word.decode() if isinstance(word, bytes) else str(word))
        if gpu is None:
            return _INVALID_ARGUMENT if name.endswith("Index") else _NOT_FOUND
        return _put(args[1], "P", gpu + 1)
    if name == "SystemGetDriverVersion":
        return _put_text(machine.DRIVER, *args)
    if name == "SystemGetNVMLVersion":
        return _put_text(f"{machine.CUDA[0]}.{machine.DRIVER}", *args)
    if name == "SystemGetCudaDriverVersion":
        return _put(args[0], "i", machine.CUDA[0] * 1000 + machine.CUDA[1] * 10)
    if name == "SystemGetProcessName":
        return _put_text("python", *args[1:])
    return None


def _about_gpu(name: str, version: int, gpu: int, args: Any) -> int | None:
    if name in _NUMBERS:
        asked = _NUMBERS[name].__code__.co_argcount - 1
        for place, number in zip(args[asked:], _NUMBERS[name](gpu, *map(_value, args[:asked]))):
            _put(place, "I", number)
        return _SUCCESS
    if name in _TEXTS:
        return _put_text(_TEXTS[name](gpu), *args)
    if name == "GetMemoryInfo":
        total, used = hardware.MEMORY, machine.used(gpu)
        if version == 1:
            return _put(args[0], "3Q", total, total - used, used)
        return _put(args[0], "I4Q", 40 | 2 << 24, total, 0, total - used, used)
    if name == "GetUtilizationRates":
        return _put(args[0], "2I", idle("utilization"), idle("utilization"))
    if name == "GetTemperatureV":
        return _put(args[0], "2Ii", 12 | 1 << 24, 0, idle("celsius"))
    if name == "GetTotalEnergyConsumption":
        return _put(args[0], "Q", int(idle("watts") * 1000 * time.monotonic()))
    if name == "GetPciInfo":
        bus = machine.bus_id(gpu).encode()
        newer = ("32s", bus) if version >= 3 else ("0s", b"")
        return _put(args[0], f"16s5I{newer[0]}", bus[4:], 0, gpu + 1, 0, 0x20B210DE, 0, newer[1])
    if name.endswith("RunningProcesses"):
        return _put_processes(
            machine.processes(gpu) if name.startswith("GetCompute") else {}, *args
        )
    if name in ("GetCpuAffinity", "GetCpuAffinityWithinScope", "GetMemoryAffinity"):
        # One NUMA node, with every core that the process may use.
        cores = getattr(os, "sched_getaffinity", lambda pid: range(os.cpu_count() or 1))(0)
        mask, size = (1 if "Memory" in name else sum(1 << core for core in cores)), _value(args[0])
        return _put(args[1], f"{size}Q", *(mask >> 64 * at & 2**64 - 1 for at in range(size)))
    return _NOT_SUPPORTED if _ABSENT.fullmatch(name) else None


def _value(argument: Any) -> Any:
    return getattr(argument, "value", argument)


def _put(place: Any, layout: str, *values: Any) -> int:
    data = struct.pack(layout, *values)
    ctypes.memmove(place, data, len(data))
    return _SUCCESS


def _put_text(text: str, place: Any, size: Any) -> int:
    if len(text) >= _value(size):
        return _INSUFFICIENT_SIZE
    return _put(place, f"{len(text) + 1}s", text.encode())


def _put_processes(found: dict[int, int], count: Any, rows: Any) -> int:
    """The caller asks first with no room, and learns how many there are."""
    room = ctypes.cast(count, ctypes.POINTER(ctypes.c_uint))[0] if rows is not None else 0
    _put(count, "I", len(found))
    if len(found) > room:
        return _INSUFFICIENT_SIZE
    for at, (pid, size) in enumerate(found.items()):
        _put(ctypes.byref(rows[at]), "IQ", pid, size)
    return _SUCCESS


@functools.lru_cache(maxsize=None)
def _record() -> None:
    for module in filter(None, map(sys.modules.get, ("pynvml", "py3nvml"))):
        folder = os.path.dirname(module.__file__ or ".")
        for entry in os.listdir(os.path.dirname(folder) if module.__package__ else folder):
            name = entry.partition("-")[0]
            if name in _BINDINGS and entry.endswith("-info"):
                records.stand_in(name.replace("_", "-"), "the virtual GPUs, for NVML")
