"""Choose the one kind of real GPU that a repro gets, or say why it gets none. Pure."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from packaging.version import Version

from firstbad.model.basics.text import counted
from firstbad.model.repro import Repro
from firstbad.trials.gpus.inventory import Gpu, Inventory, Pool

# Of the default wheels for Linux on x86-64: the first torch, its CUDA, and the lowest and highest
# compute capability that it has kernels for. Those also serve later GPUs of the same major.
_BUILDS = (
    ("1.13", "11.7", (3, 7), (8, 6)),
    ("2.1", "12.1", (5, 0), (9, 0)),
    ("2.5", "12.4", (5, 0), (9, 0)),
    ("2.7", "12.6", (5, 0), (9, 0)),
    ("2.8", "12.8", (7, 0), (12, 0)),
    ("2.11", "13.0", (7, 5), (12, 0)),
)
_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}


@dataclass(frozen=True)
class Choice:
    kind: str | None = None
    count: int = 0
    """How many each probe gets."""
    slots: int = 0
    """How many probes fit at once."""
    driver: str = ""


def choose(
    repro: Repro, machines: Sequence[Inventory], passed_over: Collection[str] = ()
) -> Choice:
    """Prefer a kind that is free, then the one that most probes fit on, then the newest."""
    counts = [repro.gpu_count]
    if repro.gpus is None and repro.setup is None and repro.likely_gpus > repro.gpu_count:
        counts.insert(0, repro.likely_gpus)
    for wanted in counts:
        fitting: dict[str, list[tuple[Inventory, Pool, int]]] = defaultdict(list)
        for machine in machines:
            for kind, pool in machine.pools(repro).items():
                count = _count(repro, machine, pool, wanted)
                if count and kind not in passed_over:
                    fitting[kind].append((machine, pool, count))
        if fitting:
            kind = max(fitting, key=lambda kind: _merit(fitting[kind]))
            machine, _, count = fitting[kind][0]
            return Choice(kind, count, _merit(fitting[kind])[1], machine.driver)
    return Choice()


def shortfall(repro: Repro, machines: Sequence[Inventory], where: str) -> str:
    """Say why `choose` found nothing, as the end of a sentence that begins with what needs it."""
    count = repro.gpu_count
    needs = f"needs {counted(count, 'GPU')}{' of one kind' * (count > 1)}"
    pools = [pool for machine in machines for pool in machine.pools(repro).values()]
    most = max(map(len, pools), default=0)
    if trouble := next((machine.trouble for machine in machines if machine.trouble), ""):
        return f"{needs}, and {where} offers none: {trouble}"
    if repro.gpu_ids and most < len(repro.gpu_ids) and not any(m.assigned for m in machines):
        return f"needs the GPUs {','.join(repro.gpu_ids)}, and {where} offers {most} of those"
    if any(gpu.is_slice for pool in pools for gpu in pool):
        return f"{needs}, and {where} has MIG slices, which serve only one process on one GPU"
    return f"{needs}, and {where} offers {most}"


def _count(repro: Repro, machine: Inventory, pool: Pool, wanted: int) -> int:
    """Count the GPUs that a probe takes of a pool. 0 if that will not do."""
    if repro.gpu_ids and repro.gpus is None and not machine.assigned:
        # It sees all that it chose, and like CUDA overlooks those at the end that are not there.
        wanted = max(len(pool), min(repro.ranks, len(repro.gpu_ids)))
    # A process sees one slice at most, and NCCL does not work between slices.
    if any(gpu.is_slice for gpu in pool) and max(wanted, repro.ranks) > 1:
        return 0
    return wanted if len(pool) >= wanted else 0


def _merit(fits: Sequence[tuple[Inventory, Pool, int]]) -> tuple[bool, int, tuple[int, ...], int]:
    is_free = any(sum(not gpu.busy for gpu in pool) >= count for _, pool, count in fits)
    slots, gpu = sum(len(pool) // count for _, pool, count in fits), fits[0][1][0]
    return is_free, slots, gpu.capability, gpu.memory


def cannot_drive(torch: str, gpu: Gpu, driver: str) -> str | None:
    """Foretell from its version why a torch cannot drive a GPU. A probe asks torch itself."""
    known = [build for build in _BUILDS if Version(build[0]) <= Version(torch)]
    _, cuda, lowest, highest = (known or _BUILDS)[-1 if known else 0]
    if gpu.capability and not lowest <= gpu.capability < (highest[0] + 1,):
        low, high, own = (".".join(map(str, one)) for one in (lowest, highest, gpu.capability))
        return f"it has kernels for compute capability {low} to {high}, and the {gpu.name} is {own}"
    needed, major = _OLDEST_DRIVER[cuda.partition(".")[0]], driver.partition(".")[0]
    if major.isdecimal() and int(major) < needed:
        return f"its CUDA {cuda} needs the driver {needed} or later, and this is {driver}"
    return None
