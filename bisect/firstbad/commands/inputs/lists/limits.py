"""The versions that a project's pyproject.toml admits, whether or not the project is installed."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.commands.inputs.text import read_text
from firstbad.model.errors import BadInput


def limits_of(folder: Path) -> list[str]:
    """List its requirements, with those of its extras and groups, but without their own extras."""
    if not (path := folder / "pyproject.toml").is_file():
        return []
    text = read_text(path, 16 << 20)
    try:
        wanted = [*map(Requirement, _requirements(tomllib.loads(text)))]
    except (ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"The requirements of {path} are not valid: {error}") from None
    for one in wanted:
        one.extras = set()
    return [str(one) for one in wanted if not one.url]


def _requirements(table: dict[str, Any]) -> Iterator[str]:
    project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
    extras, groups = project.get("optional-dependencies", {}), table.get("dependency-groups", {})
    for lines in (project.get("dependencies", ()), *extras.values(), *groups.values()):
        yield from (line for line in lines if isinstance(line, str))
    for group in (poetry, *poetry.get("group", {}).values()):
        for name, stated in group.get("dependencies", {}).items():
            # Several alternatives, each for another machine, are left to `--with .`.
            versions = stated.get("version") if isinstance(stated, dict) else stated
            if name != "python" and isinstance(versions, str) and "|" not in versions:
                clauses = re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+!]*)", versions)
                yield name + ",".join(_from_poetry(*clause) for clause in clauses)


def _from_poetry(operator: str, version: str) -> str:
    """Spell a clause as pip does: `^1.2` admits all below 2, and `~1.2` all below 1.3."""
    if operator not in ("^", "~"):
        return f"{'==' if operator in ('', '=') else operator}{version}"
    numbers = Version(version).release
    at = min(1, len(numbers) - 1)
    if operator == "^":
        at = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
    return f">={version},<{'.'.join(map(str, (*numbers[:at], numbers[at] + 1)))}"
