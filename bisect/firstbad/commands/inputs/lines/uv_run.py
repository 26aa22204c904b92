"""The packages and the Python that the flags of `uv run` and `uv sync` ask for."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from firstbad.commands.inputs import keys
from firstbad.commands.inputs.header import parse_header
from firstbad.commands.inputs.lists.projects import groups_of, looks_like_a_folder
from firstbad.commands.inputs.text import (
    MAX_SCRIPT_BYTES,
    read_script,
    read_table,
    read_text,
    typed_path,
)
from firstbad.environments.source.workspace import workspace_at
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.options import kinds
from firstbad.model.repro import name_of
from firstbad.trials.supervisor.runners.line import Run

_OF_THE_PROJECT = (
    "--extra", "--all-extras", "--group", "--all-groups", "--dev", "--package", "--all-packages",
    "--project",
)  # fmt: skip
_LISTS = (
    "extra-index-url",
    "find-links",
    "allow-insecure-host",
    "no-binary-package",
    "no-build-package",
)
_SWITCHES = ("no-index", "offline", "no-binary", "no-build", "native-tls", "system-certs")
_CHOICES = ("index-strategy", "keyring-provider", "torch-backend")
"""With the two above, the flags that have a setting of the same name."""
_VERSION = re.compile(r"(?:c?python|cp|py)?[-@]?(3)(?:\.?(\d+)(\.\d+)?)?(?:-.*)?")


@dataclass(frozen=True)
class UvRun:
    run: Run
    start: Path
    """The folder in which it is typed."""
    is_sure: bool = True
    """False for one that was found in a script, which may write its files first."""

    @property
    def folder(self) -> Path:
        return Path(os.path.normpath(self.start / typed_path(self.run.directory)))

    @property
    def packages(self) -> list[str]:
        """Those of `--with` that are no folders, and those of its script's header."""
        script = self.folder / "".join(self.run.command[1:2])
        if self.is_sure or self.run.command[1:] != self.run.rest or not os.path.isfile(script):
            header = {}
        else:
            header = parse_header(read_script(script, MAX_SCRIPT_BYTES), str(script)).table
        words = (one for one in self._with if not looks_like_a_folder(one))
        named = (self._path(one) if one.endswith(".whl") else one for one in words)
        return [*named, *header.get("dependencies", ())]

    @property
    def options(self) -> dict[str, list[str]]:
        """The rest, as firstbad's own `--with` and `--requirements`."""
        folders = [*filter(looks_like_a_folder, self._with), *self._values("--with-editable")]
        own = [line for chosen in self._chosen() for line in _installed(*chosen)]
        return {
            "dependencies": [*own, *map(self._path, folders)],
            "requirements": [*map(self._path, self._values("--with-requirements"))],
        }

    def tables(self, folder: Path) -> Iterator[tuple[dict[str, Any], Path]]:
        """Say where packages come from, in tables like `[tool.uv]`, each with its folder.

        The first stands over the others. The project of the command's `folder` is read anyway.
        """
        table: dict[str, Any] = {key: self._values(f"--{key}") for key in _LISTS}
        table |= {key: self.run.has(f"--{key}") for key in _SWITCHES}
        table |= {key: "".join(self._values(f"--{key}")[-1:]) for key in _CHOICES}
        table["index-url"] = "".join(self._values("--index-url")[-1:])
        table["index"] = [
            {"url": re.sub(r"^[\w.-]+=", "", url), "default": flag == "--default-index"}
            | ({"name": url.partition("=")[0]} if re.match(r"[\w.-]+=", url) else {})
            for flag in ("--index", "--default-index")
            for url in self._values(flag)
        ]
        yield {key: value for key, value in table.items() if value}, self.folder
        for path in (Path(self._path(one)) for one in self._values("--config-file")):
            yield read_table(path), path.parent
        for home, project, extras, groups in self._chosen():
            if sources := _sources_for(project, {"extra": extras or (), "group": groups}):
                yield {"sources": sources}, home
        if self.folder != folder or self.run.has("--project"):
            for home in (one for one in self._above()[:1] if not folder.is_relative_to(one)):
                yield _uv(_table(home)), home

    @property
    def python(self) -> str:
        """The versions that `--python` admits."""
        request = "".join(self._values("--python")[-1:])
        if not request or request in ("any", "default"):
            return ""
        if found := re.fullmatch(r"(?:c?python)?([<>=~!].*)", request):
            return keys.read_one(found[1], kinds.specifier, "--python")
        path = self.folder / typed_path(
            request if "/" in request else shutil.which(request) or request
        )
        config = next(
            filter(os.path.isfile, (p / "pyvenv.cfg" for p in (path, path.parent.parent))), None
        )
        names = [request, path.name, Path(os.path.realpath(path)).name]
        if config and not _VERSION.fullmatch(request):
            names[:0] = re.findall(r"(?m)^version\w* *= *(3\.\d+)", read_text(config, 1 << 20))
        if found := next((f for f in map(_VERSION.fullmatch, names) if f and f[2]), None):
            return f"==3.{found[2]}{found[3] or '.*'}"
        if re.fullmatch(r"c?python3?|3", request):
            return ""
        raise BadInput(f"--python {request} names no version of CPython. Pass firstbad's --python.")

    @property
    def _with(self) -> list[str]:
        lists = self._values("--with")
        return [
            one.strip() for some in lists for one in re.split(r",(?=\s*[\w./])(?![^[]*\])", some)
        ]

    def _values(self, *flags: str) -> list[str]:
        """Leave out what only the shell can tell."""
        return [one for one in self.run.values(*flags) if self.is_sure or "$" not in one]

    def _names(self, *flags: str) -> list[str]:
        return [name_of(one) for some in self._values(*flags) for one in some.split(",")]

    def _path(self, word: str) -> str:
        is_a_path = "://" not in word and " @ " not in word
        return os.path.normpath(self.folder / typed_path(word)) if is_a_path else word

    def _chosen(self) -> Iterator[tuple[Path, dict[str, Any], list[str] | None, list[str]]]:
        """List the projects that a flag speaks of, each with its table, extras and groups.

        The extras are None where only the groups are wanted.
        """
        run = self.run
        is_alone = run.has("--only-group", "--only-dev")
        if run.has("--no-project") or not (is_alone or run.has(*_OF_THE_PROJECT)):
            return
        projects = {home: _table(home) for home in self._homes()}
        extras = self._names("--extra")
        offered = [name for table in projects.values() for name in _extras_of(table)]
        for extra in (extra for extra in extras if extra not in offered):
            if not any(
                "optional-dependencies" in _project(t).get("dynamic", ()) for t in projects.values()
            ):
                raise BadInput(f"The project has no extra {extra}.{did_you_mean(extra, offered)}")
        for home, table in projects.items():
            own = [one for one in extras if one in _extras_of(table) or one not in offered]
            own = [*_extras_of(table)] if run.has("--all-extras") else own
            own = [one for one in own if one not in self._names("--no-extra")]
            groups = self._groups(table, is_alone, len(projects) > 1)
            yield home, table, None if is_alone else own, groups

    def _above(self) -> list[Path]:
        """List the projects that it is in, the nearest first."""
        start = Path(self._path("".join(self._values("--project")[-1:]) or "."))
        return [one for one in (start, *start.parents) if os.path.isfile(one / "pyproject.toml")]

    def _homes(self) -> list[Path]:
        if not (homes := self._above()):
            raise BadInput("There is no pyproject.toml in its folder, or above that.")
        wanted = self._names("--package")
        if not (wanted or self.run.has("--all-packages")):
            return homes[:1]
        workspace = workspace_at(homes[0])
        assert workspace
        folders = (workspace.root, *workspace.members)
        members = {name_of(_project(_table(one)).get("name", "")): one for one in folders}
        for name in (name for name in wanted if name not in members):
            raise BadInput(f"The workspace has no package {name}.{did_you_mean(name, members)}")
        return [members[name] for name in wanted or members]

    def _groups(self, table: dict[str, Any], is_alone: bool, is_one_of_many: bool) -> list[str]:
        run, known = self.run, [*map(name_of, table.get("dependency-groups", ()))]
        known += ["dev"] if _uv(table).get("dev-dependencies") else []
        named = self._names("--group", "--only-group") + ["dev"] * run.has("--dev", "--only-dev")
        usual = _uv(table).get("default-groups", ["dev"])
        if is_alone or run.has("--no-default-groups"):
            usual = []
        usual = known if usual == "all" or run.has("--all-groups") else map(name_of, usual)
        groups = [one for one in named if one in known or not (is_one_of_many or one == "dev")]
        groups += [one for one in usual if one in known]
        left_out = self._names("--no-group") + ["dev"] * run.has("--no-dev")
        return [one for one in dict.fromkeys(groups) if one not in left_out]


