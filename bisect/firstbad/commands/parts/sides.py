"""An environment as the user names it: a list of packages, a virtual environment, or a date."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from firstbad.commands.inputs.lists.lock_files import EXCLUDED, LOCAL
from firstbad.commands.inputs.lists.requirements import Listed, is_at_a_revision, read_listed
from firstbad.commands.inputs.text import is_a_python, is_side, typed_path
from firstbad.commands.parts import side_sources
from firstbad.commands.parts.wiring import Parts
from firstbad.environments.building.existing import Existing, inspect
from firstbad.environments.listing.versions import find
from firstbad.environments.resolving.resolve import DAY
from firstbad.environments.source.wheels import Wheels
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.mixtures.sides import Side
from firstbad.model.basics.dates import end_of
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Pin
from firstbad.model.packages.sources import Route, Sources
from firstbad.model.repro import Repro, name_of

End = str | Path | date


def read_end(given: End, flag: str, parts: Parts, repro: Repro) -> Candidate | Side:
    if is_side(given):
        return read_side(given, flag, parts, repro)
    return release_named(str(given), flag, parts, repro)


def release_named(version: str, flag: str, parts: Parts, repro: Repro) -> Candidate:
    releases = parts.releases.of(repro.required_package(), version, similar=repro.packages)
    return find(releases, version, flag, parts.settings.pre)


def read_side(given: End, flag: str, parts: Parts, repro: Repro) -> Side:
    """Read one for a repro whose own projects have been built."""
    path = typed_path(str(given))
    reads_as_date = not path.exists() and re.match(r"\d{4}-?\d\d|today$", str(given))
    if isinstance(given, date) or (reads_as_date and not re.search(r":\D", str(given))):
        return Side((), end_of(given if isinstance(given, date) else str(given), flag))
    local = {name_of(line) for line in repro.dependencies if " @ file:" in line}
    if path.is_dir() or is_a_python(path):
        parts.sources.share(side_sources.beside(path))
        listed = _listed(inspect(path, "", parts.children), local, parts)
    elif path.exists() or is_at_a_revision(given):
        listed = read_listed(given, repro.groups_and_extras)
    else:
        raise BadInput(
            f"{flag}: {given} is not a file of requirements, a lock, an environment's folder "
            "or a date such as 2024-05-19."
        )
    lacking = tuple(line for line in listed.unusable if name_of(line) not in local)
    for warning in replace(listed, unusable=lacking).warning(given):
        parts.warnings.add(warning)
    if not listed.requirements:
        raise BadInput(f"{flag}: {given} lists no package.")
    own = replace(repro, dependencies=(), projects=listed.projects, notes=())
    pins = [line for line in listed.requirements if name_of(line) not in local]
    session = parts.session(own)
    pins += session.repro.dependencies
    day = parts.settings.as_of or (listed.is_partial and day_of(listed.requirements, parts))
    side = Side(tuple(pins), day or end_of("today", flag), constraints=listed.sources.constraints)
    side.differs.extend(
        line.removesuffix(LOCAL).strip() for line in lacking if EXCLUDED not in line
    )
    if stated := re.fullmatch(r"==3\.(\d+)(\..*)?", listed.python):
        side = replace(side, python_minor=int(stated[1]))
    else:
        side = replace(side, requires_python=listed.python)
    alone = replace(session.resolver, indexes=lambda: parts.sources.of(repro, listed.sources))
    side, sources = side_sources.settled(side, listed.sources, alone)
    parts.sources.share(sources)
    return side


def day_of(requirements: Iterable[str], parts: Parts) -> datetime | None:
    """Date a list by its newest release, for the packages that it does not name."""

    def dates() -> Iterator[datetime | None]:
        for name, _, version in (line.partition("==") for line in requirements):
            public = version.partition("+")[0]
            with contextlib.suppress(BadInput):
                yield find(parts.releases.of(name, public), public, name).date

    newest = max(filter(None, dates()), default=None)
    return newest and newest + DAY


def _listed(existing: Existing, given: Collection[str], parts: Parts) -> Listed:
    """List an environment, with its local projects built, but for those that are `given`.

    conda's builds are taken for the index's releases of the same version.
    """
    wheels = replace(parts.wheels, python=parts.wheels.python or existing.lock.python)
    requirements, unusable, routes = [], [], []
    for pin in existing.lock.pins:
        if pin.name in existing.from_conda:
            requirements.append(str(pin))
        elif not (pin.url or "").startswith("file:") or pin.name in given:
            requirements.append(pin.requirement)
            routes += [] if pin.url else [Route(pin.name, pin.version, released=True)]
        else:
            try:
                url = str(_rebuilt(pin, wheels, parts.written).wheel)
            except (Unbuildable, BadInput) as failure:
                reason = str(failure).rstrip(".")
                unusable.append(f"{pin} (from {pin.url}: {reason})")
                lost = f"{pin.url} cannot be rebuilt: {reason}"
                routes.append(Route(pin.name, pin.version, lost=lost))
            else:
                requirements.append(f"{pin.name} @ {url}")
                routes.append(Route(pin.name, pin.version, url=url))
    python, sources = f"=={existing.lock.python.version}", Sources(routes=tuple(routes))
    return Listed(tuple(requirements), tuple(unusable), python=python, sources=sources)


def _rebuilt(pin: Pin, wheels: Wheels, written: Collection[Path]) -> Candidate:
    """Make a wheel of what was installed from a folder or a wheel's file."""
    url = urlsplit(pin.url or "")
    path = Path(unquote(url.path), url.fragment.removeprefix("subdirectory="))
    if not path.exists():
        raise Unbuildable("it is no longer there")
    wheel = wheels.from_folder(path, written) if path.is_dir() else wheels.from_file(path)
    if wheel.package != pin.name:
        raise Unbuildable(f"that is now {wheel.package}")
    return wheel
