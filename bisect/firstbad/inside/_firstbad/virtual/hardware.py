"""What the virtual GPUs are. Known without torch, since nvidia-smi tells of them too."""

from __future__ import annotations

import os

NAME = "Virtual GPU"
CAPABILITY = (8, 0)
COUNT = int(os.environ.get("FIRSTBAD_GPUS", 1))
MEMORY = int(float(os.environ.get("FIRSTBAD_GPU_MEMORY") or 80) * 2**30)


def uuid(gpu: int) -> str:
    return f"00000000-0000-0000-0000-{gpu:012}"


def named() -> list[int]:
    """List the GPUs that CUDA_VISIBLE_DEVICES leaves, by their numbers on the virtual machine."""
    words = os.environ.get("CUDA_VISIBLE_DEVICES")
    # Where there are real GPUs too, an empty value is how firstbad hides those.
    if words is None or (not words and "FIRSTBAD_HIDES_GPUS" in os.environ):
        return list(range(COUNT))
    found = []
    for at, word in enumerate(map(str.strip, words.split(","))):
        # Whichever GPUs a program names, the virtual machine has them.
        if not (word.isdecimal() or word.startswith(("GPU-", "MIG-"))):
            break
        is_ours = word.startswith(f"GPU-{uuid(0)[:-12]}") and word[-12:].isdecimal()
        found.append(int(word) if word.isdecimal() else int(word[-12:]) if is_ours else at)
    return found[:COUNT]
