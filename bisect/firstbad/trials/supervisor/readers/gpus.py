"""Read what GPUs add to a launch: gaps of virtual ones, mismatches on real ones, or their lack."""

import re
from collections.abc import Sequence
from dataclasses import replace

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import Cause, Ending, Evidence, RankEvidence
from firstbad.trials.supervisor.readers import collectives
from firstbad.trials.supervisor.readers.step import Reader, Refused, Step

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


class VirtualGpus(Reader):
    def read(self, step: Step) -> None:
        """Turn a launch that met a gap into a skip."""
        failed = [rank for rank in step.ranks if rank.failed]
        recorded = (record["call"] for record in step.all("gap"))
        noticed = (_named(cause) for rank in failed for cause in rank.chain if _is_gap(cause))
        if call := next(recorded, None) or next(noticed, None):
            said, text = f"needs a real GPU: {call}", failed[0].traceback if failed else ""
            step.instead = [RankEvidence(0, Ending.SKIP, "Skip", said, (), text)]

    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        rough = [record["what"] for step in steps for record in step.all("approximation")]
        if "kernels" in self.job.trial.lock.versions and any(s.all("emulated") for s in steps):
            rough.insert(0, "the Hub's CUDA kernels were turned off")
        said = (f"An approximation on virtual GPUs: {what}." for what in rough)
        return replace(run, remarks=(*run.remarks, *said))


class RealGpus(Reader):
    def read(self, step: Step) -> None:
        if chosen := tuple(dict.fromkeys(id for one in step.all("chose") for id in one["ids"])):
            reason = f"it chooses the GPUs {','.join(chosen)} for itself, and cannot have those"
            raise Refused(reason, chosen)
        step.ranks = collectives.with_mismatch(step.ranks, step.processes, step.folder, step.clean)


class NoGpus(Reader):
    def read(self, step: Step) -> None:
        """Turn a failure for want of a GPU into a skip, if firstbad chose to give it none."""
        if self.job.trial.virtual_gpus or not self.job.trial.setup_is_ours:
            return
        for rank in (one for one in step.ranks if one.failed):
            if any(_DRIVER.search(c.error) or _NO_GPU.search(c.error) for c in rank.chain):
                said = f"needs a GPU: {one_line(rank.error)}"
                skip = replace(rank, ending=Ending.SKIP, type="Skip", message=said, causes=())
                step.instead = [skip, *step.ranks]  # they stay, for an `expect` that names one
                return


def _is_gap(cause: Cause) -> bool:
    in_python = bool(cause.frames and re.search(r"\b(assert|raise)\b", cause.frames[-1].code))
    return bool(_DRIVER.search(cause.error) or (_EXTENSION.search(cause.error) and not in_python))


def _named(cause: Cause) -> str:
    frame = cause.frames[-1] if cause.frames else None
    call = f"{frame.code or frame.function} in {frame.file}" if frame else "a call"
    return f"{one_line(call)} ({one_line(cause.error)})"
