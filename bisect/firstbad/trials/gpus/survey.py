"""Ask nvidia-smi, and where need be the driver, about this machine's GPUs."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.model.basics.text import one_line
from firstbad.trials.gpus.inventory import Gpu, Inventory

_FIELDS = (
    "index", "uuid", "name", "memory.total", "memory.used", "driver_version", "compute_cap",
    "mig.mode.current", "compute_mode", "display_active", "utilization.gpu",
)  # fmt: skip
_PATIENCE = 20
_IDLE_MIB = 1024
_IDLE_SLICE_MIB = 256
_DISPLAYS_SHARE = 0.25
"""Of its memory, what a GPU that may drive a screen can use and still be idle."""
_IDLE_PERCENT, _DISPLAYS_PERCENT = 10, 50
"""Likewise of its time: without a screen, and with one."""

_CUDA_ORDER = """
import ctypes, uuid
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
for number in range(count.value):
    device, name = ctypes.c_int(), ctypes.create_string_buffer(16)
    cuda.cuDeviceGet(ctypes.byref(device), number)
    cuda.cuDeviceGetUuid(name, device)
    print(f"GPU-{uuid.UUID(bytes=name.raw)}")
"""


class _Failed(Exception):
    pass


def survey() -> Inventory:
    """Take this machine's inventory, with what is using each GPU now."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    empty = Inventory((), visible, os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID")
    if not shutil.which("nvidia-smi"):
        if os.path.exists("/dev/kfd") or shutil.which("rocm-smi") or shutil.which("amd-smi"):
            return replace(empty, trouble="its GPUs are AMD's, and firstbad does not drive ROCm")
        if os.path.exists("/dev/nvidiactl"):
            return replace(empty, trouble="nvidia-smi is not on the PATH")
        return empty
    try:
        rows = _rows(_FIELDS)
        gpus = tuple(_numbered(list(_gpus(rows))))
    except _Failed as failure:
        return replace(empty, trouble=f"nvidia-smi failed ({failure})")
    trouble = "its GPUs are in MIG mode and have no slices" if rows and not gpus else ""
    driver = rows[0].get("driver_version", "") if rows else ""
    return replace(empty, gpus=gpus, driver=driver, trouble=trouble)


