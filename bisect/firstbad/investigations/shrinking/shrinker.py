"""Try group after group of cuts, until none is left or the time is up."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from firstbad.environments.uv import Unbuildable
from firstbad.investigations.shrinking import cuts
from firstbad.investigations.shrinking.passes import Passes, long_code, texts_of
from firstbad.investigations.shrinking.sides import Shown, Sides
from firstbad.model.basics.digests import digest
from firstbad.model.basics.serial import Serial
from firstbad.model.errors import MachineFault
from firstbad.model.evidence import Frame
from firstbad.model.needed import needed_files
from firstbad.model.repro import Repro
from firstbad.oracles.oracle import Checks
from firstbad.search.reduce import after_failing, next_group

_SLOWER = 5
"""A try that takes this many times as long as the original has hung."""
_LEAST_TIMEOUT = 10
_FAULTS_IN_A_ROW = 3
_READ_A_SECOND = 10_000
"""Characters of code, for the fine cuts."""
_TWICE = Checks(passes=2, failures=2)


@dataclass(frozen=True)
class _Verdict(Serial):
    """What came of a try, with all that the next ones depend on."""

    shows: bool
    needed: tuple[str, ...] = ()
    path: tuple[Frame, ...] = ()


class _TimeIsUp(Exception):
    pass


@dataclass
class Shrinker:
    """Each try follows from the verdicts before it, so the stored ones lead to where it stopped."""

    sides: Sides
    deadline: float
    keep: Callable[[Repro], None]
    """Is given each new best result."""
    tries: int = 0
    finished: bool = False
    error: str | None = None
    """Of the latest run."""
    _steps: list[tuple[Repro, _Verdict]] = field(default_factory=list)
    _is_warm: bool = True
    _is_fine: bool = False
    _faults: int = 0
    _reserve: float = 0.0
    """Seconds for one more try, and for the runs that confirm the result."""

    def shrink(self, start: Repro) -> Shown | None:
        """Return the smallest that shows the bug twice more. None if not even `start` does."""
        if not self._keeps_the_bug(start):
            self._is_warm = False  # a warm start may be what loses it
            if not self._keeps_the_bug(start):
                return None
        learned: dict[str, float] = {}
        with contextlib.suppress(_TimeIsUp):
            if long_code(start, self._steps[0][1].needed):
                self._round(learned)
            self._is_fine = True
            while self._round(learned):
                # What was needed may be spare now. So each is tried once more, nearly alone.
                learned = dict.fromkeys(learned, cuts.LIKELY_NEEDED)
            self.finished = True
        for repro, _ in reversed(self._steps):
            if shown := self._try(repro, _TWICE, warm=False):
                return shown
            self.finished = False
        return None

    def _round(self, learned: dict[str, float]) -> bool:
        """Go on until each cut that is left has failed alone, and say whether any was made."""
        passes, count = self._passes(), len(self._steps)
        while group := next_group(passes.cuts, learned):
            edited = passes.without(group)
            if edited != self._steps[-1][0] and self._keeps_the_bug(edited):
                passes = self._passes()
            else:
                learned |= after_failing(group)
            self.tries += 1
        return len(self._steps) > count

    def _passes(self) -> Passes:
        best, verdict = self._steps[-1]
        if self._is_fine and (size := long_code(best, verdict.needed)):
            # An earlier command's steps are always followed, or its result would be lost.
            runner, key = self.sides.session.runner, digest(self._key(best), "read")
            if not runner.memos.recall(key):
                self._check_time(size / _READ_A_SECOND)
                runner.store.set_memo(key, {"size": size})
        return Passes(best, verdict.needed, verdict.path, self.sides.spare(best), self._is_fine)

    def _check_time(self, seconds: float = 0.0) -> None:
        if time.monotonic() + seconds + self._reserve > self.deadline:
            raise _TimeIsUp

    def _key(self, repro: Repro) -> str:
        sides, test = self.sides, self.sides.session.oracle.followed
        return digest("shrink", sides.good.subject, sides.bad.subject, test, asdict(repro))

    def _keeps_the_bug(self, repro: Repro) -> bool:
        """Try an edited repro, and take it for the best if it does."""
        runner, key = self.sides.session.runner, self._key(repro)
        if memo := runner.memos.recall(key):
            verdict = _Verdict.from_dict(memo)
        else:
            if self._steps:
                self._check_time()
            verdict = _Verdict(shows=False)
            if shown := self._try(repro, Checks() if self._steps else _TWICE, self._is_warm):
                needed = needed_files(repro, [shown.good.evidence, shown.bad.evidence])
                path = shown.bad.witness.path if shown.bad.witness else ()
                verdict = _Verdict(True, tuple(needed), path)
            if not self._faults and (shown or self._steps):
                runner.store.set_memo(key, verdict.to_dict())
        if verdict.shows:
            self._steps.append((repro, verdict))
            if not memo and self._steps[1:]:
                self.keep(repro)
        return verdict.shows

    def _try(self, repro: Repro, checks: Checks, warm: bool) -> Shown | None:
        runs = [probe.evidence for probe in (self.sides.good, self.sides.bad) if probe.evidence]
        began, usual = time.monotonic(), max(run.longest for run in runs if not run.timed_out)
        timeout = min(repro.timeout, max(round(_SLOWER * usual), _LEAST_TIMEOUT))
        session = self.sides.session.apart(replace(repro, timeout=timeout), runs if warm else ())
        try:
            shown = self.sides.shows(session, checks)
            self._faults = 0
        except Unbuildable:
            shown = None
        except MachineFault:  # a cut may well cause one, as by a loop that fills the memory
            shown, self._faults = None, self._faults + 1
            if self._faults >= _FAULTS_IN_A_ROW:
                raise
        self.error = next((probe.error for probe in session.judge.probes()[-1:]), None)
        seconds = time.monotonic() - began
        self._reserve = 3 * seconds / checks.passes if shown else max(self._reserve, seconds)
        return shown and replace(shown, repro=repro)


def lines_of(repro: Repro) -> int:
    return sum(len(text.splitlines()) for text in texts_of(repro).values())
