"""Environments between a good one and a bad one: some changes made, the rest not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.environments.pythons import OWN, minor_of_day
from firstbad.environments.resolving.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.planner import Planner
from firstbad.model.listener import Stage
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.packages.lock import Lock, PackageChange, Pin, Python
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import name_of
from firstbad.oracles.oracle import Checks
from firstbad.oracles.symptoms import misses_setuptools

_NAMED_IN_LABEL = 3
_NOT_ON_INDEX = re.compile(
    r"([\w.-]+) was not found in the|there is no version of ([\w.-]+)==(?:0\.0\.0\b|[\w.]+(\+))"
    r"|([\w.-]+)==\S+ has no wheels with a matching platform tag"
)


@dataclass(frozen=True)
class Side:
    """An environment as the user names it."""

    requirements: tuple[str, ...]
    cutoff: datetime
    """For whatever the requirements leave open."""
    python_minor: int | None = None
    requires_python: str = ""
    near: int | None = None
    """The Python to prefer, where it states none."""
    optional: tuple[str, ...] = ()
    """Requirements that are left out in silence if they cannot be met, being too young."""
    instead: tuple[str, ...] = ()
    """Pins that then take the place of some of those, since the program imports them."""
    is_partial: bool = False
    """Whether it is a date or a release, and so no list of all its packages."""
    candidate: Candidate | None = None
    """Set where it is the whole lock of an earlier run of this candidate."""
    differs: list[str] = field(default_factory=list)
    """What the user's environment has and the rebuilt one lacks. It grows as that is resolved."""


def probe_side(planner: Planner, side: Side, label: str, near: int = OWN.minor) -> Probe:
    """Probe one end. The script's own dependencies fill in what the side does not name."""
    candidate = side.candidate or WholeEnvironment.named(label)
    reasons: list[str] = []
    for lock, lacking in _locks(planner, side, candidate, near, reasons):
        try:
            if side.python_minor not in (None, lock.python.minor):
                lacking.append(f"Python 3.{side.python_minor}")
                planner.ledger.warn(
                    f"The {label} environment has {lacking[-1]}; "
                    f"{lock.python.version} stands in for it."
                )
            side.differs.extend(one for one in lacking if one not in side.differs)
            probe = planner.in_lock(candidate, lock, Role.SEARCH)
        except Unbuildable as failure:
            reasons.append(f"On Python 3.{lock.python.minor}: {failure}")
            continue
        # A freeze leaves setuptools out, and so does a resolver.
        if label == "good" and "setuptools" not in lock.versions and misses_setuptools(probe):
            planner.supplied.add("setuptools")
            more = replace(side, requirements=(*side.requirements, "setuptools"))
            return probe_side(planner, more, label, near)
        return planner.ledger.learn(probe)
    reason = reasons[0] if reasons else f"No Python at hand is {_admitted(planner, side)}"
    return planner.ledger.unbuildable(planner.repro, candidate, Role.SEARCH, reason)


def can_be_had(planner: Planner, side: Side, like: Lock | None = None) -> bool:
    """Whether a side resolves; with `like`, with no more to compile than that lock has."""
    found = next(_locks(planner, side, WholeEnvironment.named("good"), OWN.minor, []), None)
    return bool(found and not (like and _from_source(found[0]) - _from_source(like)))


def _admitted(planner: Planner, side: Side) -> str:
    return ",".join(filter(None, [planner.repro.requires_python, side.requires_python]))


