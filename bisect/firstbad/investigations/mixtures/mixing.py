"""Environments between a good one and a bad one: some changes made, the rest not."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.version import Version

from firstbad.environments.resolving.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.axis import mark_of
from firstbad.investigations.core.planner import loosened
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.sides import to_compile
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.packages.lock import Lock, PackageChange, Pin, Python
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.oracle import Checks
from firstbad.search.steps import Mark

Changes = list[PackageChange]

_NAMED_IN_LABEL = 3


def free_to_move(session: Session, kept: Iterable[str] = ()) -> Session:
    """Leave the versions to the locks, and have some more packages stay whatever moves."""
    own = [one if " @ " in one else loosened(one) for one in session.repro.dependencies]
    repro = replace(session.repro, dependencies=tuple(own))
    return replace(session, repro=repro, kept=session.kept | {*kept})


class Mixtures:
    """The axis of `search/subset.py`: each set of changes gives a trial."""

    def __init__(
        self, session: Session, good: Probe, bad: Probe, checks: Checks, label: str = "good"
    ) -> None:
        assert good.locked and bad.locked
        self.session = session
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
        compiled = to_compile(lock) - to_compile(self.good) - to_compile(self.bad)
        if compiled and self.good.python.minor != self.bad.python.minor:
            raise Unbuildable(f"{min(compiled)} has no wheel for Python {python.version}")
        return replace(lock, cutoff=self.good.cutoff)

    def probe(self, made: Sequence[PackageChange], python: Python | None = None) -> Probe:
        session = self.session
        try:
            lock = self.lock(made, python)
            probe = self._ends.get(lock.id) or session.in_lock(
                self._candidate(self.moved(lock)), lock, Role.SEARCH, "mixture"
            )
        except Unbuildable as failure:
            candidate = self._candidate(made)
            return session.prober.unbuildable(candidate, Role.SEARCH, str(failure))
        return session.prober.believed(probe, self._checks)

    def mark(self, made: Sequence[PackageChange]) -> Mark:
        return mark_of(self.probe(made))

    def suffice(self, made: Sequence[PackageChange]) -> bool:
        """Whether these changes bring what is searched for."""
        return self.mark(made) is Mark.BAD

    def moved(self, lock: Lock) -> list[PackageChange]:
        """List the changes of which some part has been made in a lock."""
        names = {change.package for change in self.good.changes_to(lock)}
        return [change for change in self.changes if change.package in names]

    def dependencies_in(self, change: PackageChange, among: Sequence[PackageChange]) -> int:
        """Count those `among` that a package depends on, as torch does on its nvidia-* wheels."""
        lock = self.bad if change.after else self.good
        pins = [pin.requirement for pin in lock.pins if pin.name == change.package]
        needed = self.session.planner.closure(pins, lock) if pins else set()
        return sum(other.package in needed for other in among)

    def _followers(self, lock: Lock, other: Lock) -> set[str]:
        """Name what only one lock has, where packages that both have require it."""
        shared = [pin.requirement for pin in lock.pins if pin.name in other.versions]
        own = lock.versions.keys() - other.versions.keys()
        return own & self.session.planner.closure(shared, lock) if own and shared else set()

    def _resolve(self, request: Request) -> Lock:
        return self.session.resolver.lock(request, WholeEnvironment.named(""))

    def _candidate(self, made: Sequence[PackageChange]) -> Candidate:
        names = [change.package for change in made]
        shown = names if len(names) <= _NAMED_IN_LABEL else [f"{len(names)} changes"]
        return WholeEnvironment.named("+".join([self._label, *shown]))


class Undone(Mixtures):
    """From a failing environment back to one that passes, so what is searched for is a pass."""

    def mark(self, made: Sequence[PackageChange]) -> Mark:
        return Mark.BAD if self.probe(made).outcome is Outcome.PASS else Mark.GOOD


def _between(one: Pin, other: Pin) -> str | None:
    if one.url or other.url:
        return None
    if one.version == other.version:
        return str(one)
    low, high = sorted(Version(Version(pin.version).public) for pin in (one, other))
    return f"{one.name}>={low},<={high}"
