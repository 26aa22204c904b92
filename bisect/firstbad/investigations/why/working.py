"""Look for an environment in which a failure is gone, where a person would look first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from firstbad.environments.listing.versions import new_lines
from firstbad.environments.pythons import minor_of_day
from firstbad.investigations.core.modules import package_for
from firstbad.investigations.core.placing import transplanted
from firstbad.investigations.mixtures.circumstances import (
    OF_TORCH,
    Place,
    days_back,
    earlier,
    on_python,
    other_minors,
)
from firstbad.investigations.mixtures.clues import Clues
from firstbad.investigations.mixtures.sides import Side, can_be_had, probe_side
from firstbad.investigations.why.past import Past, ends_of_majors
from firstbad.investigations.why.target import Target
from firstbad.model.basics.text import one_line
from firstbad.model.evidence import RankEvidence
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import name_of
from firstbad.oracles import symptoms
from firstbad.oracles.lacks import lack_of
from firstbad.oracles.tests import cause_of
from firstbad.search.back import next_back, strides
from firstbad.search.steps import Mark

_MOST_LEADS, _MOST_NAMED, _MOST_IMPORTED, _MOST_MAJORS = 3, 3, 3, 2
_DEEPEST = 3
"""How many packages to take back together, where each brings the next one's error to light."""
_WEEK, _HALF_A_YEAR = 7, 182
_DAYS_FOR_A_LACK = ((365, 91, 30, 7, 1), (4 * 365, 2 * 365))


@dataclass(frozen=True)
class Tried:
    words: str
    probe: Probe


Tries = Iterator[Tried]


