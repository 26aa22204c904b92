"""The versions that a project's pyproject.toml admits, whether or not the project is installed."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.commands.inputs.text import read_text
from firstbad.environments.resolving.rules import applying
from firstbad.model.errors import BadInput
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import name_of


def requirements_of(folder: Path) -> list[list[str]]:
    """List its own requirements, and then those of each extra and group."""
    if not (path := folder / "pyproject.toml").is_file():
        return []
    text = read_text(path, 16 << 20)
    try:
        groups = [[*map(Requirement, lines)] for lines in _groups(tomllib.loads(text))]
    except (ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"The requirements of {path} are not valid: {error}") from None
    return [[str(one) for one in group if not one.url] for group in groups]


def in_force(groups: Sequence[Sequence[str]], lock: Lock | None) -> Iterator[str]:
    """Pass over the extras and groups that an environment is not within: those are for another."""
    for number, lines in enumerate(groups if lock else ()):
        assert lock
        wanted = [*map(Requirement, applying(lines, lock.python))]
        has = [lock.versions.get(name_of(one.name)) for one in wanted]
        fits = all(
            not v or one.specifier.contains(v, True) for one, v in zip(wanted, has, strict=True)
        )
        for one in wanted if fits or not number else ():
            one.extras = one.extras if all(has) or not number else set()
            yield str(one)


def _groups(table: dict[str, Any]) -> Iterator[list[str]]:
    project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
    yield [*project.get("dependencies", ()), *_of_poetry(poetry)]
    extras, groups = project.get("optional-dependencies", {}), table.get("dependency-groups", {})
    for lines in (*extras.values(), *groups.values()):
        yield [line for line in lines if isinstance(line, str)]
    yield from ([*_of_poetry(group)] for group in poetry.get("group", {}).values())


def _of_poetry(group: dict[str, Any]) -> Iterator[str]:
    """Several alternatives, each for another machine, are left to `--with .`."""
    for name, stated in group.get("dependencies", {}).items():
        table = stated if isinstance(stated, dict) else {"version": stated}
        versions, extras = table.get("version"), ",".join(table.get("extras", ()))
        if name != "python" and isinstance(versions, str) and "|" not in versions:
            clauses = re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+!]*)", versions)
            yield f"{name}[{extras}]" + ",".join(_from_poetry(*clause) for clause in clauses)


def _from_poetry(operator: str, version: str) -> str:
    """Spell a clause as pip does: `^1.2` admits all below 2, and `~1.2` all below 1.3."""
    if operator not in ("^", "~"):
        return f"{'==' if operator in ('', '=') else operator}{version}"
    numbers = Version(version).release
    at = min(1, len(numbers) - 1)
    if operator == "^":
        at = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
    return f">={version},<{'.'.join(map(str, (*numbers[:at], numbers[at] + 1)))}"
