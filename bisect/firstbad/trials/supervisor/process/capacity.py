"""The cores and memory that this process may use, inside a container or a Slurm job too."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from firstbad.model.basics.digests import digest


def host() -> str:
    """Tell machines apart, and name none."""
    return digest(os.uname().nodename, cores())[:12]


def cores(root: Path = Path("/")) -> float:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [float(allowed or 1)]
    for group in _groups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(
            group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        )
        if len(quota) == 2 and quota[0] > 0:
            limits.append(quota[0] / quota[1])
    return min(limits)


def free_memory(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().available]
    for group in _groups(root, "memory"):
        for limit in _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            # Not the group's whole usage, most of which is page cache that gives way.
            stat = dict(zip(*[iter(_words(group / "memory.stat"))] * 2, strict=False))
            limits.append(limit - int(stat.get("anon") or stat.get("total_rss") or 0))
    return max(min(limits), 0)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """List this process's control group and those above it, in versions 2 and 1."""
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if path and (not controllers or controller in controllers.split(",")):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = Path(path.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def _numbers(*paths: Path) -> list[int]:
    """Read the numbers in files; none where a file is missing or says `max`."""
    with contextlib.suppress(ValueError):
        return [int(word) for path in paths for word in _words(path)]
    return []


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
