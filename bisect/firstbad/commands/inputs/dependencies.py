"""What a repro depends on, from its header and from the flags."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.commands.inputs import keys
from firstbad.commands.inputs.lists.projects import (
    groups_of,
    looks_like_a_folder,
    required_project,
    with_sources,
)
from firstbad.environments.configured import for_uv
from firstbad.environments.configured.places import in_the_format_of
from firstbad.model.options import kinds
from firstbad.model.packages.sources import Route, Sources
from firstbad.model.repro import name_of


def with_uv_table(
    fields: dict[str, Any], table: Any, folder: Path, place: Callable[[str], str]
) -> dict[str, Any]:
    """Apply a header's `[tool.uv]`. `place` names a key's line in an error."""
    if not table:
        return fields
    with in_the_format_of("uv", place("tool.uv")):
        own = for_uv.of_table(table, folder)
        routes: tuple[Route, ...] = ()
        if "sources" in table:
            declared = for_uv.of_variables(os.environ, Path.cwd()) + own
            declared += for_uv.of_files(os.environ, folder)[0]
            routes = tuple(for_uv.routes_of(table, folder, declared.indexes))
        return with_sources(fields, replace(own, routes=routes))


def with_dependencies(
    fields: dict[str, Any], given: dict[str, Any], folder: Path
) -> dict[str, Any]:
    """Add those of `--group`, `--requirements` and `--with`. Of one package, the later stands."""
    words = keys.read_one(given.get("dependencies", ()), kinds.texts, "--with")
    projects = [required_project(word, folder) for word in words if looks_like_a_folder(word)]
    dependencies, notes = fields.get("dependencies", ()), fields.get("notes", ())
    if groups := fields.get("group"):
        home = Path(projects[0].folder) if projects else folder
        dependencies = _replacing(dependencies, groups_of(home, groups))
    chosen = [*fields.get("group", ()), *(e for p in projects for e in p.extra_names)]
    sources = fields.get("sources")
    paths = given.get("requirements", ())
    for path in [paths] if isinstance(paths, str | Path) else paths:
        from firstbad.commands.inputs.lists.requirements import read_listed

        listed = read_listed(path, chosen, folder)
        dependencies = _replacing(dependencies, listed.requirements)
        notes, projects = (*notes, *listed.warning(path)), [*projects, *listed.projects]
        sources = listed.sources + (sources or Sources())
    named = [word for word in words if not looks_like_a_folder(word)]
    added = keys.read_one(named, kinds.wheels_too, "--with")
    return fields | {
        "dependencies": _replacing(dependencies, added),
        "projects": (*fields.get("projects", ()), *projects),
        "notes": notes,
        "sources": sources,
    }


def _replacing(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    names = set(map(name_of, new))
    return (*(requirement for requirement in old if name_of(requirement) not in names), *new)
