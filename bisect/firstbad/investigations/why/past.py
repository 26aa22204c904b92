"""Read from the index what came before a failing environment."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from firstbad.environments.listing.releases import Releases
from firstbad.environments.listing.versions import eligible
from firstbad.investigations.mixtures.sides import Side
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.repro import name_of


@dataclass(frozen=True)
class Past:
    releases: Releases
    pre: bool

    def older(self, package: str, lock: Lock) -> list[Candidate]:
        """List the releases before a lock's that its Python takes without a compiler.

        They end at a line that has none, or the search would skip what lies nearest.
        """
        now, python = lock.versions.get(package), lock.python
        releases = eligible(self._listed(package), self.pre)
        before = [
            one
            for one in reversed(releases)
            if not one.yanked
            and not (now and Version(one.version) >= Version(Version(now).public))
            and SpecifierSet(one.requires_python).contains(python.version.rstrip("+"), True)
        ]
        found: list[Candidate] = []
        for _, line in groupby(before, lambda one: Version(one.version).release[:2]):
            usable = [one for one in line if _installs_as_it_is(one, releases, python.minor)]
            if not usable:
                break
            found += usable
        return found[::-1]

    def without_the_young(self, side: Side) -> Side:
        """Leave out what had no release by a side's day. uv would fail over each in turn."""

        def is_young(name: str) -> bool:
            days = [one.date for one in self._listed(name)]
            return bool(days) and all(day and day > side.cutoff for day in days)

        young = {*filter(is_young, map(name_of, side.optional))}
        return replace(
            side,
            requirements=(*side.requirements, *(r for r in side.instead if name_of(r) in young)),
            optional=tuple(r for r in side.optional if name_of(r) not in young),
        )

    def _listed(self, package: str) -> Sequence[Candidate]:
        with contextlib.suppress(BadInput):
            return self.releases.of(package)
        return []


def ends_of_majors(releases: Sequence[Candidate]) -> list[int]:
    """Find the last release of each major version, the newest first."""
    last = {Version(one.version).major: at for at, one in enumerate(releases)}
    return sorted(last.values(), reverse=True)


def _installs_as_it_is(release: Candidate, releases: Sequence[Candidate], minor: int) -> bool:
    """Whether it has a wheel, or is a source release of a package that was never compiled."""
    if release.wheel_pythons:
        return release.has_wheel_for(minor)
    return not any(tag.startswith("cp") for one in releases for tag in one.wheel_pythons)
