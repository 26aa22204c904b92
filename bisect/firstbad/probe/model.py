"""A probe: one run of a repro on one candidate, judged."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from firstbad.environments.lock import Lock
from firstbad.evidence import Device, Evidence, RankEvidence
from firstbad.releases.model import Candidate
from firstbad.signature import Outcome

SCHEMA = 1


class Role(StrEnum):
    SEARCH = "search"
    FIX = "fix"
    CONTROL = "control"
    SWAP = "swap"
    REPEAT = "repeat"
    LINE = "line"
    TRACE = "trace"


@dataclass(frozen=True)
class Probe:
    repro: str
    candidate: Candidate = field(repr=False)
    role: Role
    outcome: Outcome
    cached: bool
    locked: Lock | None = field(default=None, repr=False)
    evidence: Evidence | None = field(default=None, repr=False)
    witness: RankEvidence | None = field(default=None, repr=False)
    """On `fail` the rank that shows the signature; otherwise the cause, if there is one."""
    reason: str | None = None
    """Why it is untestable, where no rank says so."""
    logs: Path | None = field(default=None, repr=False)

    @property
    def package(self) -> str:
        return self.candidate.package

    @property
    def version(self) -> str:
        return self.candidate.version

    @property
    def lock(self) -> str | None:
        """The id in the name of its lock's file under `envs/`."""
        return self.locked.id if self.locked else None

    @property
    def python(self) -> str | None:
        return self.locked.python.version if self.locked else None

    @property
    def error(self) -> str | None:
        return self.witness.error if self.witness else self.reason

    @property
    def rank(self) -> int | None:
        return self.witness.rank if self.witness else None

    @property
    def seconds(self) -> float:
        return round(self.evidence.seconds, 3) if self.evidence else 0.0

    @property
    def device(self) -> Device:
        return self.evidence.device if self.evidence else Device.CPU

    @property
    def gpu(self) -> str | None:
        """The kind that each rank had."""
        return self.evidence.gpu if self.evidence else None

    @property
    def timed_out(self) -> bool:
        return bool(self.evidence and self.evidence.timed_out)

    @property
    def traceback(self) -> str | None:
        """The witness's traceback; for a hang, every rank's stack."""
        if self.evidence and self.evidence.timed_out:
            hung = (rank for rank in self.evidence.ranks if rank.traceback)
            return "\n".join(f"Rank {rank.rank}:\n{rank.traceback}" for rank in hung)
        return (self.witness.traceback or None) if self.witness else self.reason

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        date = self.candidate.date
        return {
            "repro": self.repro,
            "package": self.package,
            "version": self.version,
            "lock": self.lock,
            "role": str(self.role),
            "outcome": str(self.outcome),
            "error": self.error,
            "rank": self.rank,
            "cached": self.cached,
            "seconds": self.seconds,
            "device": str(self.device),
            "gpu": self.gpu,
            "python": self.python,
            "released": date.isoformat() if date else None,
            "yanked": self.candidate.yanked,
            "logs": str(self.logs) if self.logs else None,
        }