def _locks(
    planner: Planner, side: Side, end: Candidate, near: int, reasons: list[str]
) -> Iterator[tuple[Lock, list[str]]]:
    """Resolve a side on its own Python alone, or else on the nearest that will do."""
    pythons, admitted = planner.resolver.pythons, _admitted(planner, side)
    named = set(map(name_of, (*side.requirements, *side.optional)))
    own = [loosened(r) if name_of(r) in named else r for r in planner.repro.dependencies]
    own = [] if side.candidate else own

    def on(python: Python) -> list[tuple[Lock, list[str]]]:
        supplied = planner.supplies(python) if end.version == "good" else ()
        wanted = (*side.requirements, *side.optional, *own, *supplied)
        request = Request(wanted, python, side.cutoff, (), planner.resolver.torch_backend)
        if side.candidate:  # a swap may have put together what refuses each other
            request = replace(request, overrides=wanted)
        try:
            return [_lock_of_side(planner, request, own, side, end)]
        except Unbuildable as failure:
            reasons.append(f"On Python 3.{python.minor}: {failure}")
            return []

    for python in pythons.choices(admitted, [], side.python_minor or side.near or near):
        found = on(python)
        if python.minor == side.python_minor:
            yield from found
            return
        if not found:
            continue
        # What has to be compiled here may have wheels for the Python of its day.
        days = [p.visible_from for p in found[0][0].pins if p.visible_from and not p.has_wheel]
        if days and (minor := minor_of_day(min(days))) < python.minor:
            older = next(pythons.choices(admitted, [], minor, fetch=False), python)
            found += on(older) if older.minor < python.minor else []
        yield from sorted(found, key=lambda one: len(_from_source(one[0])))
        return


def _from_source(lock: Lock) -> set[str]:
    return {str(pin) for pin in lock.pins if not pin.has_wheel}


def _lock_of_side(
    planner: Planner, request: Request, own: Sequence[str], side: Side, end: Candidate
) -> tuple[Lock, list[str]]:
    """Resolve a list without what the index lacks, and name that. 2.3.0 does for 2.3.0+cu121."""
    lacking: list[str] = []
    planner.ledger.listener.working(end, Role.SEARCH, Stage.RESOLVING)
    while True:
        try:
            return planner.resolver.lock(request, end), lacking
        except Unbuildable as failure:
            words = {*map(name_of, re.findall(r"[\w.-]+", str(failure)))}
            young = [r for r in request.requirements if r in side.optional and name_of(r) in words]
            if young:
                rest = [r for r in request.requirements if r not in young]
                rest += [pin for pin in side.instead if name_of(pin) in map(name_of, young)]
                request = replace(request, requirements=tuple(rest))
                continue
            found = _NOT_ON_INDEX.search(str(failure))
            name = found and (found[1] or found[2] or found[4])
            lines = [r for r in request.requirements if name_of(r) == name and r not in own]
            if not (found and lines):
                raise
            public = [re.sub(r"\+[\w.]+", "", line) for line in lines] if found[3] else []
            if public == lines:
                raise
            fate = f"{public[0]} stands in for it" if public else "it is left out"
            planner.ledger.warn(
                f"The index does not have {lines[0]} of the {end.version} environment; {fate}."
            )
            lacking.append(lines[0])
            kept = (r for r in request.requirements if r not in lines)
            request = replace(request, requirements=(*kept, *public))


def loosened(requirement: str) -> str:
    """Drop a requirement's version or URL, and keep its name, extras and marker."""
    parsed = Requirement(requirement)
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    return f"{parsed.name}{extras}" + (f"; {parsed.marker}" if parsed.marker else "")


def free_to_move(planner: Planner, kept: Iterable[str] = ()) -> Planner:
    """Leave the versions to the locks, and have some more packages stay whatever moves."""
    own = [one if " @ " in one else loosened(one) for one in planner.repro.dependencies]
    repro = replace(planner.repro, dependencies=tuple(own))
    return replace(planner, repro=repro, kept=planner.kept | {*kept})


