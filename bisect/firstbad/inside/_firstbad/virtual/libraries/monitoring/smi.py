"""The program nvidia-smi, for the virtual GPUs."""

from __future__ import annotations

import argparse
import sys
import time
from typing import Any, Callable, NoReturn

from .... import records
from ... import hardware
from . import machine, screens
from .machine import idle

_INVALID, _UNAVAILABLE, _NOT_FOUND = 2, 3, 6
"""Its exit codes."""

# Each field's unit, and its value for a GPU.
_FIELDS: dict[str, tuple[str, Callable[[int], Any]]] = {
    "timestamp": ("", lambda gpu: time.strftime("%Y/%m/%d %H:%M:%S.000")),
    "count": ("", lambda gpu: machine.count()),
    "index": ("", str),
    "name": ("", lambda gpu: hardware.NAME),
    "uuid": ("", machine.uuid),
    "serial": ("", machine.serial),
    "pci.bus_id": ("", machine.bus_id),
    "driver_version": ("", lambda gpu: machine.DRIVER),
    "compute_cap": ("", lambda gpu: "{}.{}".format(*hardware.CAPABILITY)),
    "memory.total": ("MiB", lambda gpu: hardware.MEMORY >> 20),
    "memory.reserved": ("MiB", lambda gpu: 0),
    "memory.used": ("MiB", lambda gpu: screens.mebibytes(machine.used(gpu))),
    "memory.free": ("MiB", lambda gpu: (hardware.MEMORY - machine.used(gpu)) >> 20),
    "utilization.gpu": ("%", lambda gpu: idle("utilization")),
    "utilization.memory": ("%", lambda gpu: idle("utilization")),
    "temperature.gpu": ("", lambda gpu: idle("celsius")),
    "temperature.memory": ("", lambda gpu: idle("celsius")),
    "power.draw": ("W", lambda gpu: f"{idle('watts'):.2f}"),
    "power.limit": ("W", lambda gpu: f"{idle('most watts'):.2f}"),
    "enforced.power.limit": ("W", lambda gpu: f"{idle('most watts'):.2f}"),
    "fan.speed": ("%", lambda gpu: None),
    "pstate": ("", lambda gpu: "P0"),
    "display_active": ("", lambda gpu: "Disabled"),
    "display_mode": ("", lambda gpu: "Disabled"),
    "persistence_mode": ("", lambda gpu: "Enabled"),
    "compute_mode": ("", lambda gpu: "Default"),
    "mig.mode.current": ("", lambda gpu: "Disabled"),
}
for _when in ("current", "max"):
    _FIELDS[f"pcie.link.gen.{_when}"] = ("", lambda gpu: 4)
    _FIELDS[f"pcie.link.width.{_when}"] = ("", lambda gpu: 16)
    _FIELDS[f"clocks.{_when}.graphics"] = ("MHz", lambda gpu: machine.CLOCKS[0])
    _FIELDS[f"clocks.{_when}.sm"] = ("MHz", lambda gpu: machine.CLOCKS[1])
    _FIELDS[f"clocks.{_when}.memory"] = ("MHz", lambda gpu: machine.CLOCKS[2])
