"""Commits as an axis: each a wheel, all in the lock of the first one that runs."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from firstbad.environments.source.git import Repository
from firstbad.environments.source.history import folder_of
from firstbad.environments.source.layers import is_the_same, laid_over
from firstbad.environments.source.wheels import is_pure
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.code.local_copy import without_local_copy
from firstbad.investigations.code.relevance import RUNS, odds_of
from firstbad.investigations.core.axis import Axis
from firstbad.investigations.core.placing import dated, first_trial, transplanted
from firstbad.investigations.core.prober import MORE_TIME
from firstbad.investigations.core.session import Session
from firstbad.model.basics.digests import digest
from firstbad.model.listener import Stage
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Probe, Role
from firstbad.model.trial import Instrument, Trial
from firstbad.trials.ahead import Guess

_WORTH_A_TRACE = 1.0
"""Seconds of one run."""
_WORTH_WEIGHING = range(16, 500)
"""Numbers of commits. Of more, some are first ruled out by halves."""


@dataclass
class Commits(Axis):
    repository: Repository
    _held: Lock | None = None
    _first: threading.Lock = field(default_factory=threading.Lock)
    _builds: list[Candidate] = field(default_factory=list)
    """Those that the search has asked for, in that order, which a guess must not change."""
    _laid: set[Candidate] = field(default_factory=set)
    """The wheels that were made without a build, and have not been held against one."""
    has_code = True

    def first_probe(self, session: Session, candidate: Candidate, role: Role) -> Probe:
        candidate = self._placed(candidate)
        laid = self._laid_over(session, candidate) if session.prober.haste.guides else None
        if laid and self._held:
            probe = transplanted(session.on_a_base(), laid, self._held, role)
            if probe.outcome.testable:
                self._laid.add(laid)
                return probe
            session.prober.discard(probe)
        return self._with_a_build(session, candidate, role)

    def first_trial(self, session: Session, candidate: Candidate) -> Trial | None:
        if not self._builds:
            return None
        candidate, first = self._placed(candidate), self._builds[0]
        wheel = self._laid_over(session, candidate)
        if not wheel and is_pure(first):  # a compiler would take every core, and for long
            wheel = self._built(candidate, lambda: None)
        held = self._held or session.planner.first_lock(first)
        return first_trial(session.on_a_base(), wheel, held) if wheel and held else None

    def expect(self, chances: Mapping[int, float], variant: Session | None = None) -> None:
        """A trace may change what follows the two ends, so that is all that is run with them."""
        top, ends = len(self.candidates) - 1, self.probed
        if 0 in chances and ends and (trace := self._trace(0, ends[-1])):
            upcoming = partial(trace[0].prober.upcoming, trace[1])
            self.session.runner.expect([Guess(trace[1].subject, upcoming, lasts=True)])
        if 0 in chances and top in _WORTH_WEIGHING:
            chances = {0: chances[0]}
        super().expect(chances, variant)

    def doubt(self, positions: Sequence[int]) -> bool:
        """Build those that were laid over another, and run them again if their wheels differ."""
        laid = {at: one for at in positions if (one := self.probe(at).candidate) in self._laid}
        has_changed = False
        for at, wheel in laid.items():
            self._laid.discard(wheel)
            with contextlib.suppress(Unbuildable):
                if is_the_same(wheel, self._built(wheel, self._telling(wheel))):
                    continue
            before, has_changed = self.probe(at), True
            self._chosen[at] = self._with_a_build(self.session, wheel, Role.SEARCH)
            if self.probe(at).outcome is not before.outcome:
                self._without_layers(before)
                break
        return has_changed

    def odds(self, good: int, bad: int) -> dict[int, float]:
        """Trace the bad one, where that costs less than it saves, and see who changed what ran."""
        if not (trace := self._trace(good, bad)):
            return {}
        session, trial = trace
        run = session.prober.run(trial, Role.TRACE).evidence
        if not (run and run.executed):
            return {}
        hashes = [one.version for one in self.candidates[good : bad + 1]]
        found = odds_of(self.repository, hashes, run.executed, trial.candidate.version)
        session.notice(
            f"{found.count(RUNS)} of {len(found)} commits change a function that it runs."
        )
        return dict(enumerate(found, good + 1))

    def without_local_copy(self, commit: str) -> "Commits":
        candidate = Candidate(self.session.repro.required_package(), commit)
        if any(file.name.endswith(".py") for file in self.session.repro.files):
            with contextlib.suppress(Unbuildable):
                candidate = self._built(candidate, self._telling(candidate))
        return replace(self, session=without_local_copy(self.session, candidate, "commit"))

    def _trace(self, good: int, bad: int) -> tuple[Session, Trial] | None:
        probe = self.probe(bad)
        is_dear = probe.seconds >= _WORTH_A_TRACE and not probe.timed_out
        if not (is_dear and probe.locked and bad - good in _WORTH_WEIGHING):
            return None
        session = self.session.unmeasured().with_more_time(MORE_TIME).only_guiding()
        return session, session.trial(probe.candidate, probe.locked, [Instrument.TRACE])

    def _with_a_build(self, session: Session, candidate: Candidate, role: Role) -> Probe:
        try:
            candidate = self._built(candidate, self._telling(candidate))
        except Unbuildable as failure:
            return session.prober.unbuildable(candidate, role, str(failure))
        self._builds.append(candidate)
        with self._first:
            if self._held is None:
                probe = dated(session, candidate, role)
                self._held = probe.locked
                return probe
        return transplanted(session.on_a_base(), candidate, self._held, role)

    def _laid_over(self, session: Session, candidate: Candidate) -> Candidate | None:
        is_cold = session.judge.habits.is_cold or session.runner.settings.plain
        if is_cold or session.oracle.compares or not session.prober.only_guides:
            return None
        for built in [*self._builds]:
            if built.version == candidate.version:
                break
            if wheel := laid_over(built, candidate.version, self.repository, session.tools.wheels):
                return _as(wheel, candidate)
        return None

    def _without_layers(self, wrong: Probe) -> None:
        prober = self.session.prober
        prober.keep_cold()
        prober.warn(
            "A commit ended otherwise when it was built than when its Python files were laid over "
            "another build. All such runs are discarded, and each commit is built."
        )
        for probe in (wrong, *map(self.probe, self.probed)):
            if probe is wrong or probe.candidate in self._laid:
                prober.discard(probe, "Its files were only laid over another commit's build.")

    def _placed(self, candidate: Candidate) -> Candidate:
        behind = int(self.repository.git("rev-list", "--count", candidate.version))
        return replace(candidate, position=behind)

    def _telling(self, candidate: Candidate) -> Callable[[], None]:
        return partial(self.session.runner.listener.working, candidate, Role.SEARCH, Stage.BUILDING)

    def _built(self, candidate: Candidate, tell: Callable[[], None]) -> Candidate:
        wheels = self.session.tools.wheels
        key = digest("commit", candidate.version, wheels.python)
        inner = folder_of(self.repository, candidate.version, candidate.package)
        key = digest(key, inner) if inner else key
        build = partial(wheels.from_commit, self.repository, candidate.version, inner, tell)
        wheel = wheels.memos.unless_it_failed(key, build)
        if wheel.package != candidate.package:
            raise Unbuildable(f"this commit builds {wheel.package}, not {candidate.package}")
        return _as(wheel, candidate)


def _as(wheel: Candidate, commit: Candidate) -> Candidate:
    return replace(wheel, version=commit.version, date=commit.date, position=commit.position)
