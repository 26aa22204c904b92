"""Read a lock file into lines of requirements, with its format's own tool where it has one."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from firstbad.environments.children import Children
from firstbad.environments.indexes import Indexes
from firstbad.environments.uv import Uv
from firstbad.model.errors import BadInput
from firstbad.model.lock import pin_of, read_pylock

LOCAL = "(a local project)"


def lock_lines(text: str, path: Path) -> list[str]:
    """Read a pylock.toml, a uv.lock, or other tables of names and versions, such as Poetry's."""
    try:
        table = tomllib.loads(text)
        if "lock-version" in table:
            return list(_pylock(text))
        if "version" in table:
            return _uv_lock(text, table)
        return list(filter(None, map(_plain, table.get("package") or table["packages"])))
    except Exception as error:  # each of those readers has errors of its own
        cause = f"no key {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise BadInput(f"{path} is not a valid uv.lock or pylock.toml: {cause}.") from None


def _pylock(text: str) -> Iterator[str]:
    lock = read_pylock(text)
    groups = {*(lock.dependency_groups or ()), *(lock.default_groups or ())}
    chosen = {"extras": frozenset(lock.extras or ()), "dependency_groups": frozenset(groups)}
    for package in lock.packages:
        pin, marker = pin_of(package), package.marker
        # A resolver knows no markers on extras and groups, so those are settled here.
        if marker and any(f" in {name}" in str(marker) for name in chosen):
            if not marker.evaluate(chosen, "lock_file"):
                continue
            marker = None
        local = pin.url and pin.url.removeprefix("git+").startswith("file:")
        yield f"{pin.name} {LOCAL}" if local else _marked(pin.requirement, marker)


def _uv_lock(text: str, table: dict[str, Any]) -> list[str]:
    sources = {one["name"]: one["source"] for one in table["package"]}
    root = next((name for name, source in sources.items() if "." in source.values()), None)
    project = f"[project]\nname = '{root}'\nversion = '0'" if root else "[tool.uv.workspace]"
    # Extras or groups that exclude each other cannot all be had, so such a lock gives its defaults.
    chosen = () if "conflicts" in table else ("--all-extras", "--all-groups")
    exported = Uv(Indexes(), Children()).run(
        *("export", "--frozen", "--all-packages", "--no-emit-local", *chosen),
        *("--no-hashes", "--no-header", "--no-annotate"),
        files={"uv.lock": text, "pyproject.toml": project},
    )
    local = [name for name, source in sources.items() if _is_local(source)]
    return [*exported.splitlines(), *(f"{name} {LOCAL}" for name in local)]


def _plain(package: dict[str, Any]) -> str | None:
    name, source = canonicalize_name(package["name"], validate=True), package.get("source", {})
    if "virtual" in source:
        return None  # a project that is never installed itself
    if _is_local(source):
        return f"{name} {LOCAL}"
    line = f"{name}=={package['version']}"
    if source.get("type") == "git":
        line = f"{name} @ git+{source['url']}@{source['resolved_reference']}"
    elif source.get("type") == "url":
        line = f"{name} @ {source['url']}"
    return _marked(line, package.get("marker"))


def _is_local(source: dict[str, Any]) -> bool:
    return not {"editable", "directory", "path", "file"}.isdisjoint([*source, source.get("type")])


def _marked(requirement: str, marker: Marker | str | None) -> str:
    return f"{requirement} ; {marker}" if marker else requirement
