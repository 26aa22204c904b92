"""An environment as the user names it: a list of packages, a virtual environment, or a date."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from firstbad.errors import BadInput
from firstbad.probe.in_env import inspect
from firstbad.repro.requirements import Listed, read_requirements
from firstbad.settings import end_of
from firstbad.text import typed_path
from firstbad.workspace import Workspace


@dataclass(frozen=True)
class Side:
    requirements: tuple[str, ...]
    cutoff: datetime
    """For whatever the requirements leave open."""
    python_minor: int | None = None


def read_side(given: str | Path | date, flag: str, workspace: Workspace) -> Side:
    path = typed_path(str(given))
    if isinstance(given, date) or (
        not path.exists() and re.match(r"\d{4}-?\d\d|today$", str(given))
    ):
        return Side((), end_of(given if isinstance(given, date) else str(given), flag))
    minor = None
    if path.is_dir() or (path.name.startswith("python") and path.parent.name == "bin"):
        lock = inspect(path, "", workspace.children).lock
        minor = lock.python.minor
        listed = Listed(
            tuple(pin.requirement for pin in lock.pins if not _local(pin.url)),
            tuple(f"{pin} (from {pin.url})" for pin in lock.pins if _local(pin.url)),
        )
    elif path.exists():
        listed = read_requirements(path)
    else:
        raise BadInput(
            f"{flag}: {given} is not a file of requirements, a lock, an environment's folder "
            "or a date such as 2024-05-19."
        )
    for warning in listed.warning(given):
        workspace.warn(warning)
    if not listed.requirements:
        raise BadInput(f"{flag}: {given} lists no package.")
    return Side(listed.requirements, workspace.settings.as_of or end_of("today", flag), minor)


def _local(url: str | None) -> bool:
    return url is not None and (url.startswith("file:") or url == "conda")
