"""Whether the supervisor's machine, which need not be firstbad's, is fit to run a job."""

import contextlib
import fcntl
import re
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace

from firstbad.trials.supervisor import gpus
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.launch import Abandoned

_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_REQUEST = struct.Struct("16sH22x")
_MISMATCH = re.compile(
    r"no kernel image|invalid device function|unsupported toolchain|not compiled with CUDA"
    r"|driver on your system is too old|driver version is insufficient|is not compatible with"
)
_USE_EVERY_GPU = """
import torch
print("imported")
torch.cuda.init()
for index in range(torch.cuda.device_count()):
    torch.ones(1, device=index).add(1).item()
"""


def raise_loopback() -> None:
    """Bring loopback up: ranks meet on it, and a new network namespace has it down."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), socket.socket() as handle:
            _, flags = _REQUEST.unpack(fcntl.ioctl(handle, _SIOCGIFFLAGS, _REQUEST.pack(b"lo", 0)))
            if not flags & _IFF_UP:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, _REQUEST.pack(b"lo", flags | _IFF_UP))


@contextlib.contextmanager
def with_gpus(job: Job) -> Iterator[Job]:
    """Give the job its GPUs. Raises OSError where this node cannot run it."""
    if not job.interpreter.python.exists():
        raise OSError(f"this node does not see {job.interpreter.python}, or what it links to")
    if not (job.trial.gpu and job.gpu_locks):
        yield job
        return
    here = gpus.inventory()
    alike = gpus.of_kind(here, job.trial.gpu)
    if len(alike) < job.repro.gpu_count:
        got = ", ".join(gpu.name for gpu in here) or "no GPU"
        raise OSError(
            f"it was given {got}, and this search needs {job.repro.gpu_count} of {job.trial.gpu}; "
            "make the prefix ask for one kind of GPU"
        )
    with gpus.reserve(alike, job.repro.gpu_count, job.gpu_locks, _pause) as held:
        yield replace(job, gpus=held)


def _pause(seconds: float) -> None:
    if select.select([0], [], [], seconds)[0]:
        raise Abandoned


def unusable_gpus(job: Job, variables: Mapping[str, str]) -> str | None:
    """Say why this torch cannot drive the GPUs. Unchecked, it may quietly use the CPU."""
    if not (job.gpus and "torch" in job.trial.lock.versions):
        return None
    check = subprocess.run(
        [job.interpreter.python, "-c", _USE_EVERY_GPU],
        env=variables,
        cwd=variables["HOME"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=max(job.repro.timeout, 120),
    )
    if check.returncode == 0:
        return None
    errors = [line for line in check.stderr.splitlines() if "Error" in line] or ["no message"]
    if "imported" in check.stdout and not _MISMATCH.search(check.stderr):
        raise OSError(f"the GPU is faulty, or in use by another program ({errors[-1]})")
    return f"this torch cannot drive the GPU ({errors[-1]})"