def _installed(
    home: Path, table: dict[str, Any], extras: Sequence[str] | None, groups: Sequence[str]
) -> Iterator[str]:
    """uv builds only a project that has a build system. Of another it takes the dependencies."""
    name = name_of(_project(table).get("name", ""))
    is_built = _uv(table).get("package", "build-system" in table) and "project" in table
    own = [] if extras is None or not name else [f"{name}[{','.join(extras)}]"]
    lines = [*own, *groups_of(home, groups)]
    taken: set[str] = set()
    for line in lines:  # it grows, as an extra may ask for another
        if name_of(line) != name:
            yield line
            continue
        new = {"", *map(name_of, Requirement(line).extras)} - taken
        taken |= new
        listed = {**_extras_of(table), "": _project(table).get("dependencies", ())}
        lines += [] if is_built else [one for extra in sorted(new) for one in listed.get(extra, ())]
    if is_built and taken:
        yield f"{home}[{','.join(sorted(taken - {''}))}]".removesuffix("[]")


def _sources_for(table: dict[str, Any], chosen: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Pick the sources that hold only for an extra or a group, as a build of torch often does."""
    found: dict[str, Any] = {}
    for name, given in _uv(table).get("sources", {}).items():
        for source in given if isinstance(given, list) else [given]:
            if any(name_of(source.get(kind, "")) in names for kind, names in chosen.items()):
                found.setdefault(name, []).append({k: source[k] for k in source.keys() - chosen})
    return found


def _table(home: Path) -> dict[str, Any]:
    return read_table(home / "pyproject.toml")


def _project(table: dict[str, Any]) -> Any:
    return table.get("project", {})


def _uv(table: dict[str, Any]) -> Any:
    return table.get("tool", {}).get("uv", {})


def _extras_of(table: dict[str, Any]) -> dict[str, Any]:
    return {name_of(k): v for k, v in _project(table).get("optional-dependencies", {}).items()}
