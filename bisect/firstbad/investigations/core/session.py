"""What an investigation is handed: a repro, and all that it takes to run and judge it.

A session is frozen, and a variant is a new one. One made with `replace` shares the runs and the
oracle of the original. One made with `fresh` has neither.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from firstbad.environments.building.build import Builder
from firstbad.environments.listing.releases import Releases
from firstbad.environments.listing.versions import eligible, find
from firstbad.environments.resolving.resolver import Resolver
from firstbad.environments.source.wheels import Wheels
from firstbad.investigations.core.judge import Judge
from firstbad.investigations.core.planner import Planner
from firstbad.investigations.core.prober import Prober
from firstbad.investigations.core.record import Record
from firstbad.model.errors import BadInput
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Step
from firstbad.model.measure import EVERYTHING
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import Repro
from firstbad.model.trial import Instrument, Interpreter, Trial
from firstbad.oracles.choice import oracle_of
from firstbad.oracles.oracle import Oracle
from firstbad.trials.runner import Runner


@dataclass(frozen=True)
class Tools:
    """What all sessions of a command share."""

    runner: Runner
    record: Record
    releases: Releases
    builder: Builder
    wheels: Wheels


@dataclass(frozen=True)
class Session:
    repro: Repro
    tools: Tools
    prober: Prober
    resolver: Resolver
    learns: bool
    """Whether, without `expect`, the first failure becomes the signature."""
    as_of: datetime | None = None
    """One date for all candidates, in the place of each one's own."""
    ends: Sequence[Candidate] = ()
    """A Python that these all admit is preferred throughout."""
    kept: frozenset[str] = frozenset()
    """Packages that stay, even where a transplanted release no longer requires them."""
    supplied: set[str] = field(default_factory=set)
    """What a probe has found missing that every environment had before Python 3.12."""
    only: tuple[str, ...] = ()
    """The ids of the tests to run, if not all."""
    passed_over: tuple[str, ...] = ()
    """The kinds of real GPU that the repro has proved unable to use."""
    traces_torch: bool = False
    """Whether its runs sum up their tensors, where they have torch."""
    has_a_base: bool = False
    """Whether its candidates all get the same other packages."""

    @classmethod
    def open(cls, repro: Repro, tools: Tools, resolver: Resolver, learns: bool) -> Self:
        prober = _prober(tools.runner, tools.record, repro, learns, None)
        return cls(repro, tools, prober, resolver, learns, tools.runner.settings.as_of)

    @property
    def judge(self) -> Judge:
        """Ask for it anew after each run, which may have taught the oracle something."""
        return self.prober.judge

    @property
    def oracle(self) -> Oracle:
        return self.judge.oracle

    @property
    def planner(self) -> Planner:
        return Planner(self.repro, self.resolver, self.as_of, self.ends, self.kept, self.supplied)

    @property
    def runner(self) -> Runner:
        return self.tools.runner

    def trial(
        self,
        candidate: Candidate,
        lock: Lock,
        instruments: Collection[Instrument] = (),
        existing: Interpreter | None = None,
    ) -> Trial:
        if self.traces_torch and "torch" in lock.versions:
            instruments = [*instruments, Instrument.TRAINING]
        trial = self.runner.trial(
            self.repro, candidate, lock, instruments, existing, self.passed_over
        )
        return replace(trial, only=self.only, on_a_base=self.has_a_base)

    def upcoming(self, candidate: Candidate, lock: Lock | None) -> Trial | None:
        """Return the trial of its first run, for a `Guess`. None if that has been asked for."""
        asked = self.prober.upcoming(self.trial(candidate, lock)) if lock else None
        return asked if asked and not asked.attempt else None

    def in_lock(self, candidate: Candidate, lock: Lock, role: Role, made: str = "given") -> Probe:
        """Probe a candidate in a lock that is at hand. Raises Unbuildable."""
        return self.prober.run(replace(self.trial(candidate, lock), made=made), role)

    def rerun(self, probe: Probe, role: Role, made: str = "given") -> Probe:
        """Probe the environment of another session's probe."""
        assert probe.locked
        return self.in_lock(probe.candidate, probe.locked, role, made)

    def releases_with(self, package: str, *versions: str) -> tuple[list[Candidate], list[int]]:
        """List a package's releases, and where these are among them. Empty if one is missing."""
        try:
            known = self.tools.releases.of(package, *versions)
            named = [find(known, version, "") for version in versions]
        except BadInput:
            return [], [0] * len(versions)
        releases = eligible(known, self.runner.settings.pre, *named)
        return releases, [*map(releases.index, named)]

    def begin(self, step: Step) -> None:
        self.runner.listener.stepped(step)

    def notice(self, message: str) -> None:
        """Tell the user what is going on."""
        self.runner.listener.notice(message)

    def warn(self, message: str) -> None:
        """Tell the user, and put it in the answer unless this session's warnings are taken back."""
        self.prober.warn(message)

    def take_back_warnings(self) -> None:
        self.tools.record.take_back_warnings(self.prober.knowledge)

    def abandon(self) -> None:
        """Keep its runs and its warnings out of the answer."""
        self.tools.record.abandon(self.prober.knowledge)

    def conclude(self, probe: Probe, change: str, baseline: str, detail: str | None) -> None:
        """Put in the table, beside each of a probe's runs, what came of its comparison."""
        self.tools.record.conclude(self.prober.knowledge, probe, change, baseline, detail)

    # Variants that start with no runs

    def fresh(self, repro: Repro | None = None, learns: bool | None = None) -> Self:
        """Start again, perhaps with an edited repro, whose oracle is then chosen anew."""
        return self._anew(repro or self.repro, learns, self.oracle.followed, self.tools.record)

    def following(self, test: str, only: tuple[str, ...]) -> Self:
        """Judge by one test alone, and run `only` those, or else all."""
        return replace(self._anew(self.repro, None, test, self.tools.record), only=only)

    def surveying(self) -> Self:
        """Take any failure for the bug, so that no other environment is tried for it."""
        return self.fresh(replace(self.repro, expect=(), expect_in=None), learns=False)

    def measuring(self) -> Self:
        """Take every measure, and judge by none."""
        return self.fresh(replace(self.repro, compare=EVERYTHING))

    def unmeasured(self) -> Self:
        """Only run it: under an instrument that slows it, a measure would mean nothing."""
        return self.fresh(replace(self.repro, compare=None), learns=False)

    def apart(self, repro: Repro, like: Sequence[Evidence] = ()) -> Self:
        """Try an edited repro, outside the answer. With runs `like` its own, it may start warm."""
        new = self._anew(repro, False, self.oracle.followed, self.tools.record.apart())
        return replace(new, prober=replace(new.prober, like=like))

    # Variants that share the runs

    def at_first_sight(self) -> Self:
        """Learn nothing from what turns out to be a suite, whose tests are yet to be chosen."""
        waits = self.oracle.takes_whole_runs
        return replace(self, prober=replace(self.prober, waits_for_tests=waits))

    def only_guiding(self) -> Self:
        """Let hasty runs and those with unknown inputs guide. `Prober.doubt` must follow."""
        return replace(self, prober=replace(self.prober, only_guides=True))

    def on_a_base(self) -> Self:
        return replace(self, has_a_base=True)

    def vetted_by(self, vet: Callable[[Trial, Probe], None]) -> Self:
        return replace(self, prober=replace(self.prober, vet=vet))

    def with_more_time(self, factor: float) -> Self:
        return replace(self, repro=replace(self.repro, timeout=self.repro.timeout * factor))

    def _anew(self, repro: Repro, learns: bool | None, test: str | None, record: Record) -> Self:
        learns = self.learns if learns is None else learns
        prober = _prober(self.runner, record, repro, learns, test)
        return replace(self, repro=repro, prober=prober, learns=learns)


def _prober(runner: Runner, record: Record, repro: Repro, learns: bool, test: str | None) -> Prober:
    return Prober(runner, record, record.open(repro, oracle_of(repro, learns, test)))
