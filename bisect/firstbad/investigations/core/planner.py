"""Work out the packages that a candidate is probed with. Nothing here runs a repro."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import DAY, Request
from firstbad.environments.resolving.resolver import Resolver
from firstbad.environments.uv import Unbuildable
from firstbad.model.basics.dates import end_of
from firstbad.model.errors import MachineFault
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.packages.lock import Lock, Python
from firstbad.model.repro import Repro, name_of

_BLOCKER = re.compile(r"([A-Za-z][\w.-]*)(?:[<>=!]\S+)? depends? on")
_MOST_BLOCKERS = 3


@dataclass(frozen=True)
class Planner:
    """Its fields are those of a `Session`."""

    repro: Repro
    resolver: Resolver
    as_of: datetime | None
    ends: Sequence[Candidate]
    kept: Collection[str]
    supplied: Collection[str]

    def dated(self, candidate: Candidate, python: Python, extra: Sequence[str]) -> Request:
        """Ask for it with the other packages as of its date."""
        return self.request(candidate, python, (*extra, *self.supplies(python)))

    def transplanted(self, candidate: Candidate, into: Lock, back: bool = False) -> Request:
        """Ask for it in another environment, in which only what it strictly requires is changed.

        With `back`, no other package may become newer for it, and one that rules it out may go.
        """
        request = self._transplant_request(candidate, into)
        if not back:
            return request
        others = (pin for pin in into.pins if pin.name != candidate.package and not pin.url)
        limits = tuple(f"{pin.name}<={Version(pin.version).public}" for pin in others)
        return self._unblocked(candidate, replace(request, constraints=limits))

    def _unblocked(self, candidate: Candidate, request: Request) -> Request:
        """Stop asking for what conflicts and the program does not import, if that resolves."""
        needed, eased = {candidate.package, *self.repro.packages, *self.kept}, request
        for _ in range(_MOST_BLOCKERS + 1):
            try:
                self.resolver.lock(eased, candidate, quiet=True)
                return eased
            except Unbuildable as failure:
                named = map(name_of, _BLOCKER.findall(str(failure)))
                blockers = [one for one in named if one in eased.requirements and one not in needed]
                if not blockers:
                    break
                rest = tuple(one for one in eased.requirements if one != blockers[0])
                eased = replace(eased, requirements=rest)
        return request

    def needs(self, candidate: Candidate, into: Lock) -> dict[str, str]:
        """Resolve it by itself, as near to a lock as it allows. Empty if that fails."""
        request = self._transplant_request(candidate, into)
        try:
            alone = replace(request, requirements=request.requirements[:1])
            return self.resolver.lock(alone, candidate, quiet=True).versions
        except Unbuildable:
            return {}

    def first_lock(self, candidate: Candidate, into: Lock | None = None) -> Lock | None:
        """Resolve what `dated` would try first, or with `into` `transplanted`, if that can be."""
        if into:
            request = self._transplant_request(candidate, into)
        elif python := next(self.pythons(candidate, fetch=False), None):
            request = self.dated(candidate, python, self.holds(candidate))
        else:
            return None
        try:
            return self.resolver.lock(request, candidate, quiet=True)
        except Unbuildable:
            return None

    def supplies(self, python: Python) -> tuple[str, ...]:
        return tuple(self.supplied) if python.minor < 12 else ()

    def pythons(self, candidate: Candidate, fetch: bool = True) -> Iterator[Python]:
        choices, script = self.resolver.pythons.choices, self.repro.requires_python
        shared = next(choices(script, self.ends, fetch=False), OWN) if self.ends else OWN
        return choices(script, [candidate], shared.minor, fetch)

    def holds(self, candidate: Candidate) -> tuple[str, ...]:
        return tuple(pin for pin in self.repro.hold if name_of(pin) != candidate.package)

    def _transplant_request(self, candidate: Candidate, into: Lock) -> Request:
        others = tuple(pin for pin in into.pins if pin.name != candidate.package)
        wanted = map(Requirement, self.repro.dependencies)
        declared = {name_of(one.name) for one in wanted if one.url or one.specifier}
        # What the package requires moves with it. Whatever else needs one of those brings it back.
        its_own = self.required_by(candidate.package, into) - {
            *self.repro.packages,
            *self.supplied,
            *self.kept,
        }
        staying = (pin for pin in others if pin.url or pin.name not in its_own)
        extra = [p.requirement if p.url and p.name not in declared else p.name for p in staying]
        script, near = self.repro.requires_python, into.python.minor
        python = next(self.resolver.pythons.choices(script, [candidate], near), into.python)
        request = self.request(candidate, python, extra)
        day = request.cutoff
        return replace(request, keep=others, cutoff=day and max(day, into.cutoff or day))

    def required_by(self, package: str, lock: Lock) -> set[str]:
        """Name all that a package brings into a lock."""
        for pin in (pin for pin in lock.pins if pin.name == package):
            own = pinning(self.repro.dependencies, Candidate(package, pin.version, wheel=pin.url))
            return self.closure(own[:1], lock)
        return set()

    def closure(self, requirements: Sequence[str], lock: Lock) -> set[str]:
        """Name some of a lock's packages and all that they require. Empty if that fails."""
        request = Request(tuple(requirements), lock.python, None, lock.pins, lock.torch_backend)
        try:
            return {*self.resolver.lock(request, WholeEnvironment.named(""), quiet=True).versions}
        except Unbuildable:
            return set()
        except MachineFault:
            if self.resolver.memos.offline:  # what is stored may do without this
                return set()
            raise

    def request(self, candidate: Candidate, python: Python, extra: Sequence[str]) -> Request:
        requirements = (*pinning(self.repro.dependencies, candidate), *extra)
        day = self.as_of or day_of(candidate)
        request = Request(requirements, python, day, (), self.resolver.torch_backend)
        return replace(request, overrides=requirements[:1]) if self.repro.lifts_caps else request


def pinning(dependencies: Sequence[str], candidate: Candidate) -> tuple[str, ...]:
    """Put the candidate in the place of what the script says of its package, keeping extras."""
    own = [r for r in dependencies if name_of(r) == candidate.package]
    extras = ",".join(sorted({name for r in own for name in Requirement(r).extras}))
    name = f"{candidate.package}[{extras}]" if extras else candidate.package
    pin = f"{name} @ {candidate.wheel}" if candidate.wheel else f"{name}=={candidate.version}"
    return (pin, *(r for r in dependencies if r not in own))


def day_of(candidate: Candidate) -> datetime | None:
    """Return the cutoff for the other packages: a day after a release, today for a local wheel."""
    if candidate.date:
        return candidate.date + DAY
    return end_of("today", "") if candidate.wheel else None


def loosened(requirement: str) -> str:
    """Drop a requirement's version or URL, and keep its name, extras and marker."""
    parsed = Requirement(requirement)
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    return f"{parsed.name}{extras}" + (f"; {parsed.marker}" if parsed.marker else "")
