"""A candidate, and picking candidates by version."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.errors import BadInput


@dataclass(frozen=True)
class Candidate:
    """One state of a package that can be probed: usually a release."""

    package: str
    version: str
    date: datetime | None = None
    """When its first file was uploaded."""
    yanked: bool = False
    requires_python: str = ""
    wheel_pythons: tuple[str, ...] = ()
    """Each wheel's Python and ABI, such as `cp311-cp311` or `py3-none`."""
    files: str = ""
    """A digest of its files: a version number alone is no identity."""
    wheel: str | None = None
    """The URL of a local wheel that stands in for the index."""

    def has_wheel_for(self, minor: int) -> bool:
        for tag in self.wheel_pythons:
            python, abi = tag.split("-")
            if python.startswith("py3") or python == f"cp3{minor}":
                return True
            if abi == "abi3" and python[3:].isdigit() and int(python[3:]) <= minor:
                return True
        return False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"date": self.date and self.date.isoformat()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Candidate:
        date = data["date"] and datetime.fromisoformat(data["date"])
        return replace(cls(**data), date=date, wheel_pythons=tuple(data["wheel_pythons"]))


def find(releases: Sequence[Candidate], version: str, what: str) -> Candidate:
    """The release that `4.41`, `v4.41` or `4.41.0` names. `what` is the option, for errors."""
    try:
        wanted = Version(version.removeprefix("=="))
    except ValueError:
        raise BadInput(
            f"{what}: {version!r} is not a version. "
            f"The newest {releases[-1].package} is {releases[-1].version}."
        ) from None
    for release in releases:
        if Version(release.version) == wanted:
            return release
    before = [r.version for r in releases if Version(r.version) < wanted][-1:]
    after = [r.version for r in releases if Version(r.version) > wanted][:1]
    raise BadInput(
        f"{what}: {releases[0].package} has no release {version}. "
        f"Nearest: {' and '.join(before + after)}."
    )


def eligible(releases: Sequence[Candidate], pre: bool, *named: Candidate | None) -> list[Candidate]:
    """Pre-releases count only when asked for or named, or where there is nothing else."""
    kept = [r for r in releases if pre or r in named or not Version(r.version).is_prerelease]
    return kept or list(releases)


def matching(releases: Sequence[Candidate], spec: str, pre: bool) -> list[Candidate]:
    """The releases that a specifier (`>=4.40,<4.42`), a list (`4.40.2,4.41`) or `all` selects."""
    words = [word.strip() for word in spec.split(",") if word.strip()]
    if words in (["all"], ["*"]):
        return eligible(releases, pre)
    if words and all(re.fullmatch(r"[vV]?\d[\w.!+-]*", word) for word in words):
        named = [find(releases, word, "--versions") for word in words]
        return [release for release in releases if release in named]
    try:
        specifier = SpecifierSet(",".join(re.sub(r"^(?=[vV]?\d)", "==", word) for word in words))
        pre = pre or bool(specifier.prereleases)
    except ValueError:
        raise BadInput(
            f"--versions: {spec!r} is not a range. Write it as '>=4.40,<4.42', '4.41.*' or 'all'."
        ) from None
    chosen = [r for r in eligible(releases, pre) if specifier.contains(r.version, prereleases=True)]
    if not chosen:
        raise BadInput(
            f"--versions: no release of {releases[0].package} matches {spec!r}. "
            f"They run from {releases[0].version} to {releases[-1].version}."
        )
    return chosen


def line_start(releases: Sequence[Candidate]) -> int:
    """Where the last release's own line, such as 5.1.x, begins."""
    return max(new_lines(releases), default=0)


def new_lines(releases: Sequence[Candidate]) -> frozenset[int]:
    """Where a release is of another line than the one before it."""
    lines = [(v.epoch, v.major, v.minor) for v in (Version(r.version) for r in releases)]
    return frozenset(at for at in range(1, len(lines)) if lines[at] != lines[at - 1])
