"""Which GPUs there are, whether a repro gets them, and who holds which."""

import contextlib
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from firstbad.environments.flocks import try_lock
from firstbad.model.errors import BadInput


@dataclass(frozen=True)
class Gpu:
    id: str
    """As CUDA_VISIBLE_DEVICES names it."""
    name: str


Survey = Callable[[], Sequence[Sequence[Gpu]]]
"""Lists the GPUs of each machine. It is called only if they matter."""


def inventory() -> tuple[Gpu, ...]:
    """List the GPUs that this process may use."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible == "" or not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return ()
    return parse_inventory(listing.stdout, visible)


def parse_inventory(listing: str, visible: str | None) -> tuple[Gpu, ...]:
    rows = [[cell.strip() for cell in line.split(",", 2)] for line in listing.splitlines()]
    cards = {row[0]: Gpu(row[1], row[2]) for row in rows if len(row) == 3}
    if visible is None:
        return tuple(cards.values())
    chosen = []
    for word in map(str.strip, visible.split(",")):
        named = [gpu for gpu in cards.values() if word[:4] == "GPU-" and gpu.id.startswith(word)]
        if word.startswith("MIG-"):
            chosen.append(Gpu(word, "MIG"))
        elif word in cards or named:
            chosen.append(cards.get(word) or named[0])
        else:
            break  # as CUDA does at the first entry that it does not know
    return tuple(dict.fromkeys(chosen))


def kind_for(
    machines: Survey, device: str, ranks: int, has_torch: bool, where: str = "this machine"
) -> str | None:
    """Choose the kind that most such probes fit on, each on one machine; None for the CPU."""
    if device == "cpu" or (device == "auto" and not has_torch):
        return None
    slots: Counter[str] = Counter()
    most = 0
    for gpus in machines():
        for kind, count in Counter(gpu.name for gpu in gpus).items():
            slots[kind] += count // ranks
            most = max(most, count)
    if most >= ranks:
        return max(sorted(slots), key=slots.__getitem__)
    if device == "cuda":
        raise BadInput(
            f"--device cuda needs {ranks} GPU{'s of one kind' * (ranks > 1)}, "
            f"and {where} offers {most}. Use --device cpu for virtual ones."
        )
    return None


def of_kind(gpus: Sequence[Gpu], kind: str) -> tuple[Gpu, ...]:
    return tuple(gpu for gpu in gpus if gpu.name == kind)


@contextlib.contextmanager
def reserve(
    gpus: Sequence[Gpu], count: int, folder: Path, pause: Callable[[float], None]
) -> Iterator[tuple[str, ...]]:
    """Hold `count` of the GPUs against every other probe on this cache, waiting if need be."""
    while True:
        with contextlib.ExitStack() as held:
            mine: list[str] = []
            for gpu in gpus:
                lock = folder / f"{gpu.id.replace('/', '-')}.lock"
                if len(mine) < count and held.enter_context(try_lock(lock)):
                    mine.append(gpu.id)
            if len(mine) == count or not gpus:
                yield tuple(mine)
                return
        # Nothing is held while waiting, and waiters fall out of step, so none blocks another.
        pause(0.05 + os.urandom(1)[0] / 1000)
