"""What virtual GPUs add to a probe, for repros of the catalogue that also run without any."""

from __future__ import annotations

import statistics
import tempfile

import firstbad

CASES = {
    "grad_accum_ddp": ("4.46.1", 2),
    "p_tuning_classifier": ("0.14.0", 1),
    "grad_accum_loss": ("4.45.2", 1),
}


def overhead(pairs: int) -> None:
    with tempfile.TemporaryDirectory() as home:
        for name, (version, gpus) in CASES.items():
            _seconds(name, version, gpus, home)  # builds the environment and its bytecode
            times = [[_seconds(name, version, n, home) for n in (0, gpus)] for _ in range(pairs)]
            plain, virtual = (statistics.median(side) for side in zip(*times, strict=True))
            ratios = sorted(after / before for before, after in times)
            spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            print(f"| `{name}` | {plain:.1f} s | {virtual:.1f} s | {spread} |")


def _seconds(name: str, version: str, gpus: int, home: str) -> float:
    probe = firstbad.run(name, version, gpus=gpus, device="cpu", rerun=True, home=home)
    if probe.outcome != "pass":
        raise RuntimeError(f"{name} with {gpus} GPUs: {probe.error}")
    return probe.seconds
