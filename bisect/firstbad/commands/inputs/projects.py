"""The user's own project: its folder, its extras and groups, and a script's `[tool.uv.sources]`."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement

from firstbad.commands.inputs.text import read_text, typed_path
from firstbad.model.errors import BadInput, did_you_mean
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


def with_sources(fields: dict[str, Any], sources: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """Take each dependency from where a header's `[tool.uv.sources]` says."""
    by_name = {name_of(name): source for name, source in sources.items()}
    dependencies, projects, notes = [], [], []
    for line in fields.get("dependencies", ()):
        wanted, given = Requirement(line), by_name.get(name_of(line), [])
        choices = given if isinstance(given, list) else [given]
        source: dict[str, Any] = next(
            (s for s in choices if "marker" not in s or Marker(s["marker"]).evaluate()), {}
        )
        extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
        path = base / source.get("path", "")
        url = source.get("url") or ("path" in source and path.is_file() and path.resolve().as_uri())
        if "git" in source:
            ref = next((f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source), "")
            url = f"git+{source['git'].removeprefix('git+')}{ref}"
        if url:
            url += f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
            line = f"{wanted.name}{extras} @ {url}" + (
                f" ; {wanted.marker}" if wanted.marker else ""
            )
        elif "path" in source:
            projects.append(required_project(f"{path}{extras}", base))
        elif source:
            notes.append(f"{wanted.name} comes from the usual indexes, not from its own source.")
        dependencies.append(line)
    return fields | {"dependencies": (*dependencies,), "projects": (*projects,), "notes": (*notes,)}
