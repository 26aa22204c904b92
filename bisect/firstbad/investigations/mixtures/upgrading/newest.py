"""The newest environment that the user's requirements admit, with some packages held."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.environments.resolving.resolve import Request, version_of
from firstbad.environments.resolving.rules import applying
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.compare import checks_for
from firstbad.investigations.core.planner import loosened
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.circumstances import UNDER_TORCH
from firstbad.investigations.mixtures.clues import Clues
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.packages.lock import Lock, Pin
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
        own = applying(session.repro.dependencies, self.good.python)
        rules = applying(rules, self.good.python)
        self.limits = self._limits([*own, *rules])
        self._configured = applying(session.resolver.indexes().constraints, self.good.python)
        """Those of uv's or pip's settings, which the resolver keeps to by itself."""
        self.fixed = self._fixed()
        # Another torch brings other nvidia-* wheels, and the old ones would overwrite their files.
        of_torch = filter(UNDER_TORCH.match, session.planner.required_by("torch", self.good))
        kept = self.good.versions.keys() - {*of_torch}
        named = (*self.clues.imported(), *map(loosened, (*own, *rules)))
        self.wanted = {one for one in named if name_of(one) in kept}
        """All else comes and goes with what requires it."""

    def lock(self, holds: Holds, near: Lock | None = None, day: datetime | None = None) -> Lock:
        """Resolve it, with nothing older than in the good environment. Raises Unbuildable.

        With `near`, only what has to differs from that lock, perhaps as of an earlier `day`.
        """
        free = (pin for pin in self.good.pins if pin.name not in {*holds, *self.fixed})
        limits = (*self.limits, *(f"{pin.name}>={Version(pin.version).public}" for pin in free))
        pins = (f"{name}=={holds[name]}" for name in sorted(holds))
        wanted = (*sorted(self.wanted), *(pin.requirement for pin in self.fixed.values()), *pins)
        keep, backend = near.pins if near else (), self.good.torch_backend
        request = Request(
            wanted, self.good.python, min(day or self._day, self._day), keep, backend, limits
        )
        return self.session.resolver.lock(request, _NEWEST)

    def probe(
        self,
        holds: Holds,
        name: Candidate | None = None,
        near: Lock | None = None,
        day: datetime | None = None,
    ) -> Probe:
        """Probe it, unless it has run under another name."""
        session, name = self.session, name or WholeEnvironment.named("+".join(["newest", *holds]))
        try:
            lock = self.lock(holds, near, day)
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
        limits = dict.fromkeys([*self.limits, *self._configured])
        used = (one for one in limits if name_of(one) in self.good.versions)
        return tuple(one for one in used if not _admits(one, self._latest(name_of(one))))

    def _latest(self, name: str) -> str | None:
        releases, _ = self.session.releases_with(name)
        out = [one for one in releases if not (one.yanked or (one.date or self._day) > self._day)]
        return out[-1].version if out else None

    def _fixed(self) -> dict[str, Pin]:
        """Find what has no releases to move to, or none that could be tested or had."""
        pins = {pin.name: pin for pin in self.good.pins}
        replaced = self.session.trial(_NEWEST, self.good).replaced
        reasons = dict.fromkeys(replaced, "only its stand-in can run here")
        for rule in self._configured:
            if not _admits(rule, self.good.versions.get(name_of(rule))):
                reasons[name_of(rule)] = f"it is already outside your constraint {rule}"
        for name in sorted(reasons.keys() & pins.keys()):
            self.session.warn(f"{name} stays as it is, since {reasons[name]}.")
        return {name: pin for name, pin in pins.items() if pin.url or name in reasons}

    def _limits(self, requirements: Iterable[str]) -> list[str]:
        limits = []
        for wanted in (one for one in map(Requirement, requirements) if one.specifier):
            limit, has = f"{name_of(wanted.name)}{wanted.specifier}", self.good.versions
            if version_of(limit) and not _admits(limit, has.get(name_of(limit))):
                self.session.warn(f"{limit} is not kept to: the good environment has another.")
            elif limit not in limits:
                limits.append(limit)
        return limits


def _admits(limit: str, version: str | None) -> bool:
    return not version or Requirement(limit).specifier.contains(version, prereleases=True)
