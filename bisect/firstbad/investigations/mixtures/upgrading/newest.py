"""The newest environment that the user's requirements admit, with some packages held."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.environments.contents import requirements_in
from firstbad.environments.resolving.resolve import Request
from firstbad.environments.resolving.rules import applying, version_of
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.compare import checks_for
from firstbad.investigations.core.planner import loosened
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.clues import Clues
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import name_of

Holds = Mapping[str, str]
"""The version at which each package stays."""

_NEWEST = WholeEnvironment.named("newest")


class Newest:
    def __init__(self, session: Session, good: Probe, rules: Sequence[str], day: datetime) -> None:
        """`rules` are the user's requirements beside the repro's own. They add no package."""
        assert good.locked
        self.session, self.good, self._day = session, good.locked, day
        self.clues = Clues(session, self.good)
        self._releases: dict[str, list[str]] = {}
        own = applying(session.repro.dependencies, self.good.python)
        self.limits = self._limits([*own, *applying(rules, self.good.python)])
        self.fixed = {pin.name: pin for pin in self.good.pins if pin.url}
        """What has no releases to move to."""
        for name in session.trial(good.candidate, self.good).replaced:
            session.warn(f"{name} stays as it is, since only its stand-in can run here.")
            self.fixed |= {pin.name: pin for pin in self.good.pins if pin.name == name}
        names = (*self._roots(), *self.clues.imported(), *map(loosened, (*own, *rules)))
        self.wanted = {one for one in names if name_of(one) in self.good.versions}
        """The rest comes and goes with what requires it, as the nvidia-* wheels do with torch."""

    def lock(self, holds: Holds, near: Lock | None = None) -> Lock:
        """Resolve it. With `near`, only what has to differs from that lock. Raises Unbuildable."""
        lock = self._resolved(holds, near)
        free = {*map(name_of, self.wanted)} - {*holds, *self.fixed}
        for name in () if near else sorted(free):
            while further := self._pushed(lock, name, holds):
                lock = further
        return lock

    def _pushed(self, lock: Lock, name: str, holds: Holds) -> Lock | None:
        """Ask for a newer release. A resolver that has backtracked may stop short of one."""
        names = {*map(name_of, self.wanted)}
        has = {pin.name: _public(pin.version) for pin in lock.pins if pin.name in names}
        latest = self._latest(name, self.limits)
        if not (latest and name in has and _public(latest) > has[name]):
            return None
        floors = (f"{one}>={has[one]}" for one in has if one not in self.fixed)
        try:
            return self._resolved(holds, None, [*floors, f"{name}!={has[name]}"])
        except Unbuildable:
            return None

    def _resolved(self, holds: Holds, near: Lock | None, more: Sequence[str] = ()) -> Lock:
        """Nothing gets older than it is in the good environment."""
        free = (pin for pin in self.good.pins if pin.name not in {*holds, *self.fixed})
        limits = (*self.limits, *(f"{pin.name}>={_public(pin.version)}" for pin in free), *more)
        pins = (f"{name}=={holds[name]}" for name in sorted(holds))
        wanted = (*sorted(self.wanted), *(pin.requirement for pin in self.fixed.values()), *pins)
        keep, backend = near.pins if near else (), self.good.torch_backend
        request = Request(wanted, self.good.python, self._day, keep, backend, limits)
        return self.session.resolver.lock(request, _NEWEST)

    def probe(self, holds: Holds, name: Candidate | None = None, near: Lock | None = None) -> Probe:
        """Probe it, unless it has run under another name."""
        session, name = self.session, name or WholeEnvironment.named("+".join(["newest", *holds]))
        try:
            lock = self.lock(holds, near)
            same = (probe for probe in session.judge.probes() if probe.lock == lock.id)
            known = filter(session.judge.runs, same)
            probe = next(known, None) or session.in_lock(name, lock, Role.SEARCH, "mixture")
        except Unbuildable as failure:
            return session.prober.unbuildable(name, Role.SEARCH, str(failure))
        return session.prober.believed(probe, checks_for(session))

    def resolves(self, holds: Holds) -> Lock | None:
        try:
            return self.lock(holds)
        except Unbuildable:
            return None

    def unmet(self, lock: Lock) -> list[str]:
        """List the limits that a lock is not within."""
        versions = lock.versions
        return [one for one in self.limits if not _admits(one, versions.get(name_of(one)))]

    def binding(self) -> tuple[str, ...]:
        """List the limits that rule out the newest release of their package."""
        used = (one for one in self.limits if name_of(one) in self.good.versions)
        return tuple(one for one in used if not _admits(one, self._latest(name_of(one))))

    def _latest(self, name: str, limits: Sequence[str] = ()) -> str | None:
        """Name the newest release that is to be had on this day and Python, within some limits."""
        if name not in self._releases:
            self._releases[name] = [
                one.version
                for one in self.session.releases_with(name)[0]
                if not (one.yanked or (one.date or self._day) > self._day)
                if self.good.python.version.rstrip("+") in SpecifierSet(one.requires_python)
            ]
        own = [one for one in limits if name_of(one) == name]
        newest_first = reversed(self._releases[name])
        return next((v for v in newest_first if all(_admits(one, v) for one in own)), None)

    def _limits(self, requirements: Iterable[str]) -> list[str]:
        limits = []
        for wanted in (one for one in map(Requirement, requirements) if one.specifier):
            limit, has = f"{name_of(wanted.name)}{wanted.specifier}", self.good.versions
            if version_of(limit) and not _admits(limit, has.get(name_of(limit))):
                self.session.warn(f"{limit} is not kept to: the good environment has another.")
            elif limit not in limits:
                limits.append(limit)
        return limits

    def _roots(self) -> set[str]:
        """Name the packages that are not there for another's sake."""
        installed = self.session.trial(_NEWEST, self.good).installed
        with self.session.tools.builder.use(installed, lambda: None) as built:
            stated = requirements_in(built.site)
        needs = {name: {*map(name_of, applying(stated[name], self.good.python))} for name in stated}
        roots = self.good.versions.keys() - {name for names in needs.values() for name in names}
        reached = [*roots]
        for name in reached:
            reached += needs.get(name, set()).difference(reached)
        return roots | self.good.versions.keys() - reached  # those require each other


def _public(version: str) -> Version:
    return Version(Version(version).public)


def _admits(limit: str, version: str | None) -> bool:
    return not version or Requirement(limit).specifier.contains(version, prereleases=True)
