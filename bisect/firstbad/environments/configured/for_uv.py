"""uv's variables, its uv.toml and its `[tool.uv]`.

What steers a resolution without saying what the project allows (dates, `resolution`,
pre-releases) is dropped, as a probe has a date of its own.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement

from firstbad.environments.configured.places import (
    direct_route,
    in_the_format_of,
    is_set,
    located,
    read_toml,
    tool_table,
)
from firstbad.model.errors import BadInput
from firstbad.model.packages.sources import Index, Route, Sources
from firstbad.model.repro import name_of

OF_ACCESS = (
    "allow-insecure-host", "cache-dir", "concurrent-downloads", "http-proxy", "https-proxy",
    "index-strategy", "keyring-provider", "native-tls", "no-index", "no-proxy", "offline",
    "python-downloads", "python-install-mirror", "system-certs", "torch-backend",
)  # fmt: skip
_OF_BUILDS = (
    "build-constraint-dependencies", "config-settings", "config-settings-package",
    "dependency-metadata", "extra-build-dependencies", "extra-build-variables", "no-binary",
    "no-binary-package", "no-build", "no-build-package",
)  # fmt: skip
_OF_PIP_BUILDS = ("no-binary", "no-build", "only-binary")
_OF_AN_INDEX = ("authenticate", "cache-control", "ignore-error-codes")


def of_variables(variables: Mapping[str, str], folder: Path) -> Sources:
    indexes = []
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        for word in variables.get(name, "").split():
            label, url = word.split("=", 1) if re.match(r"[\w.-]+=", word) else (None, word)
            is_default = name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
            indexes.append(Index(located(url, folder), label, is_default))
    urls = filter(None, variables.get("UV_FIND_LINKS", "").split(","))
    links = tuple(Index(located(url, folder), flat=True) for url in urls)

    def said(*keys: str) -> dict[str, str]:
        values = {key: variables.get(f"UV_{key.upper().replace('-', '_')}", "") for key in keys}
        return {key: value for key, value in values.items() if value}

    settings: dict[str, Any] = said("index-strategy", "torch-backend")
    settings |= {key: is_set(one) for key, one in said("offline", "no-build", "no-binary").items()}
    settings |= {k: one.split() for k, one in said("no-build-package", "no-binary-package").items()}
    return Sources(tuple(indexes), links, settings)


def of_files(
    variables: Mapping[str, str], folder: Path, root: Path | None = None
) -> tuple[Sources, Sources]:
    """Read the project's and the user's files, and apart from them the system's."""
    if named := variables.get("UV_CONFIG_FILE"):
        return _first_of([Path(named).absolute()]), Sources()
    if is_set(variables.get("UV_NO_CONFIG")):
        return Sources(), Sources()
    user = Path(variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    system = [*(variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    return (
        of_project(variables, folder, root) + _first_of([user / "uv" / "uv.toml"]),
        _first_of([Path(place, "uv", "uv.toml") for place in system]),
    )


def of_project(variables: Mapping[str, str], folder: Path, root: Path | None) -> Sources:
    """Read the nearest settings above a folder, after those of its workspace's root."""
    found = Sources()
    if not is_set(variables.get("UV_NO_CONFIG")):
        for start in dict.fromkeys([root or folder, folder]):
            ups = (start, *start.parents)
            found += _first_of([up / name for up in ups for name in ("uv.toml", "pyproject.toml")])
    return found


def _first_of(paths: Sequence[Path]) -> Sources:
    for path in paths:
        table = tool_table(path, "uv") if path.name == "pyproject.toml" else read_toml(path)
        if table is not None:
            with in_the_format_of("uv", path):
                found = of_table(table, path.parent)
            # A uv.toml takes the place of a project's settings, but not of its own declarations.
            if path.name == "uv.toml" and (beside := path.with_name("pyproject.toml")) in paths:
                own = _first_of([beside])
                found += replace(own, indexes=(), links=(), settings={})
            return found
    return Sources()


def of_table(table: Mapping[str, Any], folder: Path) -> Sources:
    """Read all but its `sources`."""
    of_pip = table.get("pip", {})
    both = {**table, **of_pip}
    both["index"] = [*table.get("index", []), *of_pip.get("index", [])]
    settings = {key: both[key] for key in OF_ACCESS if key in both}
    settings |= {key: table[key] for key in _OF_BUILDS if key in table}
    if of_builds := {key: of_pip[key] for key in _OF_PIP_BUILDS if key in of_pip}:
        settings["pip"] = of_builds
    if "cache-dir" in settings:
        settings["cache-dir"] = str(folder / os.path.expanduser(settings["cache-dir"]))
    overrides = table.get("override-dependencies", [])
    # An override for the needs of one package is a table, which only a uv.toml can hold.
    if scoped := [one for one in overrides if isinstance(one, dict)]:
        settings["override-dependencies"] = [
            one | {"dependencies": list(_valid(one["dependencies"]))} for one in scoped
        ]
    if excluded := table.get("exclude-dependencies"):
        settings["exclude-dependencies"] = list(excluded)
    return Sources(
        tuple(_indexes(both, folder)),
        tuple(Index(located(url, folder), flat=True) for url in both.get("find-links", [])),
        settings,
        constraints=_valid(table.get("constraint-dependencies", [])),
        overrides=_valid([one for one in overrides if one not in scoped]),
    )


def _valid(lines: Sequence[str]) -> tuple[str, ...]:
    if isinstance(lines, str):
        raise TypeError(f"{lines!r} must be in a list")
    return tuple(str(Requirement(line)) for line in lines)


def _indexes(table: Mapping[str, Any], folder: Path) -> Iterator[Index]:
    for entry in table["index"]:
        yield Index(
            located(entry["url"], folder),
            str(entry.get("name", "")) or None,
            bool(entry.get("default")),
            entry.get("format") == "flat",
            {key: entry[key] for key in _OF_AN_INDEX if key in entry},
            bool(entry.get("explicit")),
        )
    for url in table.get("extra-index-url", []):
        yield Index(located(url, folder))
    if "index-url" in table:
        yield Index(located(table["index-url"], folder), default=True)


def routes_of(
    table: Mapping[str, Any], folder: Path, indexes: Sequence[Index], chosen: Collection[str] = ()
) -> Iterator[Route]:
    """Read the `sources` that hold here and for the `chosen` extras and groups, but for members."""
    for name, given in table.get("sources", {}).items():
        choices = given if isinstance(given, list) else [given]
        source: dict[str, Any] = next(
            (one for one in choices if _holds(one, {*map(name_of, chosen)})), {}
        )
        if "index" in source:
            index = next((one for one in indexes if one.name == source["index"]), None)
            if not index:
                raise BadInput(
                    f"{name} is to come from the index {source['index']}, which no "
                    "[[tool.uv.index]] declares."
                )
            yield Route(name_of(name), index=replace(index, default=False))
        elif route := direct_route(name_of(name), source, folder):
            yield route


def _holds(source: Mapping[str, Any], chosen: Collection[str]) -> bool:
    is_chosen = all(name_of(source[key]) in chosen for key in ("extra", "group") if key in source)
    return is_chosen and ("marker" not in source or Marker(source["marker"]).evaluate())
