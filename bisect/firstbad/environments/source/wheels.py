"""Local wheels as candidates, kept in the cache under a digest of their content."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from firstbad.environments import flocks
from firstbad.environments.children import Children
from firstbad.environments.configured.places import read_toml
from firstbad.environments.contents import top_modules
from firstbad.environments.indexes import RULES
from firstbad.environments.memos import Memos
from firstbad.environments.pythons import OWN
from firstbad.environments.resolving import build_tools
from firstbad.environments.source.git import Repository, git
from firstbad.environments.temporary import temporary_folder
from firstbad.environments.uv import Uv, limits
from firstbad.model.basics.digests import digest, file_digest
from firstbad.model.basics.paths import path_of
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Python
from firstbad.model.repro import name_of

if TYPE_CHECKING:
    from email.message import Message

_LITTER = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}
_LITTER |= {".pytest_cache", ".mypy_cache", ".ruff_cache"}
_TOP_LITTER = {"build", "dist", ".firstbad"}
_NO_BUILD = ("no-build", "no-build-package")


@dataclass(frozen=True)
class Wheels:
    cache: Path
    uv: Uv
    python: Python | None
    """What to build with, if not firstbad's own."""
    memos: Memos
    on_folder: Callable[[Path], None] = lambda _: None
    """Told of each project's folder, before it is built."""

    def from_file(self, path: Path) -> Candidate:
        _describe(path)
        return self._kept(file_digest(path), lambda out: shutil.copy(path, out))

    def from_folder(self, folder: Path, left_out: Collection[Path]) -> Candidate:
        """Build a copy of a folder, since a build litters it. Raises Unbuildable."""
        if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
            raise BadInput(f"{folder} has neither a pyproject.toml nor a setup.py.")
        self.on_folder(folder.absolute())
        beside = [place for place in left_out if not folder.is_relative_to(place)]
        files = sorted(_source_files(folder, beside, self.uv.children))

        def copy(tree: Path) -> None:
            for name in files:
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(folder / name, tree / name)
            if (folder / ".git").exists():
                (tree / ".git").symlink_to(folder / ".git")

        return self._built(digest([(name, file_digest(folder / name)) for name in files]), copy)

    def from_commit(
        self, repository: Repository, commit: str, inner: str, on_build: Callable[[], None]
    ) -> Candidate:
        """Build a commit, or the project in its folder `inner`. Raises Unbuildable."""

        def check_out(tree: Path) -> None:
            on_build()
            repository.check_out(commit, tree)

        return self._built(digest(commit, inner), check_out, inner)

    def _built(self, identity: str, lay_out: Callable[[Path], None], inner: str = "") -> Candidate:
        python = self.python or OWN

        def build(out: Path) -> None:
            with temporary_folder("source") as scratch:
                tree = Path(scratch, "source")
                lay_out(tree)

                # `no-build` is for other people's sources. This one the user has asked for.
                settings = {"uv.toml": self.uv.indexes.as_toml((*RULES, *_NO_BUILD))}
                sources = [] if _builds_with_own_index(tree / inner) else ["--no-sources"]

                def attempt(tools_day: datetime | None) -> None:
                    self.uv.run(
                        *("build", "--wheel", *sources, "--no-create-gitignore"),
                        *("--python", python.path, "--out-dir", out, tree / inner),
                        *limits(tools_day),
                        files=settings,
                        variables={"GIT_OPTIONAL_LOCKS": "0"},
                    )

                build_tools.climb(None, attempt)

        return self._kept(digest(identity, python.minor), build)

    def _kept(self, identity: str, make: Callable[[Path], object]) -> Candidate:
        """Make a wheel only once: two builds of one source rarely give the same bytes."""
        folder = self.cache / "wheels" / identity[:32]
        flocks.make_once(folder, make, self.uv.children.pause, "*.whl")
        return _describe(next(folder.glob("*.whl")))


def _builds_with_own_index(folder: Path) -> bool:
    """Whether its `[tool.uv.sources]` names an index for one of its build's tools."""
    table = read_toml(folder / "pyproject.toml") or {}
    try:
        tools = set(map(name_of, table["build-system"]["requires"]))
        sources = table["tool"]["uv"]["sources"].items()
        return any(name_of(name) in tools and "index" in source for name, source in sources)
    except (KeyError, TypeError, AttributeError):
        return False


def is_pure(wheel: Candidate) -> bool:
    return (wheel.wheel or "").endswith("-none-any.whl")


def modules_in(candidate: Candidate) -> list[str]:
    """List the top-level modules of a local wheel."""
    import zipfile

    with zipfile.ZipFile(path_of(candidate.wheel or "")) as archive:
        return top_modules(archive.namelist())


def metadata_of(candidate: Candidate) -> "Message":
    return _metadata(path_of(candidate.wheel or ""))


def _metadata(path: Path) -> "Message":
    import email
    import zipfile

    with zipfile.ZipFile(path) as archive:
        (member,) = filter(re.compile(r"[^/]+\.dist-info/METADATA").fullmatch, archive.namelist())
        return email.message_from_bytes(archive.read(member))


def _describe(path: Path) -> Candidate:
    import zipfile

    try:
        name, version, _, tags = parse_wheel_filename(path.name)
        metadata = _metadata(path)
    except (InvalidWheelFilename, zipfile.BadZipFile, ValueError, OSError) as error:
        raise BadInput(f"{path} is not a wheel: {error}.") from None
    return Candidate(
        name,
        str(version),
        requires_python=metadata.get("Requires-Python", ""),
        wheel_pythons=tuple(sorted({f"{tag.interpreter}-{tag.abi}" for tag in tags})),
        files=file_digest(path),
        wheel=path.absolute().as_uri(),
    )


def _source_files(folder: Path, left_out: Collection[Path], children: Children) -> Iterator[str]:
    """List what git does not ignore; outside git, all but what tools leave behind."""
    names = ["."]
    if (folder / ".git").exists():
        listed = git(children, folder, "ls-files", "-coz", "--exclude-standard")
        names = list(set(filter(None, listed.split("\0"))))
    for name in names:
        for path in _walk(folder / name, folder):
            if not any(path.is_relative_to(place) for place in left_out):
                yield path.relative_to(folder).as_posix()


def _walk(start: Path, top: Path) -> Iterator[Path]:
    if start.is_file():
        yield start
    for parent, folders, files in os.walk(start):
        here = Path(parent)
        litter = _LITTER | _TOP_LITTER if here == top else _LITTER
        folders[:] = [
            name
            for name in folders
            if name not in litter
            and not name.endswith(".egg-info")
            and not (here / name / "pyvenv.cfg").exists()
        ]
        yield from (here / name for name in files if (here / name).is_file())
