"""What the sandbox adds to a probe, against a run that is neither confined nor watched."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median, quantiles

from benchmarks.measure import firstbad, row, scratch

_KERNELS = Path(__file__).parents[1] / "tests" / "support" / "kernels.py"
_PROGRAMS = {
    "import urllib3": ["--package", "urllib3", "--version", "2.2.1"],
    "import torch, transformers": [
        *("--package", "transformers", "--version", "4.40.2", "--with", "torch==2.3.0"),
    ],
}
_KINDS = {"copy-on-write": "", "read-only": "unshare"}
"""Each with the system call to forbid, so that this machine gets that kind."""


def overhead(pairs: int) -> None:
    with scratch() as folder:
        for code, flags in _PROGRAMS.items():
            (script := folder / "program.py").write_text(code)
            run = ["run", str(script), *flags, "--rerun"]
            _seconds(folder, "", run)  # builds the environment and its bytecode
            bare, added = [], {kind: list[float]() for kind in _KINDS}
            for _ in range(10 * pairs):  # the difference is as small as the noise
                bare.append(_seconds(folder, "seccomp", [*run, "--no-sandbox"]))
                for kind, forbidden in _KINDS.items():
                    added[kind].append(_seconds(folder, forbidden, run) - bare[-1])
            row(f"`{code}`", f"{median(bare):.2f} s", *map(_spread, added.values()))


def _seconds(folder: Path, forbidden: str, arguments: Sequence[str]) -> float:
    prefix = [sys.executable, str(_KERNELS), "user" if os.getuid() else "root", forbidden]
    return firstbad(folder / "runs", *arguments, prefix=prefix).seconds


def _spread(seconds: Sequence[float]) -> str:
    low, middle, high = quantiles(seconds)
    return f"{middle:+.2f} s ({low:+.2f} to {high:+.2f})"
