"""Lists of packages as people have them: requirements, freezes, `pip list`, uv.lock, pylock."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from firstbad.errors import BadInput
from firstbad.indexes import without_credentials
from firstbad.repro.model import name_of
from firstbad.text import read_text

_LIMIT = 32 << 20
_NOISE = re.compile(
    r"Package\s+Version\b|-+(\s+-+)+$|\[notice\]|WARNING:|DEPRECATION:|Using Python \d|@EXPLICIT"
)
_COLUMNS = re.compile(r"([\w.-]+)\s+(v?\d[\w.!+-]*)(?:\s+(\S.*))?")
_CONDA_EXPORT = re.compile(r"([\w.-]+)=([^=\s]+)=(\S+)")


@dataclass(frozen=True)
class Listed:
    requirements: tuple[str, ...]
    unusable: tuple[str, ...]
    """Lines that no index can rebuild: editable, local and conda entries, and pip's options."""

    def warning(self, source: object) -> tuple[str, ...]:
        text = f"{source}: these cannot be rebuilt, and are left out: {'; '.join(self.unusable)}"
        return (without_credentials(text),) if self.unusable else ()


def read_requirements(path: Path) -> Listed:
    entries = list(_entries(path, ()))
    return Listed(
        tuple(dict.fromkeys(text for text, usable in entries if usable)),
        tuple(text for text, usable in entries if not usable),
    )


def _entries(path: Path, including: tuple[Path, ...]) -> Iterator[tuple[str, bool]]:
    if path.resolve() in including:
        return
    text = read_text(path, _LIMIT)
    if path.suffix in (".toml", ".lock") or re.search(r"^\[\[packages?\]\]", text, re.MULTILINE):
        yield from _locked(text, path)
        return
    pending = ""
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        line = pending + re.sub(r"(^|\s)#.*", "", physical).strip()
        if line.endswith("\\"):
            pending = line[:-1] + " "
            continue
        pending, line = "", re.sub(r"\s+--hash[= ]\S+", "", line).strip()
        if included := re.fullmatch(r"(?:-r\s*|--requirement[=\s]+)(.+)", line):
            yield from _entries(
                path.parent / included[1].strip("\"'"), (*including, path.resolve())
            )
        elif line and not _NOISE.match(line):
            yield _entry(line, f"{path}:{number}")


def _entry(line: str, place: str) -> tuple[str, bool]:
    if line.startswith(("-", ".", "/", "~")) or re.match(r"[\w+]+://|\w:\\|\S+\.whl$", line):
        return line, False
    if columns := _COLUMNS.fullmatch(line) or _CONDA_EXPORT.fullmatch(line):
        # A third column is a build number, an editable project's folder, or conda's build.
        if columns[3] and not re.fullmatch(r"\d+|pypi_0(\s+pypi)?", columns[3]):
            return " ".join(line.split()), False
        line = f"{columns[1]}=={columns[2]}"
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        raise BadInput(
            f"{place}: {without_credentials(line)[:100]!r} is not a requirement, "
            "such as torch==2.3.0."
        ) from None
    if requirement.url and requirement.url.startswith(("file:", ".", "/")):
        return line, False
    requirement.name = name_of(requirement.name)
    return str(requirement), True


def _locked(text: str, path: Path) -> Iterator[tuple[str, bool]]:
    try:
        yield from _locked_table(tomllib.loads(text))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"no key {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise BadInput(f"{path} is not a valid uv.lock or pylock.toml: {cause}.") from None


def _locked_table(table: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    entries = map(_locked_entry, table.get("package") or table["packages"])
    # A uv.lock covers every platform, and says which needs a package only where it is depended on.
    conditions = _conditions(table.get("package", []))
    for name, text, markers, usable in entries:
        for alternatives in (markers, conditions.get(name, [])):
            if usable and alternatives and None not in alternatives:
                either = " or ".join(f"({marker})" for marker in dict.fromkeys(alternatives))
                text += f" and ({either})" if ";" in text else f"; ({either})"
        if name:
            yield str(Requirement(text)) if usable else text, usable


def _locked_entry(package: dict[str, Any]) -> tuple[str, str, list[str], bool]:
    name, source = canonicalize_name(package["name"], validate=True), package.get("source", {})
    if "virtual" in source:
        return "", "", [], False  # a project that is never installed itself
    local = {"editable", "directory", "path"} & source.keys() or {"directory"} & package.keys()
    vcs, archive = package.get("vcs"), package.get("archive")
    markers = [package["marker"]] if "marker" in package else package.get("resolution-markers", [])
    if local or "path" in (archive or vcs or {}):
        return name, f"{name} (a local project)", [], False
    if vcs:
        return name, f"{name} @ git+{vcs['url']}@{vcs['commit-id']} ", markers, True
    if "git" in source:
        url, _, commit = source["git"].partition("#")
        return name, f"{name} @ git+{url.partition('?')[0]}@{commit} ", markers, True
    if url := (archive or source).get("url"):
        return name, f"{name} @ {url} ", markers, True
    return name, str(Requirement(f"{name}=={package['version']}")), markers, True


def _conditions(packages: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """For each package, the marker of each dependency on it; None where there is none."""
    conditions: dict[str, list[Any]] = {}
    for package in packages:
        groups = package.get("optional-dependencies", {}) | package.get("dev-dependencies", {})
        for group in (package.get("dependencies", []), *groups.values()):
            for edge in group if isinstance(group, list) else ():
                marker = edge.get("marker") if isinstance(edge, dict) else None
                name = name_of(edge["name"] if isinstance(edge, dict) else edge)
                conditions.setdefault(name, []).append(
                    None if "extra" in (marker or "") else marker
                )
    return conditions
