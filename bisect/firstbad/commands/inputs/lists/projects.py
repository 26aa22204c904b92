"""The user's own project: its folder, its extras and groups, and a script's `[tool.uv.sources]`."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.requirements import Requirement

from firstbad.commands.inputs.text import read_text, typed_path
from firstbad.environments.resolving.resolve import at_url
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.packages.sources import Route, Sources
from firstbad.model.repro import Project, name_of

_FOLDER = re.compile(
    r"(?:-e\s+)?(?:file:(?://)?)?(?P<path>.*?)(?P<extras>\[[\w\s,.-]*\])?", re.DOTALL
)


def looks_like_a_folder(word: str) -> bool:
    is_path = word.startswith((".", "/", "~", "-e ", "file:")) or re.fullmatch(
        r"[\w.-]+/[^@:]*", word
    )
    return bool(is_path) and not word.endswith(".whl")


def project_named(word: str, base: Path) -> Project | None:
    """Read `.`, `.[test]` or `../other`, if there is a project."""
    found = _FOLDER.fullmatch(word.strip().strip("\"'"))
    assert found
    path = unquote(found["path"]) if "file:" in word else found["path"]
    folder = Path(os.path.normpath(base / typed_path(path)))
    if not any(os.path.isfile(folder / name) for name in ("pyproject.toml", "setup.py")):
        return None
    extras = (found["extras"] or "").replace(" ", "")
    return Project(str(folder), extras, f"{path}{extras}")


def moved(word: str, base: Path, new_base: Path) -> str | None:
    """Spell a project's folder from another place. Return None for a word that is no folder."""
    if not looks_like_a_folder(word):
        return None
    project = required_project(word, base)
    path = os.path.relpath(project.folder, new_base)
    return f"{'' if path.startswith('.') else './'}{path}{project.extras}"


def required_project(word: str, base: Path) -> Project:
    if project := project_named(word, base):
        return project
    raise BadInput(f"--with {word}: there is neither a pyproject.toml nor a setup.py.")


def groups_of(folder: Path, names: Sequence[str]) -> tuple[str, ...]:
    """List the requirements of some `[dependency-groups]`."""
    from packaging.dependency_groups import resolve_dependency_groups

    path = folder / "pyproject.toml"
    try:
        table = tomllib.loads(read_text(path, 1 << 20))
        groups = table.get("dependency-groups", {})
        if older := table.get("tool", {}).get("uv", {}).get("dev-dependencies"):
            groups["dev"] = [*groups.get("dev", ()), *older]
        for name in (name for name in names if name_of(name) not in map(name_of, groups)):
            raise BadInput(f"--group: {path} has no group {name}.{did_you_mean(name, groups)}")
        return resolve_dependency_groups(groups, *names)
    except BadInput:
        raise
    except (ValueError, TypeError, AttributeError, ExceptionGroup) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        raise BadInput(f"--group: {path} is not valid: {cause}") from None


def with_sources(fields: dict[str, Any], sources: Sources) -> dict[str, Any]:
    """Keep a header's sources, and put each URL or folder in its dependency's place."""
    by_name = {route.package: route for route in sources.routes}
    dependencies, projects = [], []
    for line in fields.get("dependencies", ()):
        route, wanted = by_name.get(name_of(line), Route("")), Requirement(line)
        if route.lost:
            raise BadInput(f"{wanted.name} is to come from a folder, and {route.lost}.")
        if route.folder:
            extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
            projects.append(Project(route.folder, extras, route.folder + extras))
        dependencies.append(at_url(line, route.url) if route.url else line)
    return fields | {"dependencies": (*dependencies,), "projects": (*projects,), "sources": sources}
