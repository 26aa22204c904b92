"""The candidate that a requirement, a wheel, a folder or a git URL names, and its baseline."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.commands.parts.wiring import Parts
from firstbad.environments.listing.releases import Releases
from firstbad.environments.listing.versions import eligible, find
from firstbad.environments.source.git import Repository
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.repro import name_of

_GIT_URL = re.compile(
    r"(?P<url>(?:git\+\w+://[^/]*|(?:https?|ssh|git)://[^/]*|\w+@[\w.-]+:)[^@#]*)"
    r"(?:@(?P<ref>[^#]+))?(?:#(?:.*\bsubdirectory=(?P<subdirectory>[^&]*))?.*)?"
)


def candidate_named(text: str, parts: Parts) -> Candidate:
    """Find or build it. Raises Unbuildable."""
    text = re.sub(r"^[\w.-]+(\[.*?\])?\s*@\s*(?=[\w+]+://)", "", text.strip())
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://"))
    path = Path(os.path.abspath(os.path.expanduser(text)))
    # A bare name is the package on the index, unless a project of that name is right here.
    is_project = (path / "pyproject.toml").is_file() or (path / "setup.py").is_file()
    if path.is_dir() and (is_project or "/" in text or text.startswith(".")):
        return parts.wheels.from_folder(path, parts.written)
    if text.endswith(".whl"):
        if not path.is_file():
            raise BadInput(f"There is no file {without_credentials(text)}.")
        return parts.wheels.from_file(path)
    if url := _GIT_URL.fullmatch(text):
        repository = Repository(url["url"], parts.settings.cache, parts.children)
        commit = repository.commit(url["ref"] or "HEAD")
        return parts.wheels.from_commit(repository, commit, url["subdirectory"] or "", lambda: None)
    return _release(text, parts)


def _release(text: str, parts: Parts) -> Candidate:
    try:
        specifier = Requirement(text).specifier
    except InvalidRequirement:
        raise BadInput(
            f"{without_credentials(text)} is not a requirement (such as transformers==4.41.0), "
            "a wheel, a folder or a git URL."
        ) from None
    exact = [c.version for c in specifier if c.operator in ("==", "===") and "*" not in c.version]
    releases = parts.releases.of(name_of(text), *exact, fresh=not exact)
    if exact:
        return find(releases, exact[0], "the candidate")
    pool = eligible(releases, parts.settings.pre or bool(specifier.prereleases))
    allowed = [r for r in pool if not r.yanked and specifier.contains(r.version, prereleases=True)]
    if not allowed:
        raise BadInput(f"No release matches {text}. The newest is {releases[-1].version}.")
    return allowed[-1]


def baselines_of(
    candidates: Sequence[Candidate],
    given: str | None,
    known: Releases,
    limits: Sequence[SpecifierSet],
) -> list[Candidate]:
    """Go back a release, also for what comes along, or its regression would look old.

    A project is moving from the newest release within its `limits`, so that is its baseline.
    """
    main = candidates[0]
    if given:
        version = given.rpartition("==")[2]
        first = find(known.of(main.package, version), version, "--baseline")
    elif previous := _previous(main, known, limits) or _previous(main, known):
        first = previous
    else:
        raise BadInput(f"{main.package} has no release before {main.version}. Pass --baseline.")
    return [first, *(_previous(one, known) or one for one in candidates[1:])]


def _previous(
    candidate: Candidate, known: Releases, limits: Sequence[SpecifierSet] = ()
) -> Candidate | None:
    try:
        releases = eligible(known.of(candidate.package), pre=False)
    except BadInput:
        return None  # never released
    version = Version(candidate.version)
    # A local build may not have had its version raised yet.
    same = Version(version.public) if candidate.wheel else None
    earlier = [r for r in releases if Version(r.version) < version or Version(r.version) == same]
    earlier = [r for r in earlier if all(limit.contains(r.version) for limit in limits)]
    return next(reversed([release for release in earlier if not release.yanked] or earlier), None)
