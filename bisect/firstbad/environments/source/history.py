"""Lines of commits through a repository's history, and the folder that holds its package."""

import os
import re
from datetime import datetime

from firstbad.environments.listing.versions import parse_version
from firstbad.environments.source.git import Repository
from firstbad.model.answers.bisection import Commit
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.repro import name_of

_FORMAT = "--format=%H%x00%P%x00%cI%x00%s"

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NAME = re.compile(r"""(?:^\s*|setup\(\s*)name\s*=\s*["']?([A-Za-z0-9][\w.-]*)""", re.MULTILINE)
_DEEPEST, _MOST_READ = 3, 100


def resolve_end(repository: Repository, ref: str, package: str, what: str) -> str:
    """Find the commit of a branch, tag or hash, or of a release by its tag."""
    if found := repository.find(ref):
        return found
    tags = repository.git("tag", "--list").split()
    wanted = parse_version(ref)
    # In a repository of several packages, one's own tag goes before a bare one.
    for tag in sorted(tags, key=lambda tag: not name_of(tag).startswith(package)):
        prefix, number = re.split(r"(?=(?<![\d.])\d+\.\d|$)", tag, maxsplit=1)
        ours = name_of(re.sub(r"[-_/@=]*[vV]?$", "", prefix)) in ("", package, "release", "rel")
        if wanted and ours and parse_version(number) == wanted:
            return repository.commit(f"tags/{tag}")
    raise BadInput(
        f"{what}: {repository.name} has no branch, tag or commit {ref}.{did_you_mean(ref, tags)}"
    )


def commits(repository: Repository, *revisions: str) -> list[Commit]:
    """List commits, the newest first."""
    found = []
    for line in repository.git("log", _FORMAT, "--topo-order", *revisions, "--").split("\n")[:-1]:
        name, parents, date, subject = line.split("\0", 3)
        found.append(Commit(name, tuple(parents.split()), datetime.fromisoformat(date), subject))
    return found


def line(repository: Repository, good: str | None, bad: str) -> list[Commit]:
    """List the commits from `good` to `bad`, each a parent of the next.

    Where `good` is on another branch, as a patch release is, the line starts where the two forked.
    """
    if good is None:
        return commits(repository, "--first-parent", bad)[::-1]
    after = commits(repository, "--ancestry-path", f"{good}..{bad}")
    known = {one.hash: one for one in after or commits(repository, f"{good}..{bad}")}
    path: list[Commit] = []
    name: str | None = bad
    while name in known:
        path.append(known[name])
        parents = path[-1].parents
        on_the_way = (one for one in parents if not after or one in known or one == good)
        name = next(on_the_way, None)
    return [*(commits(repository, "-1", name) if name else []), *reversed(path)]


def folder_of(repository: Repository, commit: str, package: str) -> str:
    """Return the topmost one whose build file has that name; the top itself if none has."""
    if repository.subdirectory:
        return repository.subdirectory
    files = repository.git("ls-tree", "-r", "-z", "--name-only", commit).split("\0")
    found = [f for f in files if os.path.basename(f) in _BUILD_FILES and f.count("/") <= _DEEPEST]
    if not any("/" in file for file in found):
        return ""
    for file in sorted(found, key=lambda file: file.count("/"))[:_MOST_READ]:
        text = repository.git("show", f"{commit}:{file}")
        own = re.split(r"(?m)^\[(?:project|tool\.poetry|metadata)\]", text)[-1]
        if (named := _NAME.search(own)) and name_of(named[1]) == package:
            return os.path.dirname(file)
    return ""
