"""Lists of packages as people have them: requirements, freezes, locks, and what they paste."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urljoin

from packaging.requirements import InvalidRequirement, Requirement

from firstbad.commands.inputs.lists import pasted
from firstbad.commands.inputs.lists.lock_files import EXCLUDED, LOCAL, NOT_PYTHON, read_lock
from firstbad.commands.inputs.lists.projects import project_named
from firstbad.commands.inputs.text import read_text, typed_path
from firstbad.environments.children import Children
from firstbad.environments.configured import for_pip
from firstbad.environments.indexes import discover
from firstbad.environments.listing.versions import parse_version
from firstbad.environments.source.git import GitError, git
from firstbad.environments.temporary import temporary_folder
from firstbad.environments.uv import Uv
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import BadInput
from firstbad.model.packages.sources import Index, Sources
from firstbad.model.repro import Project, name_of

_LIMIT = 32 << 20
_NOISE = re.compile(
    r"(Package|Name)\s+Version\b|-+(\s+-+)+$|\[notice\]|WARNING:|DEPRECATION:|Using Python \d"
    r"|@EXPLICIT|packages in environment at |```"
)
_COLUMNS = re.compile(r"([\w.-]+)\s+(v?\d[\w.!+-]*)(?:\s+(\S.*))?")
_VCS = re.compile(r"(?:-e\s+|--editable[=\s]+)?(git\+\w+://[^#\s]+)#(?:.*&)?egg=([\w.-]+)(.*)")
_PASTED_PIN = re.compile(r"(?m)^(?:\[pip3?\] )?([A-Za-z][\w.-]*)(?:==| +)(\d+\.[\w.!+]*)\s*$")
_INCLUDE = re.compile(r"(?:-([rc])\s*|--(requirement|constraint)s?[=\s]+)(.+)")
_OPTION = re.compile(rf"(?:-([if])\s*|--({'|'.join(for_pip.OPTIONS)})(?:[=\s]+|$))(\S*)\s*")
_MOST_NAMED = 12


@dataclass(frozen=True)
class Listed:
    requirements: tuple[str, ...]
    unusable: tuple[str, ...] = ()
    """Lines that no index can rebuild: local and conda's own entries, and unknown options."""
    projects: tuple[Project, ...] = ()
    python: str = ""
    """The version that it states, or the range that it admits."""
    is_partial: bool = False
    """Whether it names only some packages of an environment."""
    sources: Sources = field(default_factory=Sources)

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
    with temporary_folder() as scratch:
        top = Path(scratch)

        def check_out(name: str) -> Path:
            path = top / os.path.normpath(f"/{name}").lstrip("/")
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text := _shown(revision, name))
                for named in filter(None, map(_INCLUDE.match, text.split("\n"))):
                    if "://" not in (included := named[3].split()[0]):
                        check_out(os.path.normpath(os.path.join(os.path.dirname(name), included)))
            return path

        try:
            return read_requirements(check_out(name), chosen, folder, Path(name).parent)
        except BadInput as error:
            raise BadInput(str(error).replace(f"{top}/", f"{revision}:")) from None


def read_requirements(
    path: Path, chosen: Collection[str] = (), folder: Path | None = None, beside: Path | None = None
) -> Listed:
    """`beside` is where its own paths start from, if not its folder."""
    beside, reader = (beside or path.parent).absolute(), _Reader(chosen)
    text = read_text(path, _LIMIT)
    stated = [] if re.search(r"(?m)^(dependencies:|\[\[|\{)", text) else [*pasted.labelled(text)]
    if stated:
        lines = [f"{one.name}=={one.version}" for one in reversed(stated)]
        lines += ["==".join(pin) for pin in _PASTED_PIN.findall(text) if parse_version(pin[1])]
        by_name = {name_of(line): (line, str(path)) for line in lines}
        entries = [by_name[name] for name in dict.fromkeys([*(s.name for s in stated), *by_name])]
    else:
        entries = list(reader.lines(path, beside))
    # A lock's other projects are asked for by name, and their routes lead to them.
    routes = reader.sources.routes
    members = {f"{one.package} {LOCAL}" for one in routes if one.url or one.folder}
    members -= {f"{one.package} {LOCAL}" for one in routes if one.folder == os.path.abspath(beside)}
    entries = [(name_of(line) if line in members else line, place) for line, place in entries]
    listed = [_entry(line, place, folder or Path.cwd(), beside) for line, place in entries]
    return Listed(
        tuple(dict.fromkeys(line for one in listed for line in one.requirements)),
        tuple(line for one in listed for line in one.unusable),
        tuple(project for one in listed for project in one.projects),
        next((one.python for one in listed if one.python), ""),
        is_partial=bool(stated),
        sources=for_pip.with_public_last(reader.sources),
    )


