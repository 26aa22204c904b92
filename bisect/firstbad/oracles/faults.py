"""Tell a fault of the machine from a failure of the release."""

import re
from collections.abc import Sequence

from firstbad.model.evidence import RankEvidence

_FAULTS = {
    "ran out of memory": re.compile(
        r"^(\S*\.)?\w*MemoryError\b|(CUDA|HIP)( error:)? out of memory|Cannot allocate memory"
        r"|can't allocate memory|std::bad_alloc|out of shared memory"
    ),
    "was killed, most likely for lack of memory": re.compile(
        r"^Signal: SIGKILL$|DataLoader worker .* is killed by signal: Killed"
    ),
    "was stopped from outside": re.compile(r"^Signal: SIG(TERM|INT|HUP)$|^KeyboardInterrupt"),
    "ran out of disk": re.compile(r"No space left on device|Disk quota exceeded"),
    "found its port taken": re.compile(r"(?i)address already in use|EADDRINUSE"),
    "could not reach the network": re.compile(
        r"Temporary failure in name resolution|Network is unreachable"
    ),
}


def machine_fault(failed: Sequence[RankEvidence], disk_full: bool) -> str | None:
    """Say what the machine did to the ranks that failed, if it did anything."""
    for rank in failed:
        for what, pattern in _FAULTS.items():
            if pattern.search(rank.error) and not rank.recovered:
                who = "The launcher" if rank.rank is None else f"Rank {rank.rank}"
                return f"{who} {what} ({rank.error.splitlines()[0][:200]})."
    # A library's own words for that vary: torch.save says "unexpected pos".
    if failed and disk_full:
        return "It failed with the disk of its temporary folder full."
    return None
