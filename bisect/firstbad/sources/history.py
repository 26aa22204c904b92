"""Lines of commits through a repository's history."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime

from packaging.version import InvalidVersion, Version

from firstbad.errors import BadInput, did_you_mean
from firstbad.repro.model import name_of
from firstbad.sources.git import Repository

_FORMAT = "--format=%H%x00%P%x00%cI%x00%s"


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...]
    date: datetime
    subject: str

    @property
    def pull_request(self) -> int | None:
        """The last number in brackets is the one that a squash merge added."""
        found = re.findall(r"(?:^Merge pull request #|\(#)(\d+)\b", self.subject)
        return int(found[-1]) if found else None


def resolve_end(repository: Repository, ref: str, package: str, what: str) -> str:
    """A branch, tag or commit; or a release, by its tag."""
    if found := repository.find(ref):
        return found
    tags = repository.git("tag", "--list").split()
    wanted = _version(ref)
    for tag in tags:
        prefix, number = re.split(r"(?=(?<![\d.])\d+\.\d|$)", tag, maxsplit=1)
        ours = name_of(re.sub(r"[-_/@=]*[vV]?$", "", prefix)) in ("", package, "release", "rel")
        if wanted and ours and _version(number) == wanted:
            return repository.commit(f"tags/{tag}")
    raise BadInput(
        f"{what}: {repository.name} has no branch, tag or commit {ref}.{did_you_mean(ref, tags)}"
    )


def commits(repository: Repository, *revisions: str) -> list[Commit]:
    """Newest first."""
    found = []
    for line in repository.git("log", _FORMAT, "--topo-order", *revisions, "--").split("\n")[:-1]:
        name, parents, date, subject = line.split("\0", 3)
        found.append(Commit(name, tuple(parents.split()), datetime.fromisoformat(date), subject))
    return found


def line(repository: Repository, good: str | None, bad: str) -> list[Commit]:
    """Oldest first, each a parent of the next, from `good` to `bad`.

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
        on_the_way = (
            parent for parent in parents if not after or parent in known or parent == good
        )
        name = next(on_the_way, None)
    return [*(commits(repository, "-1", name) if name else []), *reversed(path)]


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
