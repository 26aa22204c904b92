"""What changed between a baseline and a candidate, and whether that qualifies it."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firstbad.model.measure import Measure
from firstbad.model.probe import Outcome, Probe
from firstbad.model.serial import SCHEMA, as_json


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


class QualificationStatus(StrEnum):
    QUALIFIED = "qualified"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"


_CHANGES = {
    (Outcome.PASS, Outcome.PASS): Change.UNCHANGED,
    (Outcome.PASS, Outcome.FAIL): Change.REGRESSED,
    (Outcome.PASS, Outcome.OTHER): Change.BROKE,
    (Outcome.FAIL, Outcome.PASS): Change.FIXED,
    (Outcome.FAIL, Outcome.OTHER): Change.BROKE,
    (Outcome.FAIL, Outcome.FAIL): Change.STILL_FAILING,
}


@dataclass(frozen=True)
class Row:
    repro: str
    baseline: Probe
    candidate: Probe
    flaky: bool = False
    """The change did not show again on a second run."""
    new_failure: str | None = None
    """An error that only the candidate has, though the outcomes do not show that."""
    not_run: tuple[str, ...] = ()
    """Tests that pass on the baseline, and that the candidate skips or never gets to."""
    measure: Measure | None = None

    @property
    def change(self) -> Change:
        if self.flaky or self._is_idle or self.not_run:
            return Change.UNTESTABLE
        change = _CHANGES.get((self.baseline.outcome, self.candidate.outcome), Change.UNTESTABLE)
        return Change.BROKE if self.new_failure and change is not Change.REGRESSED else change

    @property
    def may_be_worse(self) -> bool:
        """Whether it is untestable in a way that the candidate may be the cause of."""
        if self.change is not Change.UNTESTABLE:
            return False
        before, after = self.baseline, self.candidate
        if self.not_run or (after.evidence and after.evidence.invalid):
            return True
        if after.outcome is Outcome.PASS:
            return self._is_idle and not (before.evidence and before.evidence.idle)
        return self.flaky or after.outcome is not before.outcome

    @property
    def detail(self) -> str | None:
        """The error that explains the change."""
        if self.flaky:
            return "flaky: a second run gave another outcome"
        if self._is_idle:
            return "no test ran"
        if self.not_run and self.candidate.outcome.testable:
            return f"no longer runs {len(self.not_run)} of its tests, such as {self.not_run[0]}"
        if self.new_failure:
            return self.new_failure
        if self.candidate.outcome.testable and not self.baseline.outcome.testable:
            return f"baseline: {self.baseline.error}"
        return self.candidate.error

    @property
    def _is_idle(self) -> bool:
        evidence = self.candidate.evidence
        return bool(evidence and evidence.idle and self.candidate.outcome is Outcome.PASS)

    def to_dict(self) -> dict[str, Any]:
        outcomes = {"baseline": self.baseline.outcome, "candidate": self.candidate.outcome}
        return as_json(self, "repro change detail measure", **outcomes)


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
    def status(self) -> QualificationStatus:
        changes = [row.change for row in self.rows]
        if any(change.disqualifies for change in changes):
            return QualificationStatus.REGRESSED
        if self._open or all(change is Change.UNTESTABLE for change in changes):
            return QualificationStatus.INCONCLUSIVE
        return QualificationStatus.QUALIFIED

    @property
    def measure(self) -> Measure | None:
        """That of the first row that regressed, or else of the first that has one."""
        rows = sorted(self.rows, key=lambda row: not row.change.disqualifies)
        return next((row.measure for row in rows if row.measure), None)

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(row.change for row in self.rows)
        return {str(change): counted[change] for change in Change}

    @property
    def summary(self) -> str:
        if self.problem:
            return f"{self.candidate} does not build: {self.problem}"
        counts = [f"{n} {name}" for name, n in self.counts.items() if n or name == "untestable"]
        summary = f"{self.candidate} against {self.baseline}: {', '.join(counts)}."
        return f"{summary} It may be worse in {', '.join(self._open)}." if self._open else summary

    @property
    def _open(self) -> list[str]:
        return [row.repro for row in self.rows if row.may_be_worse]

    def to_dict(self) -> dict[str, Any]:
        keys = "status candidate baseline counts rows measure warnings probes"
        return as_json(self, keys, schema=SCHEMA, message=self.summary)
