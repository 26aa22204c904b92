"""Whether the supervisor's machine, which need not be firstbad's, is fit to run a job."""

import os
import re
import select
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import replace

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import Evidence
from firstbad.trials.gpus.holding import Holder
from firstbad.trials.supervisor import line
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.process.launch import Abandoned, launch_one
from firstbad.trials.supervisor.process.launchers import Command
from firstbad.trials.supervisor.setting.workplace import Workplace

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


def run_here(job: Job, run: Callable[[Job], Evidence]) -> Evidence:
    """Run a job, on GPUs of this node's choosing if it asks so. Raises OSError if it cannot."""
    if not job.interpreter.python.exists():
        raise OSError(f"this node does not see {job.interpreter.python}, or what it links to")
    if job.trial.gpu and job.gpu_locks:
        holder = Holder(job.gpu_locks, _pause, line.notice)
        return holder.run(job.trial, lambda gpus: run(replace(job, gpus=gpus)))
    return run(job)


def _pause(seconds: float) -> None:
    if select.select([0], [], [], seconds)[0]:
        raise Abandoned


def unusable_gpus(job: Job, place: Workplace, variables: Mapping[str, str]) -> str | None:
    """Say why this torch cannot drive the GPUs. Unchecked, it may quietly use the CPU."""
    version, checked = job.trial.lock.versions.get("torch"), (job.interpreter.python, job.gpus)
    if not (job.trial.gpu and version) or checked in _driven:
        return None
    if not os.path.exists("/dev/nvidia-uvm") and shutil.which("nvidia-modprobe"):
        # CUDA runs this at its first use after a boot, and in a sandbox it has no rights.
        subprocess.run(
            ["nvidia-modprobe", "-u", "-c=0"], capture_output=True, stdin=subprocess.DEVNULL
        )
    check = Command(0, (str(job.interpreter.python), "-c", _USE_EVERY_GPU))
    unobserved = {**variables, "FIRSTBAD_INSTRUMENTS": ""}
    code, said = launch_one(place, check, unobserved, place.scratch, _PATIENCE)
    if "imported" not in said.splitlines():
        return None  # the probe will fail to import it too, on any device
    # After that warning a simple kernel may still run, and cuBLAS or NCCL then fail.
    mismatch = _UNSUPPORTED.search(said) or (code != 0 and _MISMATCH.search(said))
    if mismatch:
        why = mismatch[0].rpartition("Warning: ")[2].strip()
        return f"torch {version} cannot drive the {job.trial.gpu} ({one_line(why)})"
    if code != 0:
        errors = [one for one in said.splitlines() if "Error" in one] or ["it does not answer"]
        raise OSError(f"the GPU is faulty, or in use by another program ({errors[-1]})")
    _driven.add(checked)
    return None
