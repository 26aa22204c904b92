"""What virtual GPUs add to a launch's evidence: gaps and approximations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import Cause, Ending, RankEvidence
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.readers.processes import Process

# What reaches the driver, or finds none.
_DRIVER = re.compile(
    r"Found no NVIDIA driver|not compiled with CUDA|driver version is insufficient|libcuda\.so"
    r"|no CUDA-capable device|0 active drivers|CUDA_HOME|not linked with support for cuda"
    r"|Cannot access accelerator device|from the 'CUDA' backend|without ATen_cuda library"
    r"|Tried to instantiate dummy base class|NVML Shared Library Not Found|kernels-community/"
)
# An extension's own check, for which a virtual GPU's tensor is on the host.
_EXTENSION = re.compile(r"(?i)must be (a |on )?(CUDA|GPU)|is_cuda\(\)|CHECK_(CUDA|DEVICE)")
_NO_GPU = re.compile(
    r"No CUDA GPUs are available|only supported with GPUs|doesn't have NCCL built in"
    r"|torch\.cuda\.is_available\(\) is False|has no attribute '_cuda_\w+'|No supported gpu backend"
)


def with_gaps(
    job: Job, processes: Sequence[Process], ranks: list[RankEvidence]
) -> list[RankEvidence]:
    """Turn a launch that met the limits of its set-up into a skip."""
    failed = [rank for rank in ranks if rank.failed]
    if job.trial.virtual_gpus:
        recorded = (record["call"] for process in processes for record in process.all("gap"))
        noticed = (_named(cause) for rank in failed for cause in rank.chain if _is_gap(cause))
        if call := next(recorded, None) or next(noticed, None):
            text = failed[0].traceback if failed else ""
            return [RankEvidence(0, Ending.SKIP, "Skip", f"needs a real GPU: {call}", (), text)]
    elif job.trial.setup_is_ours:
        for rank in failed:
            if any(_DRIVER.search(c.error) or _NO_GPU.search(c.error) for c in rank.chain):
                # The failures stay, for an `expect` that names one.
                said = f"needs a GPU: {one_line(rank.error)}"
                return [
                    replace(rank, ending=Ending.SKIP, type="Skip", message=said, causes=()),
                    *ranks,
                ]
    return ranks


def approximations(job: Job, processes: Sequence[Process]) -> Iterator[str]:
    used = job.trial.virtual_gpus and any(process.all("emulated") for process in processes)
    if used and "kernels" in job.trial.lock.versions:
        yield "An approximation on virtual GPUs: the Hub's CUDA kernels were turned off."
    for record in (record for process in processes for record in process.all("approximation")):
        yield f"An approximation on virtual GPUs: {record['what']}."


def _is_gap(cause: Cause) -> bool:
    in_python = bool(cause.frames and re.search(r"\b(assert|raise)\b", cause.frames[-1].code))
    return bool(_DRIVER.search(cause.error) or (_EXTENSION.search(cause.error) and not in_python))


def _named(cause: Cause) -> str:
    frame = cause.frames[-1] if cause.frames else None
    call = f"{frame.code or frame.function} in {frame.file}" if frame else "a call"
    return f"{one_line(call)} ({one_line(cause.error)})"
