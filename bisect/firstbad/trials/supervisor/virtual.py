"""What virtual GPUs add to a launch's evidence: mismatched collectives, gaps and approximations."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.model.evidence import MISMATCH, Cause, Ending, Frame, RankEvidence
from firstbad.model.text import one_line
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.processes import Process, Record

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


def mismatch(process: Process) -> RankEvidence:
    """Describe a rank that stopped because a peer entered another collective, or had ended."""
    record = process.last("mismatch")
    calls = sorted(filter(None, [record["own"], record["other"]]), key=lambda call: call["rank"])
    who = [f"rank {call['rank']} called {_call(call)}" for call in calls]
    if len({call["channel"].partition(":")[0] for call in calls}) > 1:
        who[-1] += " in another group"
    if record["ended"]:
        who.append(f"rank {record['ended'][0]} had ended without it")
    places = [f"Rank {call['rank']} called it from {_place(call)}." for call in calls]
    message = "\n".join([", but ".join(who), *places])
    stacks = [f"Rank {call['rank']}, in {_call(call)}:\n{_stack(call)}" for call in calls]
    text = "\n".join([*stacks, f"{MISMATCH}: {message}\n"])
    # Every rank tells it alike, so that the signature does not depend on which came first.
    frames, rank = _frames(calls[0]), record["own"]["rank"]
    return RankEvidence(rank, Ending.EXCEPTION, MISMATCH, message, frames, text, record["time"])


def last_collective(folder: Path, pid: int) -> str:
    """Say which collective a process entered last, if it entered any."""
    stacks: dict[int, object] = {}
    call: Record = {}
    with contextlib.suppress(FileNotFoundError), (folder / f"{pid}.calls").open() as lines:
        for call in (json.loads(line) for line in lines if line.endswith("\n")):
            call["frames"] = stacks.setdefault(call["stack"], call.get("frames"))
    if not call:
        return ""
    return f"Its last collective, number {call['number'] + 1}: {_call(call)} from {_place(call)}\n"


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


def _call(call: Record) -> str:
    return f"{call['name']} of {call['what']}" if call["what"] else str(call["name"])


def _frames(call: Record) -> tuple[Frame, ...]:
    return tuple(frame for frame in (Frame(*one) for one in call["frames"]) if not frame.is_ours)


def _place(call: Record) -> str:
    """Name the innermost caller outside torch."""
    frames = _frames(call)
    outside = [f for f in frames if not re.search(r"site-packages/torch/|^stdlib/", f.file)]
    frame = (outside or frames or [Frame("?", 0, "?")])[-1]
    return f"{frame.function} ({frame.file}:{frame.line})"


def _stack(call: Record) -> str:
    frames = _frames(call)
    return "\n".join(
        f'  File "{f.file}", line {f.line}, in {f.function}\n    {f.code}' for f in frames
    )
