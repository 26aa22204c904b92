"""What NVML and nvidia-smi know: all GPUs of the virtual machine, and who uses their memory."""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
import sys
import threading

from .... import records
from ... import hardware

DRIVER, CUDA = "580.95.05", (13, 0)
IDLE = {"utilization": 0, "celsius": 35, "watts": 60, "most watts": 400}
CLOCKS = (1410, 1410, 1593, 1275)
"""In MHz, of graphics, multiprocessors, memory and video."""

_VIRTUAL = __name__.rsplit(".", 3)[0]
_SUFFIX = "memory"


def count() -> int:
    """CUDA_VISIBLE_DEVICES hides none from these tools, and the machine has those it names."""
    return max(hardware.COUNT, *(gpu + 1 for gpu in hardware.named()), 0)


def uuid(gpu: int) -> str:
    return f"GPU-{hardware.uuid(gpu)}"


def bus_id(gpu: int) -> str:
    return f"00000000:{gpu + 1:02X}:00.0"


def serial(gpu: int) -> str:
    return f"{gpu:013}"


def find(word: str) -> int | None:
    """Find a GPU by its number, UUID, bus id or serial number."""
    for gpu in range(count()):
        bus = bus_id(gpu)
        if word.upper() in (str(gpu), uuid(gpu), bus, bus[4:], bus[9:], serial(gpu)):
            return gpu
    named = [one.strip() for one in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    return named.index(word) if word.startswith(("GPU-", "MIG-")) and word in named else None


def publish() -> None:
    """Tell the probe's other processes what this one holds. To do so always would slow it."""
    devices = sys.modules.get(f"{_VIRTUAL}.devices")
    if devices and devices.process.visible is not None and not devices.process.forked:
        allocated = sys.modules["torch"].cuda.memory_allocated
        held = {gpu: allocated(at) for at, gpu in enumerate(devices.process.visible)}
        _write(os.getpid(), json.dumps({gpu: size for gpu, size in held.items() if size}))


@functools.lru_cache(maxsize=1)
def _write(pid: int, line: str) -> None:
    records.append(records.path(_SUFFIX, pid), f"{line}\n".encode())


def processes(gpu: int) -> dict[int, int]:
    """Return the bytes that each living process has on a GPU, as it last published them."""
    publish()
    found = {}
    for name in os.listdir(records.FOLDER) if os.path.isdir(records.FOLDER) else ():
        pid, _, suffix = name.partition(".")
        if suffix == _SUFFIX:
            # It may have ended, or be writing its first line.
            with contextlib.suppress(OSError, IndexError), open(f"{records.FOLDER}/{name}") as file:
                os.kill(int(pid), 0)
                found[int(pid)] = json.loads(file.read().split("\n")[-2]).get(str(gpu), 0)
    return {pid: found[pid] for pid in sorted(found) if found[pid]}


def used(gpu: int) -> int:
    return min(sum(processes(gpu).values()), hardware.MEMORY)


def idle(reading: str) -> int:
    if threading.current_thread() is threading.main_thread():  # not for wandb's monitor
        _note_idling()
    return IDLE[reading]


@functools.lru_cache(maxsize=None)
def _note_idling() -> None:
    what = "their load, temperature and power were those of idle GPUs"
    records.write("approximation", what=what, is_harmless=True)


def note_gap(call: str) -> None:
    # Only now, as accelerate runs nvidia-smi whenever it starts.
    importlib.import_module(f"{_VIRTUAL}.gaps").note(call)
