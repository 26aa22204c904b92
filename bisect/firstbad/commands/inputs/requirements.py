"""Lists of packages as people have them: requirements, freezes, `pip list`, uv.lock, pylock."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from firstbad.commands.inputs.lock_files import LOCAL, lock_lines
from firstbad.commands.inputs.text import read_text
from firstbad.model.errors import BadInput
from firstbad.model.repro import name_of
from firstbad.model.text import without_credentials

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
        yield from (_entry(line, str(path)) for line in lock_lines(text, path))
        return
    pending = ""
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        line = pending + re.sub(r"(^|\s)#.*", "", physical).strip()
        if line.endswith("\\"):
            pending = line[:-1] + " "
            continue
        pending, line = "", re.sub(r"\s+--hash[= ]\S+", "", line).strip()
        if named := re.fullmatch(r"(?:-r\s*|--requirement[=\s]+)(.+)", line):
            yield from _entries(path.parent / named[1].strip("\"'"), (*including, path.resolve()))
        elif line and not _NOISE.match(line):
            yield _entry(line, f"{path}:{number}")


def _entry(line: str, place: str) -> tuple[str, bool]:
    """Read a line, and say whether it can be rebuilt."""
    if line.endswith(LOCAL):
        return line, False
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
