"""Whether the supervisor's machine, which need not be firstbad's, is fit to run a job."""

import contextlib
import fcntl
import re
import select
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping

from firstbad.model.evidence import Evidence
from firstbad.model.text import one_line
from firstbad.trials.gpus.holding import Holder
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.launch import Abandoned

_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_REQUEST = struct.Struct("16sH22x")
_MISMATCH = re.compile(
    r".*(no kernel image|invalid device function|unsupported toolchain|not compiled with CUDA"
    r"|driver on your system is too old|driver version is insufficient|is not compatible with"
    r"|forward compatibility was attempted|unsupported display driver|Found no NVIDIA driver).*"
)
_UNSUPPORTED = re.compile(r".* is not compatible with the current PyTorch installation")
_PATIENCE = 120
_driven: set[object] = set()
"""The environments that have passed the check, each with its GPUs."""
_USE_EVERY_GPU = """
import torch
print("imported", flush=True)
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


def run_here(job: Job, run: Callable[[Job], Evidence]) -> Evidence:
    """Run a job, on GPUs of this node's choosing if it asks so. Raises OSError if it cannot."""
    if not job.interpreter.python.exists():
        raise OSError(f"this node does not see {job.interpreter.python}, or what it links to")
    if job.trial.gpu and job.gpu_locks:
        return Holder(job.gpu_locks, _pause).run(job, run)
    return run(job)


def _pause(seconds: float) -> None:
    if select.select([0], [], [], seconds)[0]:
        raise Abandoned


def unusable_gpus(job: Job, variables: Mapping[str, str]) -> str | None:
    """Say why this torch cannot drive the GPUs. Unchecked, it may quietly use the CPU."""
    version, checked = job.trial.lock.versions.get("torch"), (job.interpreter.python, job.gpus)
    if not (job.trial.gpu and version) or checked in _driven:
        return None
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        with subprocess.Popen(
            [job.interpreter.python, "-c", _USE_EVERY_GPU],
            env=variables,
            cwd=variables["HOME"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as check:
            with contextlib.suppress(subprocess.TimeoutExpired):
                check.wait(_PATIENCE)
            check.kill()
        output.seek(0)
        said = output.read()
    if "imported" not in said.splitlines():
        return None  # the probe will fail to import it too, on any device
    # After that warning a simple kernel may still run, and cuBLAS or NCCL then fail.
    mismatch = _UNSUPPORTED.search(said) or (check.returncode and _MISMATCH.search(said))
    if mismatch:
        why = mismatch[0].rpartition("Warning: ")[2].strip()
        return f"torch {version} cannot drive the {job.trial.gpu} ({one_line(why)})"
    if check.returncode:
        errors = [line for line in said.splitlines() if "Error" in line] or ["it does not answer"]
        raise OSError(f"the GPU is faulty, or in use by another program ({errors[-1]})")
    _driven.add(checked)
    return None