def _rows(fields: Sequence[str]) -> list[dict[str, str]]:
    try:
        listing = _ask(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    except _Failed as failure:
        # An older driver refuses a field that it does not know, by name.
        known = [field for field in fields if field in _FIELDS[:3] or field not in str(failure)]
        if len(known) == len(fields):
            raise
        return _rows(known)
    lines = (line.split(",") for line in listing.splitlines() if line[:1].isdecimal())
    return [dict(zip(fields, map(str.strip, line), strict=False)) for line in lines if line[2:]]


def _gpus(rows: Sequence[dict[str, str]]) -> Iterator[Gpu]:
    programs = _programs()
    for row in rows:
        capability = tuple(map(int, re.findall(r"\d+", row.get("compute_cap", ""))))
        memory = _number(row.get("memory.total"))
        gpu = Gpu(row["uuid"], row["name"], row["index"], row["index"], memory, capability)
        named = programs.get(gpu.id, "")
        busy = _signs_of_use(row, bool(named))
        gpu = replace(gpu, busy=f"{named}, and {busy}" if named and busy else busy, programs=named)
        if row.get("mig.mode.current") == "Enabled":
            yield from _slices(gpu)
        else:
            yield gpu


def _programs() -> dict[str, str]:
    """Name the programs that compute on each GPU. A container sees none of the host's."""
    try:
        listing = _ask("--query-compute-apps=gpu_uuid,pid,process_name", "--format=csv,noheader")
    except _Failed:
        return {}
    found = re.findall(r"^(GPU-\S+), (\S+), (.*)", listing, re.MULTILINE)
    named: dict[str, list[str]] = defaultdict(list)
    for gpu, pid, name in found:
        named[gpu].append(f"{one_line(name, 60)} (pid {pid})")
    return {gpu: ", ".join(names[:3]) + ", ..." * bool(names[3:]) for gpu, names in named.items()}


def _signs_of_use(row: dict[str, str], has_programs: bool) -> str:
    """A browser or a remote desktop computes too, so a program counts only by what it takes."""
    mode, may_display = row.get("compute_mode", ""), row.get("display_active") != "Disabled"
    if mode == "Prohibited" or (has_programs and mode.startswith("Exclusive")):
        return f"its compute mode is {mode}"
    used, idle = _number(row.get("memory.used")), float(_IDLE_MIB)
    if may_display:
        idle = max(idle, _DISPLAYS_SHARE * _number(row.get("memory.total")))
    if used > idle:
        return f"{used} MiB are in use"
    # Without a program, the figure may still be that of the probe before.
    percent = _number(row.get("utilization.gpu")) * has_programs
    is_at_work = percent > (_DISPLAYS_PERCENT if may_display else _IDLE_PERCENT)
    return f"it is at work {percent}% of the time" if is_at_work else ""


def _slices(parent: Gpu) -> Iterator[Gpu]:
    own = re.search(rf"^GPU {parent.index}:.*((?:\n +MIG .*)*)", _ask("-L"), re.MULTILINE)
    listed = re.findall(r"MIG (\S+) +Device +(\d+): \(UUID: (\S+)\)", own[1] if own else "")
    used = _used_by_slice(parent)
    for profile, number, uuid in listed:
        busy = parent.busy or parent.programs
        if number in used:
            busy = f"{used[number]} MiB are in use" if used[number] > _IDLE_SLICE_MIB else ""
        memory = 1024 * _number(profile.rpartition("g.")[2])
        yield Gpu(uuid, f"{parent.name} MIG {profile}", "", "", memory, parent.capability, busy)


def _used_by_slice(parent: Gpu) -> dict[str, int]:
    from xml.etree import ElementTree

    try:
        report = ElementTree.fromstring(_ask("-q", "-x", "-i", parent.index))
    except (_Failed, ElementTree.ParseError):
        return {}
    return {
        one.findtext("index", ""): _number(one.findtext("fb_memory_usage/used"))
        for one in report.iter("mig_device")
    }


def _numbered(gpus: list[Gpu]) -> list[Gpu]:
    """Give each CUDA's own number, which only on a mixed machine is not nvidia-smi's."""
    if all(gpu.is_slice for gpu in gpus):
        return [replace(gpu, index=str(n), cuda_index=str(n)) for n, gpu in enumerate(gpus)]
    if len({gpu.name for gpu in gpus}) == 1 or not (
        order := _cuda_order(tuple(g.id for g in gpus))
    ):
        return gpus
    return [replace(g, cuda_index=str(order.index(g.id)) if g.id in order else "") for g in gpus]


@functools.cache
def _cuda_order(of: tuple[str, ...]) -> list[str]:
    """List the UUIDs as CUDA does by default. In a process of its own, as it starts the driver."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("CUDA_")}
    try:
        said = _output([sys.executable, "-I", "-S", "-c", _CUDA_ORDER], variables).split()
    except _Failed:
        return []
    return said if set(said) & set(of) else []


def _number(text: str | None) -> int:
    """Read a number that may have a unit, or be `[N/A]`."""
    found = re.match(r"\d+", text or "")
    return int(found[0]) if found else 0


def _ask(*arguments: str) -> str:
    return _output(["nvidia-smi", *arguments])


def _output(command: Sequence[str], variables: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise _Failed(f"no answer in {_PATIENCE} seconds") from None
    except OSError as error:
        raise _Failed(error.strerror) from None
    if done.returncode:
        raise _Failed(one_line(done.stdout + done.stderr) or f"exit {done.returncode}")
    return done.stdout