def with_included(path: Path) -> list[Path]:
    """List a file, and those that it names with `-r` or `-c`, and so on."""
    found = [path.resolve()]
    for one in filter(Path.is_file, found):
        lines = (_INCLUDE.match(line.strip()) for line in read_text(one, _LIMIT).split("\n"))
        places = (_place(_expanded(named[3].split()[0]), one) for named in lines if named)
        found += {place.resolve() for place in places if isinstance(place, Path)}.difference(found)
    return found


def read_rules(name: str) -> Sources:
    """Read a file of constraints, by its path or its URL."""
    reader = _Reader(())
    reader.constrain(_place(name, Path()), Path.cwd())
    return for_pip.with_public_last(reader.sources)


def _shown(revision: str, name: str) -> str:
    """Read a file from this folder on, or else from the repository's top."""
    for place in (f"./{name}", name):
        try:
            return git(Children(), Path.cwd(), "show", f"{revision}:{place}")
        except GitError as error:
            said = str(error)
    raise BadInput(f"{revision}:{name} is no file, and git does not have it: {said}")


@dataclass
class _Reader:
    chosen: Collection[str]
    sources: Sources = field(default_factory=Sources)
    """What the files that it has read say besides their requirements."""
    _open: list[Path | str] = field(default_factory=list)

    def lines(self, path: Path | str, beside: Path) -> Iterator[tuple[str, str]]:
        """List each requirement with its place, also those of included files. A str is a URL."""
        if (key := path.resolve() if isinstance(path, Path) else path) in self._open:
            return
        self._open.append(key)
        text = read_text(path, _LIMIT) if isinstance(path, Path) else _fetched(path)
        lock = read_lock(text, path, beside, self.chosen) if isinstance(path, Path) else None
        self.sources += lock[1] if lock else Sources()
        pending, shown = "", without_credentials(str(path))
        for number, physical in enumerate([*(lock[0] if lock else text.split("\n")), ""], 1):
            line = pending + re.sub(r"(^|\s)#.*", "", physical).strip()
            if line.endswith("\\"):
                pending = line[:-1] + " "
                continue
            pending, line = "", re.sub(r"\s+--hash[= ]\S+", "", line).strip()
            if named := _INCLUDE.fullmatch(line):
                name = _expanded(named[3])
                included = _place(name, path)
                there = beside / os.path.dirname(name) if isinstance(included, Path) else beside
                if (named[1] or named[2]).startswith("r"):
                    yield from self.lines(included, there)
                else:
                    self.constrain(included, there)
            elif (line := self._without_options(line, beside)) and not _NOISE.match(line):
                yield line, shown if lock else f"{shown}:{number}"
        self._open.pop()

    def constrain(self, path: Path | str, beside: Path) -> None:
        entries = [_entry(line, place, beside, beside) for line, place in self.lines(path, beside)]
        rules = tuple(line for one in entries for line in one.requirements)
        self.sources += Sources(constraints=rules)

    def _without_options(self, line: str, beside: Path) -> str:
        while found := _OPTION.match(line):
            option = found[2] or {"i": "index-url", "f": "find-links"}[found[1]]
            value, line = _expanded(found[3]), line[found.end() :]
            if option == "no-index":
                line = f"{found[3]} {line}".strip()
            # pip looks beside the file first.
            folder = beside if os.path.exists(beside / value) else Path.cwd()
            said = for_pip.of_option(option, value, folder)
            said = replace(said, links=tuple(one for one in said.extras if one.flat))
            self.sources = said + self.sources if said.indexes else self.sources + said
        return line


def _expanded(word: str) -> str:
    """Fill in each ${NAME}, as pip and uv do."""
    return re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), word.strip("\"'"))


def _place(name: str, within: Path | str) -> Path | str:
    if isinstance(within, str) or re.match(r"https?://", name):
        return urljoin(str(within), name)
    return within.parent / typed_path(re.sub(r"^file:(//)?", "", name))


def _fetched(url: str) -> str:
    from firstbad.environments.listing.pages import get_page

    uv = Uv(discover(None, os.environ, Path.cwd()), Children())
    if not (page := get_page(url.rpartition("/")[2], url, Index(url), uv, retry=True)):
        raise BadInput(f"{without_credentials(url)} is not there.")
    return page.text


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
