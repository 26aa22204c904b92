"""What nvidia-smi prints for people, in the layout that programs parse too."""

from __future__ import annotations

import os
import time

from ... import hardware
from . import machine
from .machine import DRIVER, idle

_CUDA = "{}.{}".format(*machine.CUDA)
_WIDTHS = (41, 24, 22)
_WHOLE = sum(_WIDTHS) + 2


def mebibytes(size: int) -> int:
    return -(-size >> 20)


def versions() -> list[str]:
    return [
        f"NVIDIA-SMI version  : {DRIVER}",
        f"NVML version        : {DRIVER.rpartition('.')[0]}",
        f"DRIVER version      : {DRIVER}",
        f"CUDA Version        : {_CUDA}",
    ]


def summary(gpus: list[int]) -> list[str]:
    edge, rule = f"+{'-' * _WHOLE}+", "+{}+{}+{}+".format(*("-" * width for width in _WIDTHS))
    lines = [
        time.asctime(),
        edge,
        _wide(f"NVIDIA-SMI {DRIVER:<22} Driver Version: {DRIVER:<14} CUDA Version: {_CUDA}"),
        rule,
        _row(f"{'GPU  Name':<26}Persistence-M", f"{'Bus-Id':<16}Disp.A", "Volatile Uncorr. ECC"),
        _row(f"{'Fan  Temp   Perf':<26}Pwr:Usage/Cap", "Memory-Usage", "GPU-Util  Compute M."),
        _row("", "", "MIG M."),
        "|{}+{}+{}|".format(*("=" * width for width in _WIDTHS)),
    ]
    for gpu in gpus:
        power = f"{idle('watts')}W / {idle('most watts'):>4}W"
        memory = f"{mebibytes(machine.used(gpu))}MiB / {hardware.MEMORY >> 20:>6}MiB"
        lines += [
            _row(f"{gpu:>3}  {hardware.NAME:<31}On ", f"{machine.bus_id(gpu)} Off", "0"),
            _row(
                f"N/A {idle('celsius'):>4}C    P0 {power:>23}",
                memory,
                f"{idle('utilization')}%      Default",
            ),
            _row("", "", "Disabled"),
            rule,
        ]
    running = [
        _wide(f"{gpu:>4}   N/A  N/A {pid:>15}      C   {'python':<35} {mebibytes(size):>7}MiB")
        for gpu in gpus
        for pid, size in machine.processes(gpu).items()
    ]
    return [
        *lines,
        "",
        edge,
        _wide("Processes:"),
        _wide(f" GPU   GI   CI {'PID':>16}   Type   {'Process name':<35} GPU Memory"),
        _wide(f"{'ID   ID':>14}{'Usage':>68}"),
        f"|{'=' * _WHOLE}|",
        *(running or [_wide(" No running processes found")]),
        edge,
    ]


def _wide(text: str) -> str:
    return f"| {text:<{_WHOLE - 1}}|"


def _row(*cells: str) -> str:
    return "|{}|".format("|".join(f"{cell:>{w - 1}} " for cell, w in zip(cells, _WIDTHS)))


def topology(gpus: list[int]) -> list[str]:
    cores = f"0-{(os.cpu_count() or 1) - 1}"
    head = ["", *(f"GPU{gpu}" for gpu in gpus), "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"]
    rows = [
        [f"GPU{gpu}", *(" X " if other == gpu else "PIX" for other in gpus), cores, "0", "", "N/A"]
        for gpu in gpus
    ]
    legend = ["", "Legend:", "", "  X    = Self", "  PIX  = At most one PCIe bridge between them"]
    return [*map("\t".join, (head, *rows)), *legend]


def memory(gpus: list[int]) -> list[str]:
    def entry(name: str, value: object) -> str:
        return f"{name:<42}: {value}"

    lines = [
        "",
        f"{'NVSMI LOG':=^37}",
        "",
        entry("Timestamp", time.asctime()),
        entry("Driver Version", DRIVER),
        entry("CUDA Version", _CUDA),
        "",
        entry("Attached GPUs", machine.count()),
    ]
    for gpu in gpus:
        total, used = hardware.MEMORY >> 20, mebibytes(machine.used(gpu))
        lines.append(f"GPU {machine.bus_id(gpu)}")
        sections = {
            "FB": {"Total": total, "Reserved": 0, "Used": used, "Free": total - used},
            "BAR1": {"Total": total, "Used": 0, "Free": total},
        }
        for section, sizes in sections.items():
            lines.append(f"    {section} Memory Usage")
            lines += [entry(f"        {name}", f"{size} MiB") for name, size in sizes.items()]
        lines.append("")
    return lines
