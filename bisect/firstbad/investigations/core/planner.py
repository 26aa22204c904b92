"""Choose the environment in which a candidate is probed."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import DAY, Request
from firstbad.environments.resolving.resolver import Resolver
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.ledger import Ledger
from firstbad.model.basics.dates import end_of
from firstbad.model.errors import MachineFault
from firstbad.model.listener import Stage
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.packages.lock import Lock, Python
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import Repro, name_of
from firstbad.oracles import symptoms
from firstbad.oracles.lacks import lacks_an_own_module

_BLOCKER = re.compile(r"([A-Za-z][\w.-]*)(?:[<>=!]\S+)? depends? on")
_MOST_BLOCKERS = 3


@dataclass(frozen=True)
class Planner:
    repro: Repro
    ledger: Ledger
    resolver: Resolver
    as_of: datetime | None = None
    """One date for all candidates, in the place of each one's own."""
    ends: Sequence[Candidate] = ()
    """A Python that these all admit is preferred throughout."""
    supplied: set[str] = field(default_factory=set)
    """What a probe has found missing that every environment had before Python 3.12."""
    kept: frozenset[str] = frozenset()
    """Packages that stay, even where a transplanted release no longer requires them."""

    def dated(self, candidate: Candidate, role: Role) -> Probe:
        """Probe it with the other packages as of its date, and without `hold` if need be."""
        ran: list[Probe] = []
        for held in dict.fromkeys([self._holds(candidate), ()]):
            try:
                ran.append(self._on_some_python(candidate, held, role))
            except Unbuildable as failure:
                reason = str(failure)
                continue
            if lacks_an_own_module(ran[-1].witness) or symptoms.met_a_gap(ran[-1]):
                break
            if symptoms.clears(ran[-1], map(name_of, held)):
                break
            # A failure to learn from may be the hold's own doing.
            if ran[-1].outcome is Outcome.PASS or (ran[-1].outcome.testable and not self.learning):
                break
        if not ran:
            return self.ledger.unbuildable(self.repro, candidate, role, reason)
        if len(ran) == 2 and ran[0].outcome is Outcome.FAIL and not symptoms.blames_hold(*ran):
            ran.pop()
        return self.ledger.learn(ran[-1])

    def transplanted(
        self, candidate: Candidate, into: Lock, role: Role, back: bool = False
    ) -> Probe:
        """Probe it in another environment, in which only what it strictly requires is changed.

        With `back`, no other package may become newer for it, and one that rules it out may go.
        """
        others = (
            pin for pin in into.pins if back and pin.name != candidate.package and not pin.url
        )
        limits = tuple(f"{pin.name}<={Version(pin.version).public}" for pin in others)
        try:
            request = replace(self._transplant_request(candidate, into), constraints=limits)
            request = self._unblocked(candidate, request) if back else request
            return self.ledger.learn(self._resolved(candidate, request, role, "transplanted"))
        except Unbuildable as failure:
            return self.ledger.unbuildable(self.repro, candidate, role, str(failure))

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

    def forced(self, probe: Probe, like: Lock, names: Collection[str]) -> Probe:
        """Probe it again with some packages as another lock has them, whatever is required."""
        assert probe.locked
        own = {pin.name: pin for pin in probe.locked.pins}
        theirs = {pin.name: pin for pin in like.pins if pin.name in names or pin.name not in own}
        lock = replace(probe.locked, pins=tuple(pin for _, pin in sorted((own | theirs).items())))
        try:
            return self.in_lock(probe.candidate, lock, probe.role, "forced")
        except Unbuildable as failure:
            return self.ledger.unbuildable(self.repro, probe.candidate, probe.role, str(failure))

    def needs(self, candidate: Candidate, into: Lock) -> dict[str, str]:
        """Resolve it by itself, as near to a lock as it allows. Empty if that fails."""
        request = self._transplant_request(candidate, into)
        try:
            alone = replace(request, requirements=request.requirements[:1])
            return self.resolver.lock(alone, candidate, quiet=True).versions
        except Unbuildable:
            return {}

    def in_lock(self, candidate: Candidate, lock: Lock, role: Role, made: str = "given") -> Probe:
        """Probe it in a lock that is at hand. Raises Unbuildable."""
        trial = self.ledger.runner.trial(self.repro, candidate, lock)
        return self.ledger.run(replace(trial, made=made), role)

    def first_lock(self, candidate: Candidate, into: Lock | None = None) -> Lock | None:
        """Resolve what `dated` would try first, or with `into` `transplanted`, if that can be."""
        if into:
            request = self._transplant_request(candidate, into)
        elif python := next(self._pythons(candidate, fetch=False), None):
            request = self._dated_request(candidate, python, self._holds(candidate))
        else:
            return None
        try:
            return self.resolver.lock(request, candidate, quiet=True)
        except Unbuildable:
            return None

    def prefetch(self, candidate: Candidate, into: Lock | None = None, build: bool = True) -> None:
        """Resolve its first lock, and perhaps build it."""
        if (lock := self.first_lock(candidate, into)) and build:
            self.ledger.runner.prefetch(self.ledger.runner.trial(self.repro, candidate, lock))

    @property
    def learning(self) -> bool:
        return self.ledger.oracle(self.repro).learning

    def _on_some_python(self, candidate: Candidate, held: Sequence[str], role: Role) -> Probe:
        failures = []
        for python in self._pythons(candidate):
            try:
                probe = self._on(python, candidate, held, role)
            except Unbuildable as failure:
                failures.append(failure)
                continue
            is_too_old = symptoms.looks_incompatible(probe) and not lacks_an_own_module(
                probe.witness
            )
            if self._doubtful(probe) and is_too_old:
                older = self.resolver.pythons.of_day(self.repro.requires_python, candidate)
                if older and older.minor < python.minor:
                    with contextlib.suppress(Unbuildable):
                        retried = self._on(older, candidate, held, role)
                        if retried.outcome.testable and not symptoms.fail_alike(probe, retried):
                            return retried
            return probe
        wanted = " and ".join(filter(None, [self.repro.requires_python, candidate.requires_python]))
        raise failures[0] if failures else Unbuildable(f"No Python at hand is {wanted}")

    def _on(self, python: Python, candidate: Candidate, held: Sequence[str], role: Role) -> Probe:
        probe = self._resolved(candidate, self._dated_request(candidate, python, held), role)
        if self._doubtful(probe) and symptoms.misses_setuptools(probe):
            with contextlib.suppress(Unbuildable):
                request = self._request(candidate, python, (*held, "setuptools"))
                probe = self._resolved(candidate, request, role)
                self.supplied.add("setuptools")
        return probe

    def _dated_request(self, candidate: Candidate, python: Python, held: Sequence[str]) -> Request:
        return self._request(candidate, python, (*held, *self.supplies(python)))

    def supplies(self, python: Python) -> tuple[str, ...]:
        return tuple(self.supplied) if python.minor < 12 else ()

    def _doubtful(self, probe: Probe) -> bool:
        """Whether a failure is not known to be the bug, and so may be the environment's doing."""
        return probe.outcome is Outcome.OTHER or self.learning

    def _resolved(
        self, candidate: Candidate, request: Request, role: Role, made: str = "dated"
    ) -> Probe:
        self.ledger.listener.working(candidate, role, Stage.RESOLVING)
        return self.in_lock(candidate, self.resolver.lock(request, candidate), role, made)

    def _pythons(self, candidate: Candidate, fetch: bool = True) -> Iterator[Python]:
        choices, script = self.resolver.pythons.choices, self.repro.requires_python
        shared = next(choices(script, self.ends, fetch=False), OWN) if self.ends else OWN
        return choices(script, [candidate], shared.minor, fetch)

    def _holds(self, candidate: Candidate) -> tuple[str, ...]:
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
        request = self._request(candidate, python, extra)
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

    def _request(self, candidate: Candidate, python: Python, extra: Sequence[str]) -> Request:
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
