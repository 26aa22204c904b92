"""What to ask the resolver for, to probe a candidate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime

from packaging.requirements import Requirement

from firstbad.environments.lock import Lock, Pin
from firstbad.environments.pythons import OWN, Python
from firstbad.environments.resolve import DAY, Request
from firstbad.releases.model import Candidate
from firstbad.repro.model import Repro, name_of
from firstbad.settings import end_of
from firstbad.workspace import Workspace


class Requests:
    def __init__(self, repro: Repro, workspace: Workspace, as_of: datetime | None) -> None:
        self._repro = repro
        self._pythons = workspace.pythons
        self._backend = workspace.settings.torch_backend
        self._as_of = as_of or workspace.settings.as_of
        self._near = OWN.minor

    def settle_python(self, ends: Sequence[Candidate]) -> None:
        """Prefer, for the whole search, a Python that both ends admit."""
        choices = self._pythons.choices(self._repro.requires_python, ends, fetch=False)
        if shared := next(choices, None):
            self._near = shared.minor

    def pythons(self, candidate: Candidate, fetch: bool = True) -> Iterator[Python]:
        """The best first."""
        return self._pythons.choices(self._repro.requires_python, [candidate], self._near, fetch)

    def holds(self, candidate: Candidate) -> tuple[str, ...]:
        return tuple(pin for pin in self._repro.hold if name_of(pin) != candidate.package)

    def of_its_day(self, candidate: Candidate, python: Python, extra: Sequence[str]) -> Request:
        return self._request(candidate, python, extra, self._as_of or day_of(candidate), ())

    def transplanted(self, candidate: Candidate, into: Lock) -> Request:
        """The candidate, and only what it strictly requires, put into another environment."""
        others = tuple(pin for pin in into.pins if pin.name != candidate.package)
        declared = self._repro.packages
        extra = [
            pin.requirement if pin.url and pin.name not in declared else pin.name for pin in others
        ]
        day = self._as_of or day_of(candidate)
        choices = self._pythons.choices(self._repro.requires_python, [candidate], into.python.minor)
        cutoff = day and max(day, into.cutoff or day)
        return self._request(candidate, next(choices, into.python), extra, cutoff, others)

    def _request(
        self,
        candidate: Candidate,
        python: Python,
        extra: Sequence[str],
        cutoff: datetime | None,
        keep: tuple[Pin, ...],
    ) -> Request:
        requirements = (*pinning(self._repro.dependencies, candidate), *extra)
        return Request(requirements, python, cutoff, keep, self._backend)


def pinning(dependencies: Sequence[str], candidate: Candidate) -> tuple[str, ...]:
    """The candidate takes the place of whatever the script says of its package, but for extras."""
    own = [r for r in dependencies if name_of(r) == candidate.package]
    extras = ",".join(sorted({name for r in own for name in Requirement(r).extras}))
    name = f"{candidate.package}[{extras}]" if extras else candidate.package
    pin = f"{name} @ {candidate.wheel}" if candidate.wheel else f"{name}=={candidate.version}"
    return (pin, *(r for r in dependencies if r not in own))


def day_of(candidate: Candidate) -> datetime | None:
    """The cutoff for a candidate's companions: a day after a release, today for a local wheel."""
    if candidate.date:
        return candidate.date + DAY
    return end_of("today", "") if candidate.wheel else None
