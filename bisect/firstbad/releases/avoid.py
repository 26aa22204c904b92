"""A requirement that keeps clear of some releases."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from packaging.version import Version

from firstbad.releases.model import Candidate


def requirement_avoiding(releases: Sequence[Candidate], avoided: Collection[str]) -> str:
    """`releases` are all of a package's, oldest first; `avoided` are versions among them."""
    kept = list(releases)
    # Where the newest is affected, the next may well be too.
    while kept and kept[-1].version in avoided:
        kept.pop()
    clauses = []
    lines = [list(line) for _, line in groupby(kept, key=_line)]
    for line in lines:
        gone = [release.version for release in line if release.version in avoided]
        whole = len(gone) == len(line) > 1
        clauses += [f"!={_line(line[0])}.*"] if whole else [f"!={version}" for version in gone]
    if len(kept) < len(releases):
        clauses.append(f"<{releases[len(kept)].version}")
    return releases[0].package + ",".join(clauses)


def _line(release: Candidate) -> str:
    version = Version(release.version)
    return f"{f'{version.epoch}!' if version.epoch else ''}{version.major}.{version.minor}"
