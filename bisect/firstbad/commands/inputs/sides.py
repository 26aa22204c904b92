"""An environment as the user names it: a list of packages, a virtual environment, or a date."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

from firstbad.commands.inputs.lock_files import EXCLUDED, LOCAL
from firstbad.commands.inputs.requirements import Listed, is_at_a_revision, read_listed
from firstbad.commands.inputs.text import typed_path
from firstbad.commands.wiring import Parts
from firstbad.environments.existing import Existing, inspect
from firstbad.environments.resolve import DAY
from firstbad.environments.versions import LATEST, find
from firstbad.investigations.mixtures import Side
from firstbad.model.candidate import Candidate
from firstbad.model.dates import end_of
from firstbad.model.errors import BadInput
from firstbad.model.repro import Repro, name_of

End = str | Path | date


def is_side(given: str | Path | date) -> bool:
    """Whether it names an environment, and not a release."""
    if not isinstance(given, str):
        return True
    is_a_version = re.fullmatch(rf"v?\d(?!\d{{3}}-\d\d-)[\w.!+-]*|{LATEST}", given)
    return typed_path(given).exists() or not is_a_version


def release_named(version: str, flag: str, parts: Parts, repro: Repro) -> Candidate:
    releases = parts.releases.of(repro.required_package(), version, similar=repro.packages)
    return find(releases, version, flag)


def read_side(given: str | Path | date, flag: str, parts: Parts, repro: Repro) -> Side:
    """Read one for a repro whose own projects have been built."""
    path = typed_path(str(given))
    reads_as_date = not path.exists() and re.match(r"\d{4}-?\d\d|today$", str(given))
    if isinstance(given, date) or (reads_as_date and not re.search(r":\D", str(given))):
        return Side((), end_of(given if isinstance(given, date) else str(given), flag))
    if path.is_dir() or (path.name.startswith("python") and path.parent.name == "bin"):
        listed = _listed(inspect(path, "", parts.children))
    elif path.exists() or is_at_a_revision(given):
        extras = (extra for one in repro.projects for extra in one.extras[1:-1].split(","))
        listed = read_listed(given, [*repro.group, *extras])
    else:
        raise BadInput(
            f"{flag}: {given} is not a file of requirements, a lock, an environment's folder "
            "or a date such as 2024-05-19."
        )
    local = {name_of(line) for line in repro.dependencies if " @ file:" in line}
    lacking = tuple(line for line in listed.unusable if name_of(line) not in local)
    for warning in replace(listed, unusable=lacking).warning(given):
        parts.warnings.add(warning)
    if not listed.requirements:
        raise BadInput(f"{flag}: {given} lists no package.")
    own = replace(repro, dependencies=(), projects=listed.projects, notes=())
    pins = [line for line in listed.requirements if name_of(line) not in local]
    pins += parts.planner(own).repro.dependencies
    day = parts.settings.as_of or (listed.is_partial and _day_of(listed, parts))
    side = Side(tuple(pins), day or end_of("today", flag))
    side.differs.extend(
        line.removesuffix(LOCAL).strip() for line in lacking if EXCLUDED not in line
    )
    if stated := re.fullmatch(r"==3\.(\d+)(\..*)?", listed.python):
        return replace(side, python_minor=int(stated[1]))
    return replace(side, requires_python=listed.python)


def _day_of(listed: Listed, parts: Parts) -> datetime | None:
    """Date a list by its newest release, for the packages that it does not name."""

    def dates() -> Iterator[datetime | None]:
        for name, _, version in (line.partition("==") for line in listed.requirements):
            public = version.partition("+")[0]
            with contextlib.suppress(BadInput):
                yield find(parts.releases.of(name, public), public, name).date

    newest = max(filter(None, dates()), default=None)
    return newest and newest + DAY


def _listed(existing: Existing) -> Listed:
    """Take conda's builds for the index's releases of the same version."""
    pins = existing.lock.pins
    local = {pin.name: pin.url for pin in pins if pin.url and pin.url.startswith("file:")}
    local = {name: url for name, url in local.items() if name not in existing.from_conda}
    return Listed(
        tuple(
            str(p) if p.name in existing.from_conda else p.requirement
            for p in pins
            if p.name not in local
        ),
        tuple(f"{pin} (from {local[pin.name]})" for pin in pins if pin.name in local),
        python=f"=={existing.lock.python.version}",
    )
