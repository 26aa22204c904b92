"""Try the newest of everything, hold what breaks, and move each hold as far up as it will go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import combinations

from firstbad.investigations.core.compare import checks_for, repeats_of
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.measuring import refer_to
from firstbad.investigations.mixtures.mixing import Undone
from firstbad.investigations.mixtures.needed import leaders, without_indirect
from firstbad.investigations.mixtures.upgrading.holds import HeldAt
from firstbad.investigations.mixtures.upgrading.newest import Holds, Newest
from firstbad.investigations.suites.following import named
from firstbad.model.answers.upgrade import Upgrade, UpgradeStatus
from firstbad.model.basics.text import counted, one_line
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles import tests
from firstbad.oracles.still_works import StillWorks
from firstbad.search.steps import Mark
from firstbad.search.subset import smallest_failing

_MOST_STARTS = 3
_REPEAT_THE_END = (5.0, 1, 6)


def climb(session: Session, good: Probe, rules: Sequence[str], day: datetime) -> Upgrade:
    """Go from a good environment to the newest one as of `day`, within the user's rules."""
    good = _as_the_standard(session, good)
    if good.outcome is not Outcome.PASS:
        return _no_good(good, "The good environment does not work")
    newest = Newest(session, good, rules, day)
    for _ in range(_MOST_STARTS):
        climber = _Climber(newest, good)
        climber.climb()
        last = session.prober.afresh(climber.working)
        for checks in (repeats_of(last, *_REPEAT_THE_END), checks_for(session)):
            last = session.prober.believed(last, checks)
        if all(run.outcome is Outcome.PASS for run in session.judge.runs(last)):
            return climber.answer(last)
        session.prober.keep_cold()
        session.warn("It fails in some runs, so the search starts again and repeats each pass.")
        if (good := session.prober.believed(good, checks_for(session))).outcome is not Outcome.PASS:
            return _no_good(good, "The good environment works only in some runs")
    return _no_good(last, "What had worked did not do so again")


def _as_the_standard(session: Session, good: Probe) -> Probe:
    """Have all later runs judged by this one."""
    run, passes = good.evidence, good.outcome is Outcome.PASS
    if session.oracle.compares:
        if passes:
            refer_to(session, good)
    elif run and (passes or (run.failures and tests.passes(run, tests.WHOLE))):
        session.prober.judge_with(StillWorks(session.oracle, run))
        if failing := tests.failing(run):
            session.warn(f"{named(failing)} already fails with --good, and is left out.")
    return session.judge.current(good)


def _no_good(probe: Probe, said: str) -> Upgrade:
    message = f"{said} (`{probe.outcome}`): {one_line(probe.error, 400)}"
    return Upgrade(probe.repro, UpgradeStatus.NO_GOOD, message, probe)


