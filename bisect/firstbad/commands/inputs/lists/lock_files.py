"""Read a lock file into lines of requirements, with its format's own tool where it has one."""

import json
import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from firstbad.commands.inputs.lists import lock_sources
from firstbad.commands.inputs.lists.pasted import is_no_package, package_named
from firstbad.environments.children import Children
from firstbad.environments.configured.places import git_url
from firstbad.environments.indexes import Indexes
from firstbad.environments.uv import Uv
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import BadInput
from firstbad.model.packages.lock import pin_of, read_pylock
from firstbad.model.packages.sources import Sources

LOCAL = "(a local project)"
NOT_PYTHON = "(no Python package)"
EXCLUDED = "(it conflicts with an earlier one)"
_ON_AN_EXTRA = re.compile(r"""\bextra\s*([=!])=\s*["'](.*?)["']""")
# By its text, since Rye's requirements.lock is a list of requirements.
_OF_TOML = re.compile(r"""(?m)^\s*(\[\[packages?\]\]|\[metadata\]|(lock-)?version\s*=[^=])""")


def read_lock(
    text: str, path: Path, folder: Path, chosen: Collection[str] = ()
) -> tuple[list[str], Sources] | None:
    """Read a lock of any kind; None if it is none. Of extras that conflict, `chosen` ones win.

    `folder` is where its own paths start from.
    """
    is_toml = path.suffix == ".toml" or _OF_TOML.search(text)
    try:
        if text.lstrip().startswith("{"):
            table = json.loads(text)
            return list(_pipfile_lock(table)), lock_sources.of_pipfile_lock(table, folder)
        if path.suffix in (".yml", ".yaml") or re.search(r"(?m)^dependencies:\s*$", text):
            return list(_conda_environment(text)), Sources()
        if not is_toml:
            return None
        table = tomllib.loads(text)
        if "lock-version" in table:
            return list(_pylock(text)), lock_sources.of_pylock(table, folder)
        if "version" in table:
            return _uv_lock(text, table, chosen), lock_sources.of_uv_lock(table, folder)
        return _plain_lock(table, chosen), lock_sources.of_plain_lock(table, folder)
    except Exception as error:  # each of those readers has errors of its own
        cause = f"no key {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise BadInput(f"{path} is not a valid lock file: {without_credentials(cause)}.") from None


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
        local = pin.url and pin.url.startswith("file:")
        yield f"{pin.name} {LOCAL}" if local else _marked(pin.requirement, marker)


def _uv_lock(text: str, table: dict[str, Any], chosen: Collection[str]) -> list[str]:
    sources = {one["name"]: one["source"] for one in table["package"]}
    root = next((name for name, source in sources.items() if "." in source.values()), None)
    project = f"[project]\nname = '{root}'\nversion = '0'" if root else "[tool.uv.workspace]"
    left_out = dict.fromkeys(_excluded(table.get("conflicts", ()), chosen))
    exported = Uv(Indexes(), Children()).run(
        *(
            "export",
            "--frozen",
            "--all-packages",
            "--no-emit-local",
            "--all-extras",
            "--all-groups",
        ),
        *(f"--no-{kind}={name}" for kind, name in left_out),
        *("--no-hashes", "--no-header", "--no-annotate"),
        files={"uv.lock": text, "pyproject.toml": project},
    )
    local = [f"{name} {LOCAL}" for name, source in sources.items() if _is_local(source)]
    others = [f"the {kind} {name} {EXCLUDED}" for kind, name in left_out]
    python = [f"python{table['requires-python']}"] if "requires-python" in table else []
    return [*exported.splitlines(), *local, *others, *python]


def _excluded(conflicts: Any, chosen: Collection[str]) -> Iterator[tuple[str, str]]:
    """List all but one of each set of extras and groups that exclude each other."""
    for rivals in conflicts:
        named = [(kind, one[kind]) for one in rivals for kind in ("extra", "group") if kind in one]
        yield from sorted(named, key=lambda one: one[1] not in chosen)[1:]


def _plain_lock(table: dict[str, Any], chosen: Collection[str]) -> list[str]:
    """Read Poetry's lock or PDM's. Extras that exclude each other are negated in markers."""
    packages = table.get("package") or table["packages"]
    tests = _ON_AN_EXTRA.findall(" ".join(_marker_of(package) for package in packages))
    rivals = sorted({name for sign, name in tests if sign == "!"})
    left_out = [name for name in rivals if name not in chosen][not set(rivals) & set(chosen) :]
    about = table.get("metadata", {})
    python = about.get("python-versions") or about.get("targets", [{}])[0].get("requires_python")
    admitted = re.fullmatch(r"(\s*(?:[<>]=?|[=!~]=)\s*[\d.*]+,?)+", python or "")
    return [
        *filter(None, (_plain(package, left_out) for package in packages)),
        *(f"the extra {name} {EXCLUDED}" for name in left_out),
        *([f"python{python}"] if admitted and len(about.get("targets", ())) < 2 else []),
    ]


