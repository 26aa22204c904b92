"""Tell a fault of the machine from a failure of the release."""

import re
from collections.abc import Sequence
from itertools import product

from firstbad.model.evidence import RankEvidence, Via

_OUT_OF_MEMORY, _KILLED = "ran out of memory", "was killed, most likely for lack of memory"
_FAULTS = {
    _OUT_OF_MEMORY: re.compile(
        r"^(\S*\.)?\w*MemoryError\b|(CUDA|HIP)( error:)? out of memory|Cannot allocate memory"
        r"|can't allocate memory|std::bad_alloc|out of shared memory"
        r"|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|Cuda failure (\d+ )?'out of memory'"
    ),
    _KILLED: re.compile(r"^Signal: SIGKILL$|DataLoader worker .* is killed by signal: Killed"),
    "was stopped from outside": re.compile(r"^Signal: SIG(TERM|INT|HUP)$|^KeyboardInterrupt"),
    "found its GPU busy or faulty": re.compile(
        r"busy or unavailable|uncorrectable (ECC|NVLink) error|fallen off the bus"
        r"|system not yet initialized|CUDA unknown error"
    ),
    "found /dev/shm too small": re.compile(
        r"(creating|attaching to) shared memory segment|insufficient shared memory"
        r"|posix_fallocate failed|unable to (write to file|allocate shared memory).*</torch_"
    ),
    "ran out of disk": re.compile(r"No space left on device|Disk quota exceeded"),
    "found its port taken": re.compile(r"(?i)address already in use|EADDRINUSE"),
    "could not reach the network": re.compile(
        r"Temporary failure in name resolution|Network is unreachable"
    ),
}


def machine_fault(failed: Sequence[RankEvidence], disk_full: bool, virtual: bool) -> str | None:
    """Say what the machine did to the ranks that failed, or to any process behind them."""
    for rank in (rank for rank in failed if not rank.recovered):
        for cause, (what, pattern) in product(rank.chain, _FAULTS.items()):
            # A virtual GPU is the probe's alone, so only the release can have filled it.
            if pattern.search(cause.error) and not (virtual and "CUDA out of" in cause.error):
                who = "The launcher" if rank.rank is None else f"Rank {rank.rank}"
                whose = f"A child of {who.lower()}" if cause.via is Via.CHILD else who
                return f"{whose} {what} ({cause.error.splitlines()[0][:200]})."
    # A library's own words for that vary: torch.save says "unexpected pos".
    if failed and disk_full:
        return "It failed with a disk full that it wrote to."
    return None


def is_of_memory(fault: str) -> bool:
    """Whether a fault may be one release's own appetite, and so no reason to end a search."""
    return _OUT_OF_MEMORY in fault or _KILLED in fault
