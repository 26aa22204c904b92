"""An environment as the user names it, rebuilt as nearly as it can be."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from firstbad.environments.pythons import OWN, minor_of_day
from firstbad.environments.resolving.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.planner import loosened
from firstbad.investigations.core.session import Session
from firstbad.model.listener import Stage
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.packages.lock import Lock, Python
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import name_of
from firstbad.model.trial import Trial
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
    constraints: tuple[str, ...] = ()
    """Those of its list, also on the packages that it pins."""
    differs: list[str] = field(default_factory=list)
    """What the user's environment has and the rebuilt one lacks. It grows as that is resolved."""


def probe_side(session: Session, side: Side, label: str, near: int = OWN.minor) -> Probe:
    """Probe one end. The script's own dependencies fill in what the side does not name."""
    candidate = side.candidate or WholeEnvironment.named(label)
    reasons: list[str] = []
    for lock, lacking in _locks(session, side, candidate, near, reasons):
        try:
            if side.python_minor not in (None, lock.python.minor):
                lacking.append(f"Python 3.{side.python_minor}")
                session.warn(
                    f"The {label} environment has {lacking[-1]}; "
                    f"{lock.python.version} stands in for it."
                )
            side.differs.extend(one for one in lacking if one not in side.differs)
            probe = session.in_lock(candidate, lock, Role.SEARCH)
        except Unbuildable as failure:
            reasons.append(f"On Python 3.{lock.python.minor}: {failure}")
            continue
        # A freeze leaves setuptools out, and so does a resolver.
        if label == "good" and "setuptools" not in lock.versions and misses_setuptools(probe):
            session.supplied.add("setuptools")
            more = replace(side, requirements=(*side.requirements, "setuptools"))
            return probe_side(session, more, label, near)
        return session.prober.learn(probe)
    reason = reasons[0] if reasons else f"No Python at hand is {_admitted(session, side)}"
    return session.prober.unbuildable(candidate, Role.SEARCH, reason)


def lock_of(session: Session, side: Side) -> Lock:
    """Resolve a bad end as `probe_side` first would. Raises Unbuildable."""
    reasons: list[str] = []
    for lock, _ in _locks(session, side, WholeEnvironment.named("bad"), OWN.minor, reasons):
        return lock
    reason = reasons[0].partition(": ")[2] if reasons else ""
    raise Unbuildable(reason or f"No Python at hand is {_admitted(session, side)}")


def first_trial_of(session: Session, side: Side) -> Trial | None:
    """Resolve a bad end on its own Python, for a `Guess`. Raises Unbuildable."""
    end, minor = WholeEnvironment.named("bad"), side.python_minor or OWN.minor
    python = next(session.resolver.pythons.choices("", [], minor, fetch=False), OWN)
    lock = session.resolver.lock(_request(session, side, end, python), end, quiet=True)
    return session.upcoming(end, lock)


def can_be_had(session: Session, side: Side, like: Lock | None = None) -> bool:
    """Whether a side resolves; with `like`, with no more to compile than that lock has."""
    found = next(_locks(session, side, WholeEnvironment.named("good"), OWN.minor, []), None)
    return bool(found and not (like and to_compile(found[0]) - to_compile(like)))


def _admitted(session: Session, side: Side) -> str:
    return ",".join(filter(None, [session.repro.requires_python, side.requires_python]))


def _own_dependencies(session: Session, side: Side) -> list[str]:
    named = set(map(name_of, (*side.requirements, *side.optional)))
    own = [loosened(r) if name_of(r) in named else r for r in session.repro.dependencies]
    return [] if side.candidate else own


def _request(session: Session, side: Side, end: Candidate, python: Python) -> Request:
    supplied = session.planner.supplies(python) if end.version == "good" else ()
    wanted = (*side.requirements, *side.optional, *_own_dependencies(session, side), *supplied)
    request = Request(wanted, python, side.cutoff, (), session.resolver.torch_backend)
    # A swap may have put together what refuses each other.
    return replace(request, overrides=wanted) if side.candidate else request


def _locks(
    session: Session, side: Side, end: Candidate, near: int, reasons: list[str]
) -> Iterator[tuple[Lock, list[str]]]:
    """Resolve a side on its own Python alone, or else on the nearest that will do."""
    pythons, admitted = session.resolver.pythons, _admitted(session, side)
    own = _own_dependencies(session, side)

    def on(python: Python) -> list[tuple[Lock, list[str]]]:
        request = _request(session, side, end, python)
        try:
            return [_lock_of_side(session, request, own, side, end)]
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
        yield from sorted(found, key=lambda one: len(to_compile(one[0])))
        return


def to_compile(lock: Lock) -> set[str]:
    return {str(pin) for pin in lock.pins if not pin.has_wheel}


def _lock_of_side(
    session: Session, request: Request, own: Sequence[str], side: Side, end: Candidate
) -> tuple[Lock, list[str]]:
    """Resolve a list without what the index lacks, and name that. 2.3.0 does for 2.3.0+cu121."""
    lacking: list[str] = []
    session.runner.listener.working(end, Role.SEARCH, Stage.RESOLVING)
    while True:
        try:
            return session.resolver.lock(request, end), lacking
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
            session.warn(
                f"The index does not have {lines[0]} of the {end.version} environment; {fate}."
            )
            lacking.append(lines[0])
            kept = (r for r in request.requirements if r not in lines)
            request = replace(request, requirements=(*kept, *public))
