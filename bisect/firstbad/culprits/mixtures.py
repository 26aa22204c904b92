"""Environments between a good one and a bad one: some changes made, the rest not."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.culprits.sides import Side
from firstbad.environments.lock import Change, Lock, Pin
from firstbad.environments.pythons import OWN
from firstbad.environments.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.probe.locking import lock_for
from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import Prober
from firstbad.releases.model import Candidate
from firstbad.repro.model import name_of
from firstbad.workspace import Workspace

_NAMED_IN_LABEL = 3
_NOT_ON_INDEX = re.compile(
    r"([\w.-]+) was not found in the|there is no version of ([\w.-]+)==(?:0\.0\.0\b|[\w.]+(\+))"
)


def probe_side(prober: Prober, side: Side, label: str, near: int | None = None) -> Probe:
    """The script's own dependencies fill in what the side does not name."""
    workspace, repro = prober.workspace, prober.repro
    named = set(map(name_of, side.requirements))
    own = [loosened(r) if name_of(r) in named else r for r in repro.dependencies]
    reason = f"No Python at hand is {repro.requires_python}"
    choices = workspace.pythons.choices(
        repro.requires_python, [], side.python_minor or near or OWN.minor
    )
    for number, python in enumerate(choices):
        backend = workspace.settings.torch_backend
        request = Request((*side.requirements, *own), python, side.cutoff, (), backend)
        try:
            lock = _as_far_as_the_index_goes(request, own, label, workspace)
            return prober.learn(prober.in_lock(_labelled(label), lock, Role.SEARCH))
        except Unbuildable as failure:
            reason = reason if number else str(failure)
    return prober.unbuildable(_labelled(label), Role.SEARCH, reason)


def _as_far_as_the_index_goes(
    request: Request, own: Sequence[str], label: str, workspace: Workspace
) -> Lock:
    """A freeze lists system packages that no index has, and builds such as torch 2.3.0+cu121."""
    workspace.listener.working(_labelled(label), Role.SEARCH, "resolving")
    while True:
        try:
            return lock_for(request, _labelled(label), workspace)
        except Unbuildable as failure:
            found = _NOT_ON_INDEX.search(str(failure))
            name = found and (found[1] or found[2])
            lines = [r for r in request.requirements if name_of(r) == name and r not in own]
            if not (found and lines):
                raise
            public = [re.sub(r"\+[\w.]+", "", line) for line in lines] if found[3] else []
            if public == lines:
                raise
            fate = f"{public[0]} stands in for it" if public else "it is left out"
            workspace.warn(
                f"The index does not have {lines[0]} of the {label} environment; {fate}."
            )
            kept = (r for r in request.requirements if r not in lines)
            request = replace(request, requirements=(*kept, *public))


def loosened(requirement: str) -> str:
    """Its name, extras and marker, without a version."""
    parsed = Requirement(requirement)
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    return f"{parsed.name}{extras}" + (f"; {parsed.marker}" if parsed.marker else "")


class Mixtures:
    def __init__(self, prober: Prober, good: Probe, bad: Probe) -> None:
        assert good.locked and bad.locked
        self._prober = prober
        self._ends = {good.locked.id: good, bad.locked.id: bad}
        self.good, self.bad = good.locked, bad.locked
        self.changes = list(self.good.changes_to(self.bad))

    def lock(self, made: Sequence[Change]) -> Lock:
        """With whatever else the packages' own constraints then force. Raises Unbuildable."""
        if len(made) in (0, len(self.changes)):
            return self.bad if made else self.good
        names = {change.package for change in made}
        before, after = ({pin.name: pin for pin in lock.pins} for lock in (self.good, self.bad))
        wanted = [after[name].requirement for name in sorted(names & after.keys())]
        wanted += [pin.requirement if pin.url else n for n, pin in before.items() if n not in names]
        # What is forced to move stays between its two versions.
        limits = [_between(pin, after.get(name, pin)) for name, pin in (after | before).items()]
        request = Request(
            tuple(wanted),
            (self.bad if "python" in names else self.good).python,
            None,
            tuple((after | before).values()),
            self.good.torch_backend,
            tuple(filter(None, limits)),
        )
        return replace(self._resolve(request), cutoff=self.good.cutoff)

    def probe(self, made: Sequence[Change]) -> Probe:
        try:
            lock = self.lock(made)
            if end := self._ends.get(lock.id):
                return end
            return self._prober.in_lock(self._candidate(self.moved(lock)), lock, Role.SEARCH)
        except Unbuildable as failure:
            return self._prober.unbuildable(self._candidate(made), Role.SEARCH, str(failure))

    def moved(self, lock: Lock) -> list[Change]:
        """The changes of which some part has been made in a lock."""
        names = {change.package for change in self.good.changes_to(lock)}
        return [change for change in self.changes if change.package in names]

    def reach(self, change: Change, among: Sequence[Change]) -> int:
        """How many of some packages this one depends on: torch leads its nvidia-* wheels."""
        lock = self.bad if change.after else self.good
        with contextlib.suppress(Unbuildable):
            pins = tuple(pin.requirement for pin in lock.pins if pin.name == change.package)
            request = Request(pins, lock.python, None, lock.pins, lock.torch_backend)
            needed = self._resolve(request).versions if pins else {}
            return sum(other.package in needed for other in among)
        return 0

    def _resolve(self, request: Request) -> Lock:
        return lock_for(request, _labelled(""), self._prober.workspace)

    def _candidate(self, made: Sequence[Change]) -> Candidate:
        names = [change.package for change in made]
        shown = names if len(names) <= _NAMED_IN_LABEL else [f"{len(names)} changes"]
        return _labelled("+".join(["good", *shown]))


def _between(one: Pin, other: Pin) -> str | None:
    if one.url or other.url:
        return None
    if one.version == other.version:
        return str(one)
    low, high = sorted(Version(Version(pin.version).public) for pin in (one, other))
    return f"{one.name}>={low},<={high}"


def _labelled(label: str) -> Candidate:
    return Candidate("environment", label)
