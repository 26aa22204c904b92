"""The baseline: what a careful engineer does by hand.

Both ends, then a binary search. Each step is a new venv, a dated install and the launcher. The
list of releases and their dates is given to the loop for free.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from uv import find_uv_bin

from firstbad.model.packages.candidate import Candidate
from firstbad.model.repro import Launcher, Repro, name_of
from firstbad.trials.supervisor.job import INSIDE

# firstbad's virtual GPUs, without its capture of failures.
_EMULATION = "from _firstbad import loopback, virtual\nloopback.install()\nvirtual.install()\n"
_NEEDS_OF_TORCH = ("triton", "nvidia-nccl-cu12")


@dataclass(frozen=True)
class Loop:
    repro: Repro
    releases: Sequence[Candidate]
    """From the good end to the bad end."""
    folder: Path

    def bisect(self) -> tuple[str, int]:
        """The first bad release, and the number of steps."""
        good, bad, steps = 0, len(self.releases) - 1, 2
        if self.passes(self.releases[bad]) or not self.passes(self.releases[good]):
            raise RuntimeError(f"{self.repro.name}: the ends are not good and bad")
        while bad - good > 1:
            middle, steps = (good + bad) // 2, steps + 1
            good, bad = (middle, bad) if self.passes(self.releases[middle]) else (good, middle)
        return self.releases[bad].version, steps

    def install(self, release: Candidate) -> Path:
        assert release.date
        venv, uv = Path(tempfile.mkdtemp(dir=self.folder)), find_uv_bin()
        day = f"--exclude-newer={release.date + timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"
        exempt = [*map(name_of, self.repro.hold), *_NEEDS_OF_TORCH] if self.repro.hold else []
        dates = [day, *(f"--exclude-newer-package={name}=false" for name in exempt)]
        wanted = [f"{release.package}=={release.version}", *self.repro.dependencies]
        subprocess.run([uv, "venv", "-q", "--no-project", venv], check=True)
        install = ["pip", "install", "-q", "-p", str(venv), *dates, *wanted, *self.repro.hold]
        subprocess.run([uv, *install], check=True, capture_output=True)
        return venv

    def passes(self, release: Candidate) -> bool:
        repro, venv = self.repro, self.install(release)
        variables = os.environ | {"WANDB_MODE": "offline", "GLOO_SOCKET_IFNAME": "lo"}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        launcher, ranks = ["python"], str(repro.ranks)
        if repro.ranks > 1:
            (venv / "hooks").mkdir()
            (venv / "hooks" / "sitecustomize.py").write_text(_EMULATION)
            variables |= {"PYTHONPATH": f"{venv / 'hooks'}:{INSIDE}", "FIRSTBAD_RECORDS": str(venv)}
            variables |= {
                "CUDA_VISIBLE_DEVICES": "",
                "FIRSTBAD_HIDES_GPUS": "1",
                "FIRSTBAD_GPUS": ranks,
            }
            launcher = ["torchrun", "--nproc_per_node", ranks]
        if repro.launcher is Launcher.ACCELERATE:
            launcher = ["accelerate", "launch", *repro.launcher_args, "--num_processes", ranks]
        command = [str(venv / "bin" / launcher[0]), *launcher[1:], repro.origin]
        return not subprocess.run(command, cwd=venv, env=variables, capture_output=True).returncode