@dataclass
class Working:
    """Each way of looking yields its runs, and is dropped at the first that mends the target."""

    target: Target
    place: Place
    """Where the target fails."""
    tried: list[Tried] = field(default_factory=list)
    _taken_back: set[tuple[str, str]] = field(default_factory=set)
    _too_old: list[str] = field(default_factory=list)
    """Packages whose older releases do not import on the failing Python."""
    _alike: list[Probe] = field(default_factory=list)
    """The same failure on older Pythons, the nearest first."""

    def find(self, trusted: Tries, may_change_python: bool) -> Tried | None:
        ways = [trusted, self._reported(), self._named(self.target.probe)]
        by_python = self._other_pythons() if may_change_python else iter(())
        has_torch = "torch" in self._lock.versions
        # Each Python has a torch of its own to download.
        is_likely = not has_torch or symptoms.looks_incompatible(self.target.probe)
        ways += [by_python] if is_likely else []
        ways += [self._imported(), self._on_the_oldest_python()]
        ways += [self._back_in_time(_WEEK, self._keeps_torch)]
        if may_change_python:
            ways += (
                [self._back_in_time(_HALF_A_YEAR, False)] if self._keeps_torch and has_torch else []
            )
            ways += [by_python]
        return next(filter(None, map(self.first_to_mend, ways)), None)

    def first_to_mend(self, tries: Iterable[Tried]) -> Tried | None:
        for one in tries:
            self.tried.append(one)
            if self.target.mended(one.probe):
                return one
        return None

    def at(self, place: Place) -> Tries:
        """Run a place on the failing Python, and if it is too old for that, on one of its day."""
        near, of_day = self._lock.python.minor, minor_of_day(place.side.cutoff)
        first = self._run(replace(place, side=replace(place.side, near=near)))
        yield first
        lock, lead = first.probe.locked, self.target.leads[0]
        is_too_old = self._mark(lead, first.probe) is Mark.UNTESTABLE and (
            self.target.is_a_suite or symptoms.looks_incompatible(first.probe)
        )
        if is_too_old and lock and of_day < lock.python.minor and not place.side.python_minor:
            yield self._run(replace(place, side=replace(place.side, near=of_day)))

    def witnesses(self) -> Tries:
        """Run what may not lack the same: the packages of about a year earlier, and of four."""
        repro, session = self.target.session.repro, self.target.session
        if had_it := next(self._once_required(), None):
            probe = transplanted(session, had_it, self._lock, Role.SEARCH, back=True)
            yield Tried(f"{had_it.package} {had_it.version}", probe)
        for span in _DAYS_FOR_A_LACK:
            places = (earlier(repro, self.place, self._lock, days, True) for days in span)
            if place := next(
                (one for one in places if can_be_had(session, _of_its_day(one.side))), None
            ):
                yield self._run(place)

    def _once_required(self) -> Iterator[Candidate]:
        """List older releases of the imported packages that required a module now missing."""
        failure = self.target.failure(self.target.leads[0])
        if not ((lack := lack_of(failure)) and failure and lack.module):
            return
        clues = self._clues(self.target.probe)
        names = self._movable([*clues.named_by(failure), *clues.imported(failure)], self._lock)
        needs = self.target.session.planner.needs
        for older in (self._past.older(name, self._lock) for name in names[:_MOST_IMPORTED]):
            stops = {len(older) - 1, *(start - 1 for start in new_lines(older))}
            for at in strides(stops) if older else ():
                if package_for(lack.module) in needs(older[at], self._lock):
                    yield older[at]

    def nearest_failure(self, test: str, good: Probe) -> Probe:
        """Pick the run that fails as the target does and differs least from a good one."""
        assert good.locked
        lock = good.locked
        alike = [one.probe for one in self.tried if self._mark(test, one.probe) is Mark.BAD]

        def distance(probe: Probe) -> tuple[int, int]:
            assert probe.locked
            gap = abs(probe.locked.python.minor - lock.python.minor)
            return gap, len([*lock.changes_to(probe.locked)])

        return min([*reversed(alike), self.target.probe], key=distance)

    def nearest_other_error(self, test: str) -> str:
        """Say where a test failed in another way with the fewest changes, or nothing."""
        others = [
            (one, len([*self._lock.changes_to(one.probe.locked)]), failure.error)
            for one in reversed(self.tried)
            if one.probe.locked
            and (failure := self.target.failure(test, one.probe))
            and self._mark(test, one.probe) is not Mark.BAD
        ]
        if not others:
            return ""
        # A release tells the user more than a date does.
        one, _, error = min(others, key=lambda o: (o[1], o[0].probe.package == "environment"))
        return f"With {one.words}, it fails in another way: {one_line(error, 200)}"

    @property
    def _past(self) -> Past:
        session = self.target.session
        return Past(session.tools.releases, session.runner.settings.pre)

    @property
    def _lock(self) -> Lock:
        assert self.target.probe.locked
        return self.target.probe.locked

    @property
    def _keeps_torch(self) -> bool:
        return self.target.session.repro.package != "torch"

    def _reported(self) -> Tries:
        """Try the release before a report's own, if that is newer than all that the error names."""
        repro, base, lead = self.target.session.repro, self.target.probe, self.target.leads[0]
        days = {pin.name: pin.visible_from for pin in self._lock.pins if pin.visible_from}
        if repro.trusted is None or not self._movable([repro.package or ""], self._lock):
            return
        named = [name for name in (repro.package, *self._suspects(lead, base)) if name in days]
        if repro.package and max(named, key=days.__getitem__, default=None) == repro.package:
            for one in self._past.older(repro.package, self._lock)[-1:]:
                probe = transplanted(self.target.session, one, self._lock, Role.SEARCH, back=True)
                yield Tried(
                    f"{one.package} {one.version}, on Python 3.{self._lock.python.minor}", probe
                )

    def _named(self, base: Probe) -> Tries:
        """Take back, one at a time, the packages that the errors name."""
        for lead in self.target.leads[:_MOST_LEADS]:
            if self._mark(lead, base) is Mark.BAD:
                for package in self._suspects(lead, base)[:_MOST_NAMED]:
                    yield from self._take_back(package, lead, base)

    def _imported(self) -> Tries:
        """Take back the package that the user names, and without other clues those imported."""
        base, lead = self.target.probe, self.target.leads[0]
        has_clues = all(self._suspects(one, base) for one in self.target.leads[:_MOST_LEADS])
        imported = [] if has_clues else self._clues(base).imported(self.target.failure(lead))
        names = self._movable([self.target.session.repro.package or "", *imported], self._lock)
        fresh = [name for name in names if (name, self._lock.id) not in self._taken_back]
        for package in fresh[:_MOST_IMPORTED]:
            yield from self._take_back(package, lead, base)

    def _take_back(self, package: str, lead: str, base: Probe, moved: Sequence[str] = ()) -> Tries:
        """Stride back through a package's releases, inside the environment of a failure."""
        assert base.locked
        lock, session = base.locked, self.target.session
        if (package, lock.id) in self._taken_back or not (older := self._past.older(package, lock)):
            return
        self._taken_back.add((package, lock.id))
        session.notice(f"Does an older {package} do?")
        had, tried = self.target.failure(lead, base), {}
        stops = {start - 1 for start in new_lines(older)}
        if Version(older[-1].version).release[:2] != _line_of(package, lock):
            stops.add(len(older) - 1)
        seen: dict[int, Mark] = {}
        for at in _positions(older, stops, seen):
            tried[at] = probe = transplanted(session, older[at], lock, Role.SEARCH, back=True)
            yield Tried(f"{package} {probe.version}, on Python 3.{lock.python.minor}", probe)
            seen[at] = self._mark(lead, probe, had)
            if seen[at] is Mark.UNTESTABLE:
                for one in self._with_its_own(older[at], lead, probe):
                    yield one
                    tried[at], seen[at] = one.probe, self._mark(lead, one.probe, had)
        others = [tried[at] for at in sorted(seen, reverse=True) if seen[at] is Mark.UNTESTABLE]
        if any(symptoms.looks_incompatible(one) for one in others[:1]):
            self._too_old.append(package)
        yield from self._behind(lead, others, [*moved, package])

    def _with_its_own(self, release: Candidate, lead: str, probe: Probe) -> Tries:
        """Where a release cannot import what it requires, take that back to its day too."""
        session, words = self.target.session, f"{release.package} {release.version}"
        for _ in range(_DEEPEST):
            failure, lock = self.target.failure(lead, probe), probe.locked
            if not (failure and lock and release.date and symptoms.fails_on_import(failure)):
                return
            required = session.planner.required_by(release.package, lock) - {release.package}
            name = next((one for one in self._suspects(lead, probe)[:1] if one in required), None)
            older = self._past.older(name, lock) if name else []
            if not (then := [one for one in older if one.date and one.date <= release.date]):
                return
            probe = transplanted(session, then[-1], lock, Role.SEARCH, back=True)
            yield Tried(f"{words} and what it requires, on Python 3.{lock.python.minor}", probe)

    def _behind(self, lead: str, others: Sequence[Probe], moved: Sequence[str]) -> Tries:
        """Follow the first other error that names another package: it may hide behind the first."""
        for other in others if len(moved) < _DEEPEST else ():
            if (named := self._suspects(lead, other)) and named[0] not in moved:
                yield from self._take_back(named[0], lead, other, moved)
                return

    def _other_pythons(self) -> Tries:
        """Run the same packages on other Pythons, and take back what only those can install."""
        session, lead, own = self.target.session, self.target.leads[0], self._lock.python.minor
        older = []
        for minor in other_minors(session, self.place, self._lock):
            place = on_python(session.repro, self.place, self._lock, minor)
            if can_be_had(session, place.side, None if minor < own else self._lock):
                yield (one := self._run(place))
                older += [one.probe] if minor < own else []
        alike = self._alike = [one for one in older if self._mark(lead, one) is Mark.BAD]
        for package in self._suspects(lead, alike[-1])[:_MOST_NAMED] if alike else ():
            here = {*self._past.older(package, self._lock)}
            more = [
                len({*self._past.older(package, one.locked)} - here) for one in alike if one.locked
            ]
            if any(more):
                yield from self._take_back(package, lead, alike[more.index(max(more))])
        others = [one for one in older if self._mark(lead, one) is Mark.UNTESTABLE]
        yield from self._behind(lead, others, ["python"])

    def _on_the_oldest_python(self) -> Tries:
        for package in self._too_old[:_MOST_NAMED] if self._alike else ():
            yield from self._take_back(package, self.target.leads[0], self._alike[-1])

    def _back_in_time(self, days: int, keep_torch: bool) -> Tries:
        """Stride back through dates, in steps of so many days."""
        repro, lead = self.target.session.repro, self.target.leads[0]
        last = days_back(repro, self.place, self._lock) // days
        seen: dict[int, Mark] = {}
        while (at := next_back(last + 1, range(last), seen)) is not None:
            place = earlier(repro, self.place, self._lock, (last - at) * days, keep_torch)
            for one in self.at(replace(place, side=self._past.without_the_young(place.side))):
                yield one
                seen[at] = self._mark(lead, one.probe)

    def _run(self, place: Place) -> Tried:
        session = self.target.session
        session.notice(f"Trying {place.words}.")
        probe = probe_side(session, place.side, "good", self._lock.python.minor)
        return Tried(place.named_with(probe), probe)

    def _mark(self, lead: str, probe: Probe, like: RankEvidence | None = None) -> Mark:
        """Call a run bad if it has the same error. None that gets here is good."""
        ours, theirs = like or self.target.failure(lead), self.target.failure(lead, probe)
        is_alike = ours and theirs and cause_of(ours) == cause_of(theirs)
        return Mark.BAD if is_alike else Mark.UNTESTABLE

    def _clues(self, probe: Probe) -> Clues:
        assert probe.locked
        return Clues(self.target.session, probe.locked)

    def _suspects(self, lead: str, probe: Probe) -> list[str]:
        if not (probe.locked and (failure := self.target.failure(lead, probe))):
            return []
        return self._movable(self._clues(probe).named_by(failure), probe.locked)

    def _movable(self, names: Iterable[str], lock: Lock) -> list[str]:
        """Leave out what has no releases, and torch, of which each is a download of several GB."""
        fixed = {pin.name for pin in lock.pins if pin.url} | {""}
        dear: Callable[[str], object] = OF_TORCH.match if self._keeps_torch else lambda _: False
        return [name for name in dict.fromkeys(names) if name not in fixed and not dear(name)]


def _positions(older: Sequence[Candidate], stops: set[int], seen: dict[int, Mark]) -> Iterator[int]:
    """Stride back, and then try the ends of the nearest major versions that this stepped over."""
    while (at := next_back(len(older) + 1, stops, seen)) is not None:
        yield at
    bad = min((at for at in seen if seen[at] is Mark.BAD), default=len(older))
    yield from [at for at in ends_of_majors(older) if at < bad and at not in seen][:_MOST_MAJORS]


def _of_its_day(side: Side) -> Side:
    """Require that all that the program imports was there on the day."""
    return replace(side, requirements=(*side.requirements, *map(name_of, side.instead)), instead=())


def _line_of(package: str, lock: Lock) -> tuple[int, ...]:
    return Version(lock.versions.get(package, "0")).release[:2]
