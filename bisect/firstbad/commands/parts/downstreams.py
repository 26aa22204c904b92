"""A list of other projects whose tests are to run against a candidate."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from firstbad.commands.inputs import keys
from firstbad.commands.inputs.catalog import shipped
from firstbad.commands.inputs.load import load_command
from firstbad.commands.inputs.text import read_table, typed_path
from firstbad.commands.parts.wiring import Parts
from firstbad.environments.listing.versions import eligible, find
from firstbad.environments.source import checkouts as sources
from firstbad.environments.source.git import Repository
from firstbad.environments.source.history import resolve_end
from firstbad.environments.source.wheels import metadata_of
from firstbad.model.errors import BadInput
from firstbad.model.options import kinds
from firstbad.model.packages.candidate import Candidate
from firstbad.model.repro import Repro, name_of

_OWN_KEYS: dict[str, keys.Reader] = {
    "name": kinds.package,
    "repo": kinds.text,
    "ref": kinds.text,
    "release": kinds.version,
    "install": kinds.texts,
    "requirements": kinds.texts,
    "command": kinds.text,
    "lift-cap": kinds.switch,
}
_READERS = keys.TOOL_KEYS | _OWN_KEYS


@dataclass(frozen=True)
class Downstream:
    name: str
    table: Mapping[str, Any]
    beside: Path
    """The folder of its list."""


def read_downstreams(given: str | Path) -> list[Downstream]:
    """Read a file, or a list that ships with firstbad by its package's name."""
    path = typed_path(given)
    known = {one.stem: one for one in shipped("downstreams").glob("*.toml")}
    path = path if path.is_file() else known.get(str(given), path)
    try:
        table = read_table(path)
    except BadInput as error:
        raise BadInput(f"--downstream: {error}") from None
    projects = table.pop("project", None)
    if table or not (isinstance(projects, list) and projects):
        raise BadInput(f"{path} must hold [[project]] tables, and nothing else.")
    found = [
        _checked(one, f"{path}: project {n}", path.parent) for n, one in enumerate(projects, 1)
    ]
    if len({one.name for one in found}) < len(found):
        raise BadInput(f"{path}: two projects have the same name.")
    return found


def load_downstream(
    downstream: Downstream, day: datetime | None, options: Mapping[str, Any], parts: Parts
) -> Repro:
    """Fetch its source, and make its command a repro. Raises Unbuildable."""
    table, name, uv = downstream.table, downstream.name, parts.releases.uv
    if "repo" in table:
        near = os.path.join(downstream.beside, os.path.expanduser(table["repo"]))
        url = near if os.path.exists(near.partition("#")[0]) else table["repo"]
        repository = Repository(url, parts.settings.cache, parts.children)
        ref = table.get("ref", "HEAD")
        ref = _release(name, ref, day, parts).version if ref == "latest" else ref
        commit = resolve_end(repository, ref, name, f"{name}'s ref")
        folder = sources.of_commit(repository, commit, parts.settings.cache, uv)
        state = commit[:12] if ref in ("HEAD", commit) else f"{ref} ({commit[:12]})"
    else:
        release = _release(name, table["release"], day, parts)
        folder, state = sources.of_release(release, parts.settings.cache, uv), release.version
    own = {key.replace("-", "_"): value for key, value in table.items() if key in keys.TOOL_KEYS}
    given = {key: value for key, value in options.items() if value is not None}
    given["command"] = table["command"]
    given["dependencies"] = [
        *kinds.texts(table.get("install", ".")),
        *kinds.texts(given.get("dependencies", ())),
    ]
    given["requirements"] = [
        *(folder / one for one in kinds.texts(table.get("requirements", ()))),
        *kinds.texts(given.get("requirements", ())),
    ]
    repro = load_command(own | given, folder)
    title = f"{name} {state}"
    return replace(repro, name=name, title=title, lifts_caps=table.get("lift-cap", False))


def caps_on(repro: Repro, candidate: Candidate) -> list[str]:
    """List what a repro's built projects require that rules a candidate out."""
    return [
        f"{need.name}{need.specifier}"
        for need in _needs(repro, candidate.package)
        if not need.specifier.contains(candidate.version, prereleases=True)
    ]


def limits_on(repro: Repro, candidate: Candidate) -> list[SpecifierSet]:
    """List the ranges of a candidate's package that a project, or a command's files, ask for."""
    listed = (line for line in repro.dependencies if name_of(line) == candidate.package)
    pins = [one for one in map(Requirement, listed) if not one.marker or one.marker.evaluate()]
    needs = [*_needs(repro, candidate.package), *(pins if repro.command else ())]
    return [need.specifier for need in needs]


def with_extras_of(repro: Repro, package: str) -> Repro:
    """Ask for the extras that its projects want of a package, which lifting a cap would drop."""
    extras = sorted({extra for need in _needs(repro, package) for extra in need.extras})
    wanted = [f"{package}[{','.join(extras)}]"] if extras and repro.lifts_caps else []
    return replace(repro, dependencies=(*repro.dependencies, *wanted))


def _needs(repro: Repro, package: str) -> Iterator[Requirement]:
    wheels = [Requirement(line) for line in repro.dependencies if " @ file:" in line]
    for wheel in (one for one in wheels if name_of(one.name) != package):
        lines = metadata_of(Candidate(wheel.name, "", wheel=wheel.url)).get_all("Requires-Dist", ())
        for need in (Requirement(line) for line in lines if name_of(line) == package):
            extras = ("", *wheel.extras)
            if not need.marker or any(need.marker.evaluate({"extra": one}) for one in extras):
                yield need


def _release(name: str, version: str, day: datetime | None, parts: Parts) -> Candidate:
    if version != "latest":
        return find(parts.releases.of(name, version), version, f"{name}'s release")
    releases = eligible(parts.releases.of(name), pre=False)
    out = [one for one in releases if not one.yanked and not (day and one.date and one.date > day)]
    return (out or releases[:1])[-1]


def _checked(table: object, place: str, beside: Path) -> Downstream:
    if not isinstance(table, dict):
        raise BadInput(f"{place} must be a table.")
    keys.read(table, _READERS, lambda key: f"{place}: {key}")
    if not {"name", "command"} <= table.keys() or ("repo" in table) == ("release" in table):
        raise BadInput(f"{place} needs a name, a command, and either a repo or a release.")
    if "ref" in table and "repo" not in table:
        raise BadInput(f"{place} has a ref, which needs a repo.")
    return Downstream(kinds.package(table["name"]), table, beside)
