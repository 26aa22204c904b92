"""The oracle that knows a bug by its error."""

import re
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

from firstbad.model.evidence import MISMATCH, Device, Ending, Evidence, RankEvidence
from firstbad.model.probe import Outcome
from firstbad.oracles.faults import machine_fault
from firstbad.oracles.fingerprint import Fingerprint
from firstbad.oracles.lacks import lack_of, lacks_an_own_module
from firstbad.oracles.oracle import Oracle, Runs, Sample, Verdict
from firstbad.oracles.resemblance import Likeness, likeness

_ECHO = re.compile(
    r"Connection (closed|reset) by (remote )?peer|Broken pipe|remote process exited"
    r"|Connection was likely closed|Gloo connectFullMesh failed|ncclRemoteError"
)
_OF_A_MISMATCH = (
    "Timeout",
    "Signal: SIGABRT",
    "Watchdog caught collective operation timeout",
    "RuntimeError: Detected mismatch between collectives on ranks",
)
"""What real ranks may show instead: a hang, an abort, or torch's words when it debugs them."""


@dataclass(frozen=True)
class Signature(Oracle):
    """What this bug looks like. With neither `expect` nor `learned`, any failure."""

    expect: tuple[str, ...] = ()
    expect_in: str | None = None
    learned: Fingerprint | None = None
    learns: bool = False
    """Whether, without `expect`, the first failure that it is shown becomes the signature."""
    like: tuple[RankEvidence, ...] = ()
    """If given, a failure that differs in kind from all of these is another bug."""
    trusts: bool = False
    """Whether a failure for lack of a module, a file or a download may be the bug, unnamed."""

    def judge(self, run: Evidence, controls: Runs = (), sample: Sample | None = None) -> Verdict:
        if run.invalid:
            return Verdict(Outcome.OTHER)
        failed = failures(run)
        # What left the exit code at 0 counts only where the user has named it.
        suspects = [*failed, *run.unheeded] if self.expect else failed
        match = next(filter(self.matches, suspects), None)
        skipped = next((rank for rank in run.ranks if rank.ending is Ending.SKIP), None)
        # A rank that skips leaves its peers to fail or hang for want of it.
        if skipped and not (match and (self.expect or self.learned) and not is_echo(match)):
            return Verdict(Outcome.SKIP, skipped)
        if match and not (self.expect or self.learned) and self._doubts(match, run):
            return Verdict(Outcome.OTHER, match)
        if match:
            return Verdict(Outcome.FAIL, match)
        if run.ranks and all(rank.ending is Ending.OK for rank in run.ranks):
            return Verdict(Outcome.PASS)
        return Verdict(Outcome.OTHER, failed[0] if failed else None)

    def fault(self, run: Evidence) -> str | None:
        failed = failures(run)
        if self.expect and any(map(self.matches, failed)):
            return None  # it is the very thing that the user is after
        failed = [rank for rank in failed if not rank.follows_a_mismatch]
        if len(run.cases) > 1:  # one test that needs the network must not end a whole suite
            of_tests = {one.error for one in run.failures if one.ending is Ending.EXCEPTION}
            failed = [rank for rank in failed if rank.error not in of_tests or run.disk_full]
        return machine_fault(failed, run.disk_full, virtual=run.device is Device.EMULATED)

    @property
    def learning(self) -> bool:
        return self.learns and not (self.expect or self.learned)

    @property
    def has_learned(self) -> bool:
        return bool(self.learned)

    def learn(self, run: Evidence) -> Self:
        witness = self.trusting().judge(run).witness
        assert witness
        return replace(self, learned=Fingerprint.of(witness)).narrowed(run)

    def trusting(self) -> Self:
        return replace(self, trusts=True)

    def likeness(self, run: Evidence, reference: Evidence) -> Likeness:
        pairs = product(self._showing(run), self._showing(reference))
        return min((self._likeness(*pair) for pair in pairs), default=Likeness.SAME)

    def narrowed(self, reference: Evidence) -> Self:
        return replace(self, like=self._showing(reference))

    def matches(self, rank: RankEvidence) -> bool:
        if not rank.failed:
            return False
        frames = (frame for cause in rank.chain for frame in cause.frames)
        if self.expect_in and not any(_names(self.expect_in, f.function) for f in frames):
            return False
        if self.learned and not self.learned.matches(rank):
            return False
        if self.expect and not self._expected(rank):
            return False
        alike = (self._likeness(rank, one) is not Likeness.DIFFERENT for one in self.like)
        return not self.like or any(alike)

    def _doubts(self, match: RankEvidence, run: Evidence) -> bool:
        """Whether a failure may as well be the set-up's as a release's."""
        if run.ran_no_test and all(one.real.type.endswith("UsageError") for one in run.failures):
            return True
        lacks = lack_of if self.learns else lacks_an_own_module
        return not self.trusts and all(map(lacks, (match, *run.failures)))

    def _expected(self, rank: RankEvidence) -> set[str]:
        """Name the patterns of `expect` that fit a failure or any of its causes."""
        # Also without the type's module, which moves between releases.
        lines = [c.error[start:] for c in rank.chain for start in (0, c.type.rfind(".") + 1)]
        lines.append(rank.error)
        if rank.real.type == MISMATCH:
            lines += _OF_A_MISMATCH
        return {one for one in self.expect if any(re.search(one, line) for line in lines)}

    def _showing(self, run: Evidence) -> tuple[RankEvidence, ...]:
        shown = tuple(filter(self.matches, (*failures(run), *run.unheeded)))
        return tuple(rank for rank in shown if not rank.follows_a_mismatch) or shown

    def _likeness(self, one: RankEvidence, other: RankEvidence) -> Likeness:
        if self.expect and self._expected(one).isdisjoint(self._expected(other)):
            return Likeness.SAME  # the user has listed them as two forms of one bug
        return likeness(one, other, learned=not self.expect)

    def __str__(self) -> str:
        what = str(self.learned) if self.learned else " or ".join(self.expect) or "any failure"
        return f"{what} (in {self.expect_in})" if self.expect_in else what


def _names(wanted: str, function: str) -> bool:
    # A dump of a crash or a hang, and any Python before 3.11, has no class names.
    if "." not in wanted or "." not in function:
        return wanted.rpartition(".")[2] == function.rpartition(".")[2]
    return f".{function}".endswith(f".{wanted}")


def is_echo(rank: RankEvidence) -> bool:
    """Whether a rank failed only because it lost a peer."""
    return bool(_ECHO.search(rank.error))


def failures(evidence: Evidence) -> list[RankEvidence]:
    """List the ranks that failed, the likeliest cause first."""
    failed = (rank for rank in evidence.ranks if rank.failed)
    return sorted(failed, key=lambda r: (is_echo(r), r.recovered, r.time, r.rank or 0))