class Mixtures:
    """The axis of `search/subset.py`: each set of changes gives a trial."""

    def __init__(
        self, planner: Planner, good: Probe, bad: Probe, checks: Checks, label: str = "good"
    ) -> None:
        assert good.locked and bad.locked
        self.planner = planner
        self._checks, self._label = checks, label
        self._ends = {good.locked.id: good, bad.locked.id: bad}
        self.good, self.bad = good.locked, bad.locked
        self.all_changes = list(self.good.changes_to(self.bad))
        self.followers = self._followers(self.good, self.bad) | self._followers(self.bad, self.good)
        """The packages that come or go only because a release of another requires them."""
        own = [change for change in self.all_changes if change.package not in self.followers]
        self.changes = own or self.all_changes

    def lock(self, made: Sequence[PackageChange], python: Python | None = None) -> Lock:
        """Make some changes, and whatever else they then force. Raises Unbuildable."""
        if len(made) in (0, len(self.changes)) and not python:
            return self.bad if made else self.good
        names = {change.package for change in made}
        before, after = ({pin.name: pin for pin in lock.pins} for lock in (self.good, self.bad))
        wanted = [after[name].requirement for name in sorted(names & after.keys())]
        staying = (pin for name, pin in before.items() if name not in names | self.followers)
        wanted += [pin.requirement if pin.url else pin.name for pin in staying]
        # What is forced to move stays between its two versions.
        limits = [_between(pin, after.get(name, pin)) for name, pin in (after | before).items()]
        python = python or (self.bad.python if "python" in names else self.good.python)
        keep, backend = tuple((after | before).values()), self.good.torch_backend
        request = Request(tuple(wanted), python, None, keep, backend, tuple(filter(None, limits)))
        lock = self._resolve(request)
        # A package that is older than its Python may compile for an hour, and then mostly fails.
        compiled = _from_source(lock) - _from_source(self.good) - _from_source(self.bad)
        if compiled and self.good.python.minor != self.bad.python.minor:
            raise Unbuildable(f"{min(compiled)} has no wheel for Python {python.version}")
        return replace(lock, cutoff=self.good.cutoff)

    def probe(self, made: Sequence[PackageChange], python: Python | None = None) -> Probe:
        planner, ledger = self.planner, self.planner.ledger
        try:
            lock = self.lock(made, python)
            probe = self._ends.get(lock.id) or planner.in_lock(
                self._candidate(self.moved(lock)), lock, Role.SEARCH, "mixture"
            )
        except Unbuildable as failure:
            candidate = self._candidate(made)
            return ledger.unbuildable(planner.repro, candidate, Role.SEARCH, str(failure))
        ledger.confirm((probe, self._checks))
        return ledger.current(probe)

    def moved(self, lock: Lock) -> list[PackageChange]:
        """List the changes of which some part has been made in a lock."""
        names = {change.package for change in self.good.changes_to(lock)}
        return [change for change in self.changes if change.package in names]

    def dependencies_in(self, change: PackageChange, among: Sequence[PackageChange]) -> int:
        """Count those `among` that a package depends on, as torch does on its nvidia-* wheels."""
        lock = self.bad if change.after else self.good
        pins = [pin.requirement for pin in lock.pins if pin.name == change.package]
        needed = self.planner.closure(pins, lock) if pins else set()
        return sum(other.package in needed for other in among)

    def _followers(self, lock: Lock, other: Lock) -> set[str]:
        """Name what only one lock has, where packages that both have require it."""
        shared = [pin.requirement for pin in lock.pins if pin.name in other.versions]
        own = lock.versions.keys() - other.versions.keys()
        return own & self.planner.closure(shared, lock) if own and shared else set()

    def _resolve(self, request: Request) -> Lock:
        return self.planner.resolver.lock(request, WholeEnvironment.named(""))

    def _candidate(self, made: Sequence[PackageChange]) -> Candidate:
        names = [change.package for change in made]
        shown = names if len(names) <= _NAMED_IN_LABEL else [f"{len(names)} changes"]
        return WholeEnvironment.named("+".join([self._label, *shown]))


def _between(one: Pin, other: Pin) -> str | None:
    if one.url or other.url:
        return None
    if one.version == other.version:
        return str(one)
    low, high = sorted(Version(Version(pin.version).public) for pin in (one, other))
    return f"{one.name}>={low},<={high}"