@dataclass
class _Climber:
    newest: Newest
    working: Probe
    """The newest environment that has passed so far."""
    holds: Holds = field(default_factory=dict)
    _searched: set[tuple[str, str]] = field(default_factory=set)
    """The holds that no later release was found for."""

    @property
    def _versions(self) -> dict[str, str]:
        assert self.working.locked
        return self.working.locked.versions

    def climb(self) -> None:
        seen: list[tuple[Holds, set[str]]] = []
        while (state := (self.holds, {*self.newest.wanted})) not in seen:
            seen.append(state)
            probe = self.newest.probe(self.holds)
            if probe.timed_out and self.newest.session.prober.proves_slow(probe):
                probe = self.newest.probe(self.holds)
            if probe.outcome is not Outcome.PASS:
                self._hold_back(probe)
                continue
            self.working = probe
            for holds, further in self._with_less_held():
                if further and further.outcome is Outcome.PASS:
                    self.working = further
                    self.holds = {name: self._versions[name] for name in holds}
                    break
        # Where it has gone round in a circle, whatever is behind counts as held.
        free = self.newest.resolves(self.holds)
        self.holds = {
            name: version
            for name, version in self._versions.items()
            if name in self.holds or not free or free.versions.get(name, version) != version
        }

    def _hold_back(self, failing: Probe) -> None:
        """Hold the packages that make the difference to the environment that works."""
        versions, likely = self._versions, self._likely(failing)
        said = f"With {self._words()} it is `{failing.outcome}`. What has to be held back?"
        self.newest.session.notice(said)
        if not failing.locked:
            names = [name for name in versions if name not in {*self.holds, *self.newest.fixed}]
            names = smallest_failing(names, self._mark_with_held)
        elif dropped := {*likely} & versions.keys() - failing.locked.versions.keys():
            self.newest.wanted |= dropped  # nothing requires it now, yet it is imported
            return
        else:
            names, versions = self._to_undo(failing, likely)
        self.holds = {name: versions[name] for name in (*self.holds, *names) if name in versions}

    def _to_undo(self, failing: Probe, likely: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Name the fewest packages to take back, and all the versions once they are."""
        session, imported = self.newest.session, self.newest.clues.imported()
        undone = Undone(session, failing, self.working, checks_for(session), "newest")
        order = [*likely, *imported, *(one.package for one in undone.changes)]
        changes = sorted(undone.changes, key=lambda one: order.index(one.package))
        needed = smallest_failing(changes, undone.mark, ranked=True) or changes
        needed = leaders(undone, without_indirect(undone, needed))
        return [one.package for one in needed], undone.lock(needed).versions

    def _mark_with_held(self, names: Sequence[str]) -> Mark:
        """Call it bad once it can be installed, since that is what is searched for."""
        more = {name: self._versions[name] for name in names}
        return Mark.BAD if self.newest.probe({**self.holds, **more}).locked else Mark.GOOD

    def _likely(self, failing: Probe) -> list[str]:
        failures = (failing.witness, *(failing.evidence.failures if failing.evidence else ()))
        by_cause = {tests.cause_of(one): one for one in failures if one}
        return [name for one in by_cause.values() for name in self.newest.clues.named_by(one)]

    def _with_less_held(self) -> Iterator[tuple[Holds, Probe | None]]:
        """Let each hold go, then move it up, and then let two go that may need each other."""
        yield from self._without(1)
        for name, version in self.holds.items():
            axis = HeldAt.of(self.newest, self.holds, name)
            if (name, version) not in self._searched:
                self.newest.session.notice(f"How far can {name} move from {version}?")
                further = axis.furthest(self.working)
                reached = further.locked.versions[name] if further and further.locked else version
                self._searched.add((name, reached))
                yield self.holds, further
            yield self.holds, axis.next_one(self.working)
        yield from self._without(2)

    def _without(self, count: int) -> Iterator[tuple[Holds, Probe]]:
        for names in combinations(self.holds, count):
            others = {name: version for name, version in self.holds.items() if name not in names}
            yield others, self.newest.probe(others)

    def _words(self) -> str:
        return "the newest versions" + (f" but of {', '.join(self.holds)}" if self.holds else "")

    def answer(self, final: Probe) -> Upgrade:
        assert final.locked
        newest = self.newest
        if unmet := newest.unmet(final.locked):
            message = f"Nothing that was tried works within your requirement {', '.join(unmet)}."
            return Upgrade(final.repro, UpgradeStatus.NO_GOOD, message)
        held = tuple(HeldAt.of(newest, self.holds, n).described(final) for n in sorted(self.holds))
        changes = tuple(newest.good.changes_to(final.locked))
        moved = sum(bool(one.before and one.after) for one in changes)
        message = f"{counted(moved, 'package')} moved" if moved else "Nothing moved"
        if held:
            message += f", and {' and '.join(one.package for one in held)} had to be held back."
        else:
            message += ", and all are as new as the requirements admit."
        status = UpgradeStatus.HELD_BACK if held else UpgradeStatus.UPGRADED
        result = Upgrade(final.repro, status, message, final, changes, held)
        return replace(result, limits=newest.binding())
