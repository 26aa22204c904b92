"""A probe: one trial with its outcome."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from firstbad.model.basics.serial import as_json
from firstbad.model.evidence import NEEDS_A_REAL_GPU, Device, Evidence, RankEvidence
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.sandbox import Sandbox
from firstbad.model.stand_ins import StandIn, merged


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    OTHER = "other"
    UNBUILDABLE = "unbuildable"
    SKIP = "skip"

    @property
    def testable(self) -> bool:
        return self in (Outcome.PASS, Outcome.FAIL)


class Role(StrEnum):
    SEARCH = "search"
    FIX = "fix"
    CONTROL = "control"
    SWAP = "swap"
    REPEAT = "repeat"
    LINE = "line"
    TRACE = "trace"
    ADVICE = "advice"
    MEASURE = "measure"
    SHRINK = "shrink"
    PATCH = "patch"


@dataclass(frozen=True)
class Hint:
    """What a command says when it ends without an answer."""

    tried: str
    """The Pythons, the dates and the devices of its runs."""
    next: str
    """The command line to run now."""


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
    """Why it is untestable or shows the bug, where no rank says so."""
    logs: Path | None = field(default=None, repr=False)
    subject: str = field(default="", repr=False)
    """The same for every run of one repro in one environment, its control included."""
    warnings: tuple[str, ...] = field(default=(), repr=False)
    """Of the command, where this probe is its whole answer."""
    hint: Hint | None = field(default=None, repr=False)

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
        if not self.witness:
            return self.reason
        return "\n".join(filter(None, [self.witness.error, self.witness.beside]))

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
    def sandbox(self) -> Sandbox | None:
        """The kind that it ran in; None if nothing ran."""
        return self.evidence.sandbox if self.evidence else None

    @property
    def measures(self) -> dict[str, float]:
        """Its time, memory and counts, by the names that `--compare` takes."""
        return self.evidence.costs if self.evidence else {}

    @property
    def stand_ins(self) -> tuple[StandIn, ...]:
        """What was replaced by something that can run here."""
        return self.evidence.stand_ins if self.evidence else ()

    @property
    def met_a_gap(self) -> bool:
        """Whether it is a skip for what virtual GPUs lack."""
        return self.outcome is Outcome.SKIP and NEEDS_A_REAL_GPU in (self.error or "")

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
        date, logs = self.candidate.date, self.logs and str(self.logs)
        keys = "repro package version lock role outcome error rank cached seconds device gpu python"
        released = date and date.isoformat()
        data = as_json(self, keys, released=released, yanked=self.candidate.yanked, logs=logs)
        data |= {"measures": self.measures, "sandbox": self.sandbox and str(self.sandbox)}
        data |= as_json(self, "stand_ins")
        if self.hint:
            data["hint"] = vars(self.hint)
        return data | {"warnings": list(self.warnings)} if self.warnings else data


def stand_ins_of(probes: Iterable[Probe]) -> tuple[StandIn, ...]:
    return merged(one for probe in probes for one in probe.stand_ins)


class Probed:
    """An answer that rests on probes."""

    probes: tuple[Probe, ...]

    @property
    def stand_ins(self) -> tuple[StandIn, ...]:
        """What was replaced in any of them."""
        return stand_ins_of(self.probes)
