"""An environment as the user names it: a list of packages, a virtual environment, or a date."""

import re
from datetime import date
from pathlib import Path

from firstbad.commands.inputs.requirements import Listed, read_requirements
from firstbad.commands.inputs.text import typed_path
from firstbad.commands.wiring import Parts
from firstbad.environments.existing import Existing, inspect
from firstbad.investigations.mixtures import Side
from firstbad.model.dates import end_of
from firstbad.model.errors import BadInput


def is_side(given: str | Path | date) -> bool:
    """Whether it names an environment, and not a release."""
    if not isinstance(given, str):
        return True
    return typed_path(given).exists() or not re.fullmatch(r"v?\d(?!\d{3}-\d\d-)[\w.!+-]*", given)


def read_side(given: str | Path | date, flag: str, parts: Parts) -> Side:
    path = typed_path(str(given))
    reads_as_date = not path.exists() and re.match(r"\d{4}-?\d\d|today$", str(given))
    if isinstance(given, date) or reads_as_date:
        return Side((), end_of(given if isinstance(given, date) else str(given), flag))
    minor = None
    if path.is_dir() or (path.name.startswith("python") and path.parent.name == "bin"):
        existing = inspect(path, "", parts.children)
        minor, listed = existing.lock.python.minor, _listed(existing)
    elif path.exists():
        listed = read_requirements(path)
    else:
        raise BadInput(
            f"{flag}: {given} is not a file of requirements, a lock, an environment's folder "
            "or a date such as 2024-05-19."
        )
    for warning in listed.warning(given):
        parts.warnings.add(warning)
    if not listed.requirements:
        raise BadInput(f"{flag}: {given} lists no package.")
    return Side(listed.requirements, parts.settings.as_of or end_of("today", flag), minor)


def _listed(existing: Existing) -> Listed:
    pins, origins = existing.lock.pins, dict.fromkeys(existing.from_conda, "conda")
    origins |= {pin.name: pin.url for pin in pins if pin.url and pin.url.startswith("file:")}
    unusable = tuple(f"{pin} (from {origins[pin.name]})" for pin in pins if pin.name in origins)
    return Listed(tuple(pin.requirement for pin in pins if pin.name not in origins), unusable)
