"""The environment variables of a probe.

They are built from a list of what may pass, not of what may not, so that no token, saved
configuration or PYTHONPATH of the caller reaches a probe unless the repro names it.
"""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from firstbad.model.launch import LOOPBACK
from firstbad.model.repro import Launcher, Repro
from firstbad.model.trial import Trial
from firstbad.trials.supervisor.inherited import inherited, matching
from firstbad.trials.supervisor.job import INSIDE, Job

# What the machine needs in order to load libraries and run them correctly.
_MACHINE = (
    "PATH", "USER", "LOGNAME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "CUDA_HOME",
    "CUDA_DEVICE_ORDER", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "SSL_CERT_*", "*_CA_BUNDLE",
)  # fmt: skip
_OWN = re.compile(
    r"HOME|TMPDIR|LANG|HF_HUB_OFFLINE|WANDB_MODE|CUDA_VISIBLE_DEVICES|FIRSTBAD_\w+"
    r"|(LOCAL_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)"
)
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
"""Of NVIDIA's GPUs, of AMD's, and of either under WSL."""


def passed_on(repro: Repro, caller: Mapping[str, str]) -> dict[str, str]:
    return matching(repro.pass_env, caller)


def of_the_machine(caller: Mapping[str, str]) -> dict[str, str]:
    return matching(_MACHINE, caller) | inherited(caller)


def is_hidden(name: str, trial: Trial) -> bool:
    """Whether a probe neither gets the caller's variable nor has one of its own of that name."""
    given = {*trial.passed, *dict(trial.repro.env), *of_the_machine({name: "1"})}
    return name not in given and not _OWN.fullmatch(name)


def keeps_hub_offline(trial: Trial) -> bool:
    declared = (*trial.repro.pass_env, *trial.passed, *dict(trial.repro.env))
    return not any(name.startswith("HF_") for name in declared)


def probe_variables(job: Job, scratch: Path, caller: Mapping[str, str]) -> dict[str, str]:
    interface = "lo0" if sys.platform == "darwin" else "lo"
    variables = of_the_machine(caller) | {
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "PYTHONNOUSERSITE": "1",
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": interface,
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    declared = {**job.trial.passed, **dict(job.repro.env)}
    if keeps_hub_offline(job.trial):
        variables["HF_HUB_OFFLINE"] = "1"
    elif hub := _hub_cache(job, declared):
        variables |= dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), str(hub))
    # The login that is saved beside the models is not for the probe.
    variables["HF_TOKEN_PATH"] = str(scratch / "home" / ".cache" / "huggingface" / "token")
    if job.repro.ranks > 1:  # as torchrun does
        variables["OMP_NUM_THREADS"] = "1"
        if job.trial.gpu:
            variables.setdefault(_error_handling(job), "1")
    variables |= declared

    interpreter = job.interpreter
    variables |= {
        "PATH": _joined(interpreter.python.parent, variables.get("PATH", os.defpath)),
        "PYTHONPATH": _joined(INSIDE, variables.get("PYTHONPATH")),
        "CUDA_VISIBLE_DEVICES": ",".join(job.gpus.visible),
        "FIRSTBAD_PROBE": job.token,
        "FIRSTBAD_INSIDE": str(INSIDE),
        "FIRSTBAD_SUPERVISOR": str(os.getpid()),
        "FIRSTBAD_MODULES": " ".join(interpreter.modules),
        "FIRSTBAD_SITE": str(interpreter.site),
        "FIRSTBAD_BYTECODE": str(interpreter.bytecode or ""),
        "FIRSTBAD_INSTRUMENTS": " ".join(job.trial.instruments),
    }
    if job.repro.command and job.repro.launcher is Launcher.DIRECT:
        variables["FIRSTBAD_RANKS"] = str(job.repro.ranks)
        variables["PATH"] = _joined(scratch / "bin", variables["PATH"])
    if job.repro.only:
        variables["FIRSTBAD_TESTS"] = str(scratch / "tests.json")
    if job.trial.gpu:
        variables["FIRSTBAD_HELD"] = ",".join([*job.gpus.visible, *job.gpus.aliases])
        if job.gpus.by_bus:
            variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if job.trial.virtual_gpus:
        variables.setdefault("USE_HUB_KERNELS", "0")  # or transformers fetches CUDA kernels
        variables["FIRSTBAD_GPUS"] = str(job.trial.virtual_gpus)
        variables["FIRSTBAD_GPU_MEMORY"] = str(job.repro.gpu_memory or "")
        if any(map(os.path.exists, _DEVICE_FILES)):
            variables["FIRSTBAD_HIDES_GPUS"] = "1"
        else:
            del variables["CUDA_VISIBLE_DEVICES"]  # libraries read it for themselves
    if job.trial.plain:
        variables["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
    return variables


def _hub_cache(job: Job, declared: Mapping[str, str]) -> Path | None:
    """Name a folder for the Hub's downloads, where they would otherwise go with the probe's home.

    The Hub's library checks each file's revision, and each of its releases has its own folder.
    """
    trial, shared = job.trial, job.interpreter.bytecode
    version = trial.lock.versions.get("huggingface-hub")
    has_one = any(re.fullmatch(r"(HF_)?HOME|\w+_CACHE(_HOME)?", name) for name in declared)
    if has_one or trial.plain or trial.candidate.package == "huggingface-hub":
        return None
    return shared.with_name("hub") / version if shared and version else None


def rank_variables(rank: int, ranks: int, port: int) -> dict[str, str]:
    """Return what torchrun gives each worker on one node."""
    return {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(ranks)),
        "GROUP_RANK": "0",
        "GROUP_WORLD_SIZE": "1",
        "ROLE_NAME": "default",
        "MASTER_ADDR": LOOPBACK,
        "MASTER_PORT": str(port),
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
    }


def _error_handling(job: Job) -> str:
    """Name the variable that lets NCCL's watchdog end a rank. torch 2.2 renamed it."""
    is_old = re.match(r"1\.|2\.[01]\.", job.trial.lock.versions.get("torch", ""))
    return "NCCL_ASYNC_ERROR_HANDLING" if is_old else "TORCH_NCCL_ASYNC_ERROR_HANDLING"


def _joined(first: Path, rest: str | None) -> str:
    return f"{first}{os.pathsep}{rest}" if rest else str(first)
