"""Poetry's sources, in a pyproject.toml."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.markers import Marker

from firstbad.environments.configured.places import (
    direct_route,
    in_the_format_of,
    is_public,
    located,
    read_toml,
    tool_table,
)
from firstbad.model.errors import BadInput
from firstbad.model.packages.sources import Index, Route, Sources
from firstbad.model.repro import name_of

_RANKS = {"default": "primary", "primary": "primary", "explicit": "explicit"}


def of_project(folder: Path, variables: Mapping[str, str]) -> Sources:
    path = folder / "pyproject.toml"
    with in_the_format_of("Poetry", path):
        table = tool_table(path, "poetry") or {}
        by_name: dict[str, Index | None] = {"pypi": None}
        by_rank: dict[str, list[Index | None]] = {"primary": [], "other": [], "explicit": []}
        for entry in table.get("source", []):
            index = None
            if "url" in entry and not is_public(entry["url"]):
                index = with_login(Index(located(entry["url"], folder), entry["name"]), variables)
            by_name[entry["name"].lower()] = index
            priority = entry.get("priority", "secondary" if entry.get("secondary") else "primary")
            by_rank[_RANKS.get(priority, "other")].append(index)
        primary, others, explicit = by_rank.values()
        # A primary source takes the public index's place, unless that is listed too.
        last = primary.pop() if primary and all(primary + others) else None
        indexes = [replace(index, explicit=True) for index in explicit if index]
        return Sources(
            (*indexes, *([replace(last, default=True)] if last else [])),
            extras=tuple(filter(None, primary + others)),
            routes=tuple(_routes(table, folder, by_name)),
        )


def with_login(index: Index, variables: Mapping[str, str]) -> Index:
    """Add the login that Poetry has for a source, in its variables or its auth.toml."""
    home = Path(variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "pypoetry")
    saved = read_toml(Path(variables.get("POETRY_CONFIG_DIR") or home, "auth.toml")) or {}
    login = saved.get("http-basic", {}).get(index.name, {})
    prefix = f"POETRY_HTTP_BASIC_{re.sub(r'[.-]', '_', index.name or '').upper()}_"
    user, password = (
        quote(variables.get(prefix + key.upper()) or login.get(key, ""), safe="")
        for key in ("username", "password")
    )
    if not (user or password) or index.is_local or str(index) != index.url:
        return index
    login = f"{user}:{password}" if password else user
    return replace(index, url=index.url.replace("://", f"://{login}@", 1))


def _routes(
    table: Mapping[str, Any], folder: Path, by_name: Mapping[str, Index | None]
) -> Iterator[Route]:
    lists = [table.get("dependencies", {}), table.get("dev-dependencies", {})]
    lists += [group.get("dependencies", {}) for group in table.get("group", {}).values()]
    for name, given in (item for listed in lists for item in listed.items()):
        choices = given if isinstance(given, list) else [given]
        source = next((one for one in choices if isinstance(one, dict) and _holds(one)), {})
        if "source" in source:
            if source["source"].lower() not in by_name:
                raise BadInput(
                    f"{name} is to come from the source {source['source']}, which no "
                    "[[tool.poetry.source]] declares."
                )
            index = by_name[source["source"].lower()]
            yield Route(name_of(name), index=index, usual=not index)
        elif route := direct_route(name_of(name), source, folder):
            yield route


def _holds(source: Mapping[str, Any]) -> bool:
    is_here = source.get("platform", sys.platform) == sys.platform
    return is_here and ("markers" not in source or Marker(source["markers"]).evaluate())