_ALIASES = {
    "gpu_name": "name", "gpu_uuid": "uuid", "gpu_serial": "serial", "gpu_bus_id": "pci.bus_id",
    "clocks.gr": "clocks.current.graphics", "clocks.sm": "clocks.current.sm",
    "clocks.mem": "clocks.current.memory", "clocks.max.gr": "clocks.max.graphics",
    "clocks.max.mem": "clocks.max.memory",
}  # fmt: skip
_OF_PROCESSES = {"name": "process_name", "used_memory": "used_gpu_memory"}
"""Their aliases."""
_IDENTITY = {"count", "index", "name", "uuid"}
"""Libraries ask for these unbidden, and they say no more than torch does."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _refuse()


def main() -> None:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("-q", "--query", action="store_true")
    parser.add_argument("-m", "--matrix", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("-l", "--loop", nargs="?", const=5, type=float)
    parser.add_argument("-lms", "--loop-ms", type=float)
    for flags in ("-i --id", "-d --display", "--format", "--query-gpu", "--query-compute-apps"):
        parser.add_argument(*flags.split())
    asked = parser.parse_args()
    gpus = (
        [machine.find(one) for one in asked.id.split(",")] if asked.id else range(machine.count())
    )
    if None in gpus:
        _fail("No devices were found", _NOT_FOUND)
    pause, is_first = asked.loop or (asked.loop_ms or 0) / 1000, True
    try:
        while True:
            for line in _answer(asked, [gpu for gpu in gpus if gpu is not None], is_first):
                print(line, flush=True)
            if not pause:
                return
            is_first = False
            time.sleep(pause)
    except (KeyboardInterrupt, BrokenPipeError):
        sys.stderr.close()  # or Python would report the pipe once more


def _answer(asked: Any, gpus: list[int], is_first: bool) -> list[str]:
    if asked.list_gpus:
        return [f"GPU {gpu}: {hardware.NAME} (UUID: {machine.uuid(gpu)})" for gpu in gpus]
    if not asked.query_gpu or not _IDENTITY.issuperset(_names(asked.query_gpu, _ALIASES)):
        records.stand_in("nvidia-smi", "the virtual GPUs")
    if asked.words == ["topo"] and asked.matrix:
        return screens.topology(gpus)
    if asked.words or asked.matrix:
        _refuse()
    if asked.query_gpu or asked.query_compute_apps:
        return _csv(asked, gpus, is_first)
    if asked.query:
        if (asked.display or "").upper() != "MEMORY":
            _refuse()
        return screens.memory(gpus)
    return screens.versions() if asked.version else screens.summary(gpus)


def _names(listed: str, aliases: dict[str, str]) -> list[str]:
    return [aliases.get(name, name) for name in map(str.strip, listed.split(","))]


def _csv(asked: Any, gpus: list[int], is_first: bool) -> list[str]:
    form = _names(asked.format or "csv", {})
    if "csv" not in form or not {"csv", "noheader", "nounits"}.issuperset(form):
        _fail('"--format=" switch is missing or invalid.', _INVALID)
    if asked.query_gpu:
        names = _names(asked.query_gpu, _ALIASES)
        rows = [[_cell(name, gpu, {}) for name in names] for gpu in gpus]
    else:
        names = _names(asked.query_compute_apps, _OF_PROCESSES)
        rows = [
            [_cell(name, gpu, _about_process(pid, size)) for name in names]
            for gpu in gpus
            for pid, size in machine.processes(gpu).items()
        ]
    units = [_unit(name) for name in names]
    header = [f"{name} [{unit}]" if unit else name for name, unit in zip(names, units)]
    shown = [""] * len(units) if "nounits" in form else units
    lines = [
        ["[N/A]" if cell is None else f"{cell} {unit}".rstrip() for cell, unit in zip(row, shown)]
        for row in rows
    ]
    return [", ".join(line) for line in [header] * (is_first and "noheader" not in form) + lines]


def _about_process(pid: int, size: int) -> dict[str, Any]:
    return {"pid": pid, "process_name": "python", "used_gpu_memory": screens.mebibytes(size)}


def _cell(name: str, gpu: int, process: dict[str, Any]) -> Any:
    return process[name] if name in process else _field(name)[1](gpu)


def _unit(name: str) -> str:
    if name in _about_process(0, 0):
        return "MiB" if name == "used_gpu_memory" else ""
    return _field(name)[0]


def _field(name: str) -> tuple[str, Callable[[int], Any]]:
    return _FIELDS.get(_ALIASES.get(name, name)) or _refuse()


def _refuse() -> NoReturn:
    call = " ".join(["nvidia-smi", *sys.argv[1:]])
    machine.note_gap(call)
    _fail(f"{call} needs a real GPU", _UNAVAILABLE)


def _fail(message: str, code: int) -> NoReturn:
    print(message)
    sys.exit(code)
