"""The candidate that a requirement, a wheel, a folder or a git URL names."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from firstbad.errors import BadInput
from firstbad.indexes import without_credentials
from firstbad.releases.model import Candidate, eligible, find
from firstbad.repro.model import name_of
from firstbad.sources.git import Repository
from firstbad.sources.wheels import from_commit, from_folder, from_wheel
from firstbad.workspace import Workspace

_GIT_URL = re.compile(
    r"(?P<url>(?:git\+\w+://[^/]*|(?:https?|ssh|git)://[^/]*|\w+@[\w.-]+:)[^@#]*)"
    r"(?:@(?P<ref>[^#]+))?(?:#(?:.*\bsubdirectory=(?P<subdirectory>[^&]*))?.*)?"
)


def candidate_named(text: str, workspace: Workspace) -> Candidate:
    """Raises Unbuildable where a folder or a commit does not build."""
    text = re.sub(r"^[\w.-]+(\[.*?\])?\s*@\s*(?=[\w+]+://)", "", text.strip())
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://"))
    path = Path(os.path.abspath(os.path.expanduser(text)))
    # A bare name is the package on the index, unless a project of that name is right here.
    is_project = (path / "pyproject.toml").is_file() or (path / "setup.py").is_file()
    if path.is_dir() and (is_project or "/" in text or text.startswith(".")):
        return from_folder(path, workspace)
    if text.endswith(".whl"):
        if not path.is_file():
            raise BadInput(f"There is no file {without_credentials(text)}.")
        return from_wheel(path, workspace)
    if parts := _GIT_URL.fullmatch(text):
        repository = Repository(parts["url"], workspace.settings.cache, workspace.children)
        commit = repository.commit(parts["ref"] or "HEAD")
        return from_commit(repository, commit, workspace, parts["subdirectory"] or "")
    return _release(text, workspace)


def _release(text: str, workspace: Workspace) -> Candidate:
    try:
        specifier = Requirement(text).specifier
    except InvalidRequirement:
        raise BadInput(
            f"{without_credentials(text)} is not a requirement (such as transformers==4.41.0), "
            "a wheel, a folder or a git URL."
        ) from None
    exact = [c.version for c in specifier if c.operator in ("==", "===") and "*" not in c.version]
    releases = workspace.releases(name_of(text), *exact, fresh=not exact)
    if exact:
        return find(releases, exact[0], "the candidate")
    pool = eligible(releases, workspace.settings.pre or bool(specifier.prereleases))
    allowed = [r for r in pool if not r.yanked and specifier.contains(r.version, prereleases=True)]
    if not allowed:
        raise BadInput(f"No release matches {text}. The newest is {releases[-1].version}.")
    return allowed[-1]
