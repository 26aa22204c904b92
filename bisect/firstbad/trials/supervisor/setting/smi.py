"""The nvidia-smi that a probe on virtual GPUs finds first on its PATH."""

import shlex
import sys
from pathlib import Path

from firstbad.trials.supervisor.job import INSIDE, Job

FOLDER = "gpu-tools"
_START = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from _firstbad.virtual.libraries.monitoring.smi import main; main()"
)


def script(python: str, inside: str, count: int, memory: float | None) -> str:
    """Write it, from the shell's words for a Python and for the folder that holds `_firstbad`.

    It knows the GPUs by itself, since a program may start it with next to no variables.
    """
    return (
        "#!/bin/sh\n"
        f"export FIRSTBAD_GPUS={count} FIRSTBAD_GPU_MEMORY={memory or ''}\n"
        'export FIRSTBAD_RECORDS="${FIRSTBAD_RECORDS:-/dev/null}"\n'
        f'exec {python} -B -I -S -c {shlex.quote(_START)} {inside} "$@"\n'
    )


def write(job: Job, scratch: Path) -> None:
    path = scratch / FOLDER / "nvidia-smi"
    path.parent.mkdir(exist_ok=True)
    python, inside = shlex.quote(sys.executable), shlex.quote(str(INSIDE))
    path.write_text(script(python, inside, job.trial.virtual_gpus, job.repro.gpu_memory))
    path.chmod(0o755)