def _marker_of(package: dict[str, Any]) -> str:
    marker = package.get("marker") or package.get("markers") or ""
    if not isinstance(marker, dict):
        return marker
    # By group, and a group without one needs it everywhere.
    own = [marker.get(group) for group in package.get("groups", marker)]
    return " or ".join(f"({one})" for one in own) if all(own) else ""


def _plain(package: dict[str, Any], left_out: Collection[str]) -> str | None:
    """Read a package of Poetry's lock, or of PDM's, which has the source among its other keys."""
    name, source = canonicalize_name(package["name"], validate=True), package.get("source", {})
    if "virtual" in source:
        return None  # a project that is never installed itself
    if "git" not in package and (_is_local(source) or "path" in package):
        return f"{name} {LOCAL}"
    url = package.get("url") or (source.get("type") == "url" and source["url"])
    if source.get("type") == "git":
        url = git_url(source["url"], source["resolved_reference"])
    elif "git" in package:
        url = git_url(package["git"], package["revision"])
    if url and (inner := (source or package).get("subdirectory")):
        url += f"#subdirectory={inner}"

    def settled(test: re.Match[str]) -> str:
        holds = (test[1] == "=") != (test[2] in left_out)
        return f"python_version {'>' if holds else '<'} '0'"

    marker = _ON_AN_EXTRA.sub(settled, _marker_of(package))
    return _marked(f"{name} @ {url}" if url else f"{name}=={package['version']}", marker)


def _pipfile_lock(table: dict[str, Any]) -> Iterator[str]:
    if python := table["_meta"].get("requires", {}).get("python_version"):
        yield f"python=={python}" + ("" if "." in python else ".*")
    categories = (packages for key, packages in table.items() if key != "_meta")
    for name, about in (item for packages in categories for item in packages.items()):
        url = git_url(about["git"], about["ref"]) if "git" in about else about.get("file", "")
        if "://" in url:
            inner = f"#subdirectory={about['subdirectory']}" if "subdirectory" in about else ""
            yield _marked(f"{name} @ {url}{inner}", about.get("markers"))
        elif "version" in about:
            yield _marked(name + about["version"], about.get("markers"))
        else:
            yield f"{name} {LOCAL}"


def _conda_environment(text: str) -> Iterator[str]:
    import yaml

    try:
        table = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f" (at line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{line}") from None
    if not (isinstance(table, dict) and isinstance(table.get("dependencies"), list)):
        raise ValueError("it has no list of dependencies")
    for entry in table["dependencies"]:
        if isinstance(entry, dict):
            yield from map(str, entry["pip"] or ())
            continue
        spec = str(entry).rpartition("::")[2].strip()
        word, limit = re.split(r"(?=[\s=<>!~]|$)", spec, maxsplit=1)
        built = re.fullmatch(r"(?:==?|\s+)(\d[\w.!+]*)(?:=|\s+)([\w.]+)", limit)
        if built:  # as `conda list --export` has it
            yield f"{word}={built[1]}={built[2]}"
            continue
        name, limit = package_named(word), re.sub(r"(?<=[\w*])=[\w.*]+$", "", limit.strip())
        if fuzzy := re.fullmatch(r"=?\s*(\d[\w.]*?)(\.?\*)?", limit):
            # For conda, 1.26 stands for any 1.26.x.
            limit = f"=={fuzzy[1]}" + (".*" if fuzzy[2] or fuzzy[1].count(".") < 2 else "")
        limit = "" if limit in ("*", "=*") else limit
        if is_no_package(name) or (fuzzy and not _is_a_limit(limit)):
            yield f"{spec} {NOT_PYTHON}"
        elif limit or name != "pip":
            yield name + limit


def _is_a_limit(text: str) -> bool:
    """Whether Python packages can have that version. `2024a` and `9e` they cannot."""
    try:
        return bool(SpecifierSet(text))
    except InvalidSpecifier:
        return False


def _is_local(source: dict[str, Any]) -> bool:
    return not {"editable", "directory", "path", "file"}.isdisjoint([*source, source.get("type")])


def _marked(requirement: str, marker: Marker | str | None) -> str:
    return f"{requirement} ; {marker}" if marker else requirement
