"""Evidence to outcome. Pure."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import StrEnum

from firstbad.evidence import Ending, Evidence, RankEvidence
from firstbad.fingerprint import Fingerprint


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    OTHER = "other"
    UNBUILDABLE = "unbuildable"
    SKIP = "skip"

    @property
    def testable(self) -> bool:
        return self in (Outcome.PASS, Outcome.FAIL)


# What a healthy rank says when a peer has died.
_ECHO = re.compile(
    r"Connection (closed|reset) by (remote )?peer|Broken pipe|remote process exited"
    r"|Connection was likely closed|Gloo connectFullMesh failed|ncclRemoteError"
)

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


@dataclass(frozen=True)
class Signature:
    """What this bug looks like. With neither `expect` nor `learned`, any failure."""

    expect: tuple[str, ...] = ()
    expect_in: str | None = None
    learned: Fingerprint | None = None

    @property
    def specific(self) -> bool:
        return bool(self.expect or self.learned)

    def matches(self, rank: RankEvidence) -> bool:
        if not rank.failed:
            return False
        if self.expect_in and not any(_names(self.expect_in, f.function) for f in rank.frames):
            return False
        if self.learned:
            return self.learned.matches(rank)
        if not self.expect:
            return True
        # Also without the type's module, which moves between releases.
        lines = (rank.error, rank.error[rank.type.rfind(".") + 1 :])
        return any(re.search(pattern, line) for pattern in self.expect for line in lines)

    def __str__(self) -> str:
        what = str(self.learned) if self.learned else " or ".join(self.expect) or "any failure"
        return f"{what} (in {self.expect_in})" if self.expect_in else what


def _names(wanted: str, function: str) -> bool:
    # A dump of a crash or a hang, and any Python before 3.11, has no class names.
    if "." not in wanted or "." not in function:
        return wanted.rpartition(".")[2] == function.rpartition(".")[2]
    return f".{function}".endswith(f".{wanted}")


@dataclass(frozen=True)
class Judgement:
    outcome: Outcome
    witness: RankEvidence | None = None
    """On `fail` the rank that shows the signature; otherwise the cause, if there is one."""


def is_echo(rank: RankEvidence) -> bool:
    return bool(_ECHO.search(rank.error))


def failures(evidence: Evidence) -> list[RankEvidence]:
    """The ranks that failed, the likeliest cause first."""
    failed = (rank for rank in evidence.ranks if rank.failed)
    return sorted(failed, key=lambda r: (is_echo(r), r.recovered, r.time, r.rank or 0))


def judge(evidence: Evidence, signature: Signature) -> Judgement:
    if evidence.invalid:
        return Judgement(Outcome.OTHER)
    failed = failures(evidence)
    match = next(filter(signature.matches, failed), None)
    skipped = next((rank for rank in evidence.ranks if rank.ending is Ending.SKIP), None)
    # A rank that skips leaves its peers to fail or hang for want of it.
    if skipped and not (match and signature.specific and not is_echo(match)):
        return Judgement(Outcome.SKIP, skipped)
    if match:
        return Judgement(Outcome.FAIL, match)
    if evidence.ranks and all(rank.ending is Ending.OK for rank in evidence.ranks):
        return Judgement(Outcome.PASS)
    return Judgement(Outcome.OTHER, failed[0] if failed else None)


def machine_fault(evidence: Evidence, signature: Signature) -> str | None:
    """What the machine did to this run, unless that is the very thing `expect` asks for."""
    failed = failures(evidence)
    if signature.expect and any(map(signature.matches, failed)):
        return None
    for rank in failed:
        for what, pattern in _FAULTS.items():
            if pattern.search(rank.error) and not rank.recovered:
                who = "The launcher" if rank.rank is None else f"Rank {rank.rank}"
                return f"{who} {what} ({rank.error.splitlines()[0][:200]})."
    # A library's own words for that vary: torch.save says "unexpected pos".
    if failed and evidence.disk_full:
        return "It failed with the disk of its temporary folder full."
    return None
