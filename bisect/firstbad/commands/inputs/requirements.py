"""Lists of packages as people have them: requirements, freezes, locks, and what they paste."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from firstbad.commands.inputs import pasted
from firstbad.commands.inputs.lock_files import EXCLUDED, LOCAL, NOT_PYTHON, lock_lines
from firstbad.commands.inputs.projects import project_named
from firstbad.commands.inputs.text import read_text, typed_path
from firstbad.environments.children import Children
from firstbad.environments.git import GitError, git
from firstbad.environments.versions import parse_version
from firstbad.model.errors import BadInput
from firstbad.model.repro import Project, name_of
from firstbad.model.text import without_credentials

_LIMIT = 32 << 20
_NOISE = re.compile(
    r"(Package|Name)\s+Version\b|-+(\s+-+)+$|\[notice\]|WARNING:|DEPRECATION:|Using Python \d"
    r"|@EXPLICIT|packages in environment at |```"
)
_COLUMNS = re.compile(r"([\w.-]+)\s+(v?\d[\w.!+-]*)(?:\s+(\S.*))?")
_VCS = re.compile(r"(?:-e\s+|--editable[=\s]+)?(git\+\w+://[^#\s]+)#(?:.*&)?egg=([\w.-]+)(.*)")
_PASTED_PIN = re.compile(r"(?m)^(?:\[pip3?\] )?([A-Za-z][\w.-]*)(?:==| +)(\d+\.[\w.!+]*)\s*$")
_MOST_NAMED = 12


@dataclass(frozen=True)
class Listed:
    requirements: tuple[str, ...]
    unusable: tuple[str, ...] = ()
    """Lines that no index can rebuild: local and conda's own entries, and pip's options."""
    projects: tuple[Project, ...] = ()
    python: str = ""
    """The version that it states, or the range that it admits."""
    is_partial: bool = False
    """Whether it names only some packages of an environment."""

    def warning(self, source: object) -> tuple[str, ...]:
        rest = len(self.unusable) - _MOST_NAMED
        named = "; ".join(self.unusable[:_MOST_NAMED]) + (f"; and {rest} more" if rest > 0 else "")
        text = f"{source}: these cannot be rebuilt, and are left out: {named}"
        return (without_credentials(text),) if self.unusable else ()


def is_at_a_revision(given: str | Path) -> bool:
    return not typed_path(given).exists() and bool(
        re.fullmatch(r"[^:\s-][^:]*:[^:\\]+", str(given))
    )


def read_listed(
    given: str | Path, chosen: Collection[str] = (), folder: Path | None = None
) -> Listed:
    """Read a file as the user names it: by its path, or as git does, such as `v1.0:uv.lock`.

    `folder` is what `-e .` stands for, if not the current one.
    """
    if not is_at_a_revision(given):
        return read_requirements(typed_path(given), chosen, folder)
    revision, name = str(given).split(":")
    with tempfile.TemporaryDirectory(prefix="firstbad-") as scratch:
        top = Path(scratch)

        def check_out(name: str) -> Path:
            path = top / os.path.normpath(f"/{name}").lstrip("/")
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text := _shown(revision, name))
                for included in re.findall(r"(?m)^(?:-r\s*|--requirement[=\s]+)(\S+)", text):
                    check_out(os.path.normpath(os.path.join(os.path.dirname(name), included)))
            return path

        try:
            return read_requirements(check_out(name), chosen, folder)
        except BadInput as error:
            raise BadInput(str(error).replace(f"{top}/", f"{revision}:")) from None


def read_requirements(
    path: Path, chosen: Collection[str] = (), folder: Path | None = None
) -> Listed:
    text = read_text(path, _LIMIT)
    stated = [] if re.search(r"(?m)^(dependencies:|\[\[|\{)", text) else [*pasted.labelled(text)]
    if stated:
        lines = [f"{one.name}=={one.version}" for one in reversed(stated)]
        lines += ["==".join(pin) for pin in _PASTED_PIN.findall(text) if parse_version(pin[1])]
        by_name = {name_of(line): (line, str(path)) for line in lines}
        entries = [by_name[name] for name in dict.fromkeys([*(s.name for s in stated), *by_name])]
    else:
        entries = list(_lines(path, (), chosen))
    listed = [_entry(line, place, folder or Path.cwd(), path.parent) for line, place in entries]
    return Listed(
        tuple(dict.fromkeys(line for one in listed for line in one.requirements)),
        tuple(line for one in listed for line in one.unusable),
        tuple(project for one in listed for project in one.projects),
        next((one.python for one in listed if one.python), ""),
        is_partial=bool(stated),
    )


def _shown(revision: str, name: str) -> str:
    """Read a file from this folder on, or else from the repository's top."""
    for place in (f"./{name}", name):
        try:
            return git(Children(), Path.cwd(), "show", f"{revision}:{place}")
        except GitError as error:
            said = str(error)
    raise BadInput(f"{revision}:{name} is no file, and git does not have it: {said}")


def _lines(
    path: Path, including: tuple[Path, ...], chosen: Collection[str]
) -> Iterator[tuple[str, str]]:
    """List each line that says something, with its place, also those of included files."""
    if path.resolve() in including:
        return
    text = read_text(path, _LIMIT)
    locked = lock_lines(text, path, chosen)
    pending = ""
    for number, physical in enumerate([*(text.split("\n") if locked is None else locked), ""], 1):
        line = pending + re.sub(r"(^|\s)#.*", "", physical).strip()
        if line.endswith("\\"):
            pending = line[:-1] + " "
            continue
        pending, line = "", re.sub(r"\s+--hash[= ]\S+", "", line).strip()
        if named := re.fullmatch(r"(?:-r\s*|--requirement[=\s]+)(.+)", line):
            included = path.parent / named[1].strip("\"'").removeprefix("file:")
            yield from _lines(included, (*including, path.resolve()), chosen)
        elif line and not _NOISE.match(line):
            yield line, f"{path}:{number}" if locked is None else str(path)


def _entry(line: str, place: str, folder: Path, beside: Path) -> Listed:
    unusable = Listed((), (" ".join(line.split()),))
    if line.endswith((LOCAL, NOT_PYTHON, EXCLUDED)):
        return unusable
    if checkout := _VCS.fullmatch(line):
        inner = re.search(r"subdirectory=[^&\s]+", line)
        line = f"{checkout[2]} @ {checkout[1]}" + (f"#{inner[0]}" if inner else "")
    if line.startswith(("-", ".", "/", "~")) or re.match(r"[\w+]+://|\w:\\|\S+\.whl$", line):
        word = re.sub(r"^(-e\s*|--editable[=\s]+)", "", line)
        # pip looks from the current folder, and people often mean the file's.
        project = project_named(word, folder) or project_named(word, beside)
        return Listed((), projects=(project,)) if project else unusable
    if row := pasted.conda_row(line):
        if not row.is_python:
            return unusable
        line = f"{row.name}=={row.version}"
    elif columns := _COLUMNS.fullmatch(line):
        # A third column is a build number, or an editable project's folder.
        if columns[3] and not columns[3].isdecimal():
            return unusable
        line = f"{columns[1]}=={columns[2]}"
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        raise BadInput(
            f"{place}: {without_credentials(line)[:100]!r} is not a requirement, "
            "such as torch==2.3.0."
        ) from None
    if requirement.url and requirement.url.startswith(("file:", ".", "/")):
        return unusable
    requirement.name = name_of(requirement.name)
    if requirement.name == "python":
        return Listed((), python=str(requirement.specifier))
    return Listed((str(requirement),))
