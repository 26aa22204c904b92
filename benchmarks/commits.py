"""A search among commits, against `git bisect run` with an editable install."""

from __future__ import annotations

import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median

from uv import find_uv_bin

from benchmarks.measure import firstbad, row, scratch, times_as_fast
from firstbad.commands.inputs.catalog import locate

_URL = "https://github.com/huggingface/accelerate"
_REPRO, _GOOD, _BAD = "dataloader_pickle", "v0.33.0", "v0.34.0"
_DATES = ["--exclude-newer=2024-09-04"] + [
    f"--exclude-newer-package={name}=false" for name in ("torch", "triton", "nvidia-nccl-cu12")
]


def compare(pairs: int) -> None:
    theirs, ours = [], []
    with scratch() as folder:
        clone = folder / "accelerate"
        _run(folder, "git", "clone", _URL, clone)
        _by_hand(clone, folder / "downloads")
        arguments = ["bisect", _REPRO, "--repo", str(clone), "--good", _GOOD, "--bad", _BAD]
        for pair in range(pairs):
            for side in ("git", "firstbad")[:: -1 if pair % 2 else 1]:
                os.sync()
                if side == "git":
                    began = time.perf_counter()
                    commit, steps = _by_hand(clone, folder / f"venv-{pair}")
                    theirs.append(time.perf_counter() - began)
                else:
                    timed = firstbad(folder / str(pair), *arguments, "--device", "cpu", "--json")
                    ours.append(timed.seconds)
                    answer = json.loads(timed.output.read_text())
            if answer["first_bad"] != commit:
                raise RuntimeError(f"git says {commit}, firstbad: {answer['message']}")
    row(
        f"The commit of `{_REPRO}`",
        f"git {median(theirs):.1f} s for {steps} runs",
        f"firstbad {median(ours):.1f} s for {len(answer['probes'])} runs",
        times_as_fast(theirs, ours),
    )


def _by_hand(clone: Path, venv: Path) -> tuple[str, int]:
    """The first bad commit, and the number of steps. git takes both ends on trust."""
    uv = find_uv_bin()
    _run(clone, "git", "checkout", _BAD)
    _run(clone, uv, "venv", "--no-project", venv)
    _run(clone, uv, "pip", "install", "-p", venv, *_DATES, "-e", ".", "torch==2.3.0")
    _run(clone, "git", "bisect", "start", _BAD, _GOOD)
    said = _run(clone, "git", "bisect", "run", venv / "bin" / "python", locate(_REPRO))
    commit = _run(clone, "git", "rev-parse", "refs/bisect/bad").strip()
    _run(clone, "git", "bisect", "reset")
    return commit, sum(line.startswith("running") for line in said.splitlines())


def _run(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
