"""Local wheels as candidates, kept in the cache under a digest of their content."""

from __future__ import annotations

import email
import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from firstbad import locks
from firstbad.digests import digest
from firstbad.environments import build_tools
from firstbad.environments.pythons import OWN
from firstbad.environments.uv import limits
from firstbad.errors import BadInput
from firstbad.releases.model import Candidate
from firstbad.settings import own_folders
from firstbad.sources.git import Repository, git
from firstbad.workspace import Workspace

_LITTER = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}
_TOP_LITTER = {"build", "dist", ".firstbad"}


def from_wheel(path: Path, workspace: Workspace) -> Candidate:
    _describe(path)
    return _kept(_sha256(path), workspace, lambda out: shutil.copy(path, out))


def from_folder(folder: Path, workspace: Workspace) -> Candidate:
    """Built from a copy, since a build litters its folder. Raises Unbuildable."""
    if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise BadInput(f"{folder} has neither a pyproject.toml nor a setup.py.")
    files = sorted(_source_files(folder, workspace))
    contents = [(name, _sha256(folder / name)) for name in files]

    def copy(tree: Path) -> None:
        for name in files:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / name, tree / name)
        if (folder / ".git").exists():
            (tree / ".git").symlink_to(folder / ".git")

    return _built(digest(contents), workspace, copy)


def from_commit(
    repository: Repository,
    commit: str,
    workspace: Workspace,
    subdirectory: str = "",
    on_build: Callable[[], None] = lambda: None,
) -> Candidate:
    """Raises Unbuildable."""

    def check_out(tree: Path) -> None:
        on_build()
        repository.check_out(commit, tree)

    return _built(digest(commit, subdirectory), workspace, check_out, subdirectory)


def _built(
    identity: str,
    workspace: Workspace,
    lay_out: Callable[[Path], None],
    subdirectory: str = "",
) -> Candidate:
    python = workspace.pythons.fixed or OWN

    def build(out: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="firstbad-source-") as scratch:
            tree = Path(scratch, "source")
            lay_out(tree)

            def attempt(tools_day: datetime | None) -> None:
                workspace.uv.run(
                    *("build", "--wheel", "--no-sources", "--no-create-gitignore"),
                    *("--python", python.path, "--out-dir", out, tree / subdirectory),
                    *limits(tools_day),
                    variables={"GIT_OPTIONAL_LOCKS": "0"},
                )

            build_tools.climb(None, attempt)

    return _kept(digest(identity, python.minor), workspace, build)


def _kept(identity: str, workspace: Workspace, make: Callable[[Path], object]) -> Candidate:
    """Made once: two builds of one source rarely give the same bytes."""
    cache = workspace.settings.cache
    folder = cache / "wheels" / identity[:32]
    with locks.lock(cache / "locks" / f"{folder.name}.wheel", pause=workspace.children.pause):
        if not any(folder.glob("*.whl")):
            partial = folder.with_suffix(".partial")
            for stale in (folder, partial):
                shutil.rmtree(stale, ignore_errors=True)
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(folder)
    return _describe(next(folder.glob("*.whl")))


def _describe(path: Path) -> Candidate:
    try:
        name, version, _, tags = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as archive:
            members = [Path(member) for member in archive.namelist()]
            (member,) = (
                m for m in members if m.match("*.dist-info/METADATA") and len(m.parts) == 2
            )
            metadata = email.message_from_bytes(archive.read(member.as_posix()))
    except (InvalidWheelFilename, zipfile.BadZipFile, ValueError, OSError) as error:
        raise BadInput(f"{path} is not a wheel: {error}.") from None
    return Candidate(
        name,
        str(version),
        requires_python=metadata.get("Requires-Python", ""),
        wheel_pythons=tuple(sorted({f"{tag.interpreter}-{tag.abi}" for tag in tags})),
        files=_sha256(path),
        wheel=path.absolute().as_uri(),
    )


def _source_files(folder: Path, workspace: Workspace) -> Iterator[str]:
    """What git does not ignore; outside git, all but what tools leave behind."""
    ours = own_folders({"home": workspace.settings.home, "cache": workspace.settings.cache})
    names = ["."]
    if (folder / ".git").exists():
        listed = git(workspace.children, folder, "ls-files", "-coz", "--exclude-standard")
        names = list(set(filter(None, listed.split("\0"))))
    for name in names:
        for path in _walk(folder / name, folder):
            if not any(path.is_relative_to(place) for place in (*ours, *workspace.outputs)):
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


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
