"""What changed between a baseline and a candidate, and the verdict that follows. Pure."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firstbad.probe.model import SCHEMA, Probe
from firstbad.signature import Outcome


class Change(StrEnum):
    REGRESSED = "regressed"
    BROKE = "broke"
    FIXED = "fixed"
    STILL_FAILING = "still-failing"
    UNCHANGED = "unchanged"
    UNTESTABLE = "untestable"

    @property
    def disqualifies(self) -> bool:
        return self in (Change.REGRESSED, Change.BROKE)


class Verdict(StrEnum):
    QUALIFIED = "qualified"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"


_CHANGES = {
    (Outcome.PASS, Outcome.PASS): Change.UNCHANGED,
    (Outcome.PASS, Outcome.FAIL): Change.REGRESSED,
    (Outcome.PASS, Outcome.OTHER): Change.BROKE,
    (Outcome.FAIL, Outcome.PASS): Change.FIXED,
    (Outcome.FAIL, Outcome.FAIL): Change.STILL_FAILING,
}


def change_between(baseline: Outcome, candidate: Outcome) -> Change:
    return _CHANGES.get((baseline, candidate), Change.UNTESTABLE)


@dataclass(frozen=True)
class Row:
    repro: str
    baseline: Probe
    candidate: Probe
    flaky: bool = False
    """The change did not show again on a second run."""

    @property
    def change(self) -> Change:
        if self.flaky:
            return Change.UNTESTABLE
        return change_between(self.baseline.outcome, self.candidate.outcome)

    @property
    def detail(self) -> str | None:
        """The error that explains the change."""
        if self.flaky:
            return "flaky: a second run gave another outcome"
        if self.candidate.outcome.testable and not self.baseline.outcome.testable:
            return f"baseline: {self.baseline.error}"
        return self.candidate.error


@dataclass(frozen=True)
class Qualification:
    candidate: str
    """Such as `transformers 4.41.0`, with whatever came along."""
    baseline: str | None
    rows: tuple[Row, ...]
    problem: str | None = None
    """Why the candidate could not be built at all."""
    warnings: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = field(default=(), repr=False)

    @property
    def status(self) -> Verdict:
        changes = [row.change for row in self.rows]
        if any(change.disqualifies for change in changes):
            return Verdict.REGRESSED
        if all(change is Change.UNTESTABLE for change in changes):
            return Verdict.INCONCLUSIVE
        return Verdict.QUALIFIED

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(row.change for row in self.rows)
        return {str(change): counted[change] for change in Change}

    @property
    def summary(self) -> str:
        if self.problem:
            return f"{self.candidate} does not build: {self.problem}"
        counts = [f"{n} {name}" for name, n in self.counts.items() if n or name == "untestable"]
        return f"{self.candidate} against {self.baseline}: {', '.join(counts)}."

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {
            "schema": SCHEMA,
            "status": str(self.status),
            "message": self.summary,
            "candidate": self.candidate,
            "baseline": self.baseline,
            "counts": self.counts,
            "rows": [
                {
                    "repro": row.repro,
                    "baseline": str(row.baseline.outcome),
                    "candidate": str(row.candidate.outcome),
                    "change": str(row.change),
                    "detail": row.detail,
                }
                for row in self.rows
            ],
            "warnings": list(self.warnings),
            "probes": [probe.to_dict() for probe in self.probes],
        }
