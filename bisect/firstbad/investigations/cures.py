"""Change one package of a failing environment until it passes: by an upgrade, or by a pin."""

from collections.abc import Iterator
from dataclasses import replace

from firstbad.environments.releases import Releases
from firstbad.environments.versions import eligible, find
from firstbad.investigations.axis import TransplantedReleases
from firstbad.investigations.bisection import fix_alone
from firstbad.investigations.boundary import BoundarySearch
from firstbad.investigations.mixtures import loosened
from firstbad.investigations.planner import Planner
from firstbad.model.bisection import Fix
from firstbad.model.candidate import Candidate
from firstbad.model.culprits import Culprit
from firstbad.model.errors import BadInput
from firstbad.model.explanation import Cure
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import name_of
from firstbad.oracles.oracle import Checks
from firstbad.search.boundary import Span
from firstbad.search.flaky import Goal

_MOST_OTHERS = 2
_BELIEVED = Checks(passes=2)


class Cures:
    def __init__(self, planner: Planner, releases: Releases, pre: bool, bad: Probe) -> None:
        """`bad` is a failure that the planner's ledger knows for the bug."""
        assert bad.locked
        repro = replace(planner.repro, dependencies=(*map(_loose, planner.repro.dependencies),))
        # A newer release may require what did not exist on the user's day.
        self._planner = replace(planner, repro=repro, as_of=None)
        self._releases, self._pre, self._bad, self._lock = releases, pre, bad, bad.locked
        self.fixes: dict[str, Fix] = {}
        """How the search through each package's newer releases ended."""

    def find(self, culprits: tuple[Culprit, ...]) -> tuple[Cure, ...]:
        names = [one.package for one in culprits]
        others = [name for name in self._involved() if name not in names][:_MOST_OTHERS]
        found = [*map(self._upgrade, [*names, *others]), *map(self._pin, culprits)]
        return tuple(filter(None, found))

    def _involved(self) -> Iterator[str]:
        """Name the user's package, and those on the traceback, the innermost first."""
        frames = self._bad.witness.path[::-1] if self._bad.witness else ()
        tops = (f.file.split("/")[1] for f in frames if f.file.startswith("site-packages/"))
        # Each torch that is tried is a download of several GB.
        unasked = (name for name in map(name_of, tops) if name not in ("torch", "pytest", "pluggy"))
        named = dict.fromkeys([self._planner.repro.package, *unasked])
        return (name for name in named if name and name in self._lock.versions)

    def _upgrade(self, package: str) -> Cure | None:
        later = self._from(package, self._lock.versions.get(package))
        if len(later) < 2:
            return None
        self._planner.ledger.listener.notice(f"Does a newer {package} cure it?")
        axis = TransplantedReleases(self._planner, later, self._lock)
        if not (fix := fix_alone(BoundarySearch(axis, Span(1), Goal())).fix):
            return None
        self.fixes[package] = fix
        passing = (probe for probe in map(axis.probe, axis.probed) if probe.outcome is Outcome.PASS)
        is_lasting = axis.probe(axis.probed[-1]).outcome is Outcome.PASS and not fix.returned
        return self._cure("upgrade", next(passing, None), ">=" if is_lasting else "==")

    def _pin(self, culprit: Culprit) -> Cure | None:
        if not (releases := self._from(culprit.package, culprit.last_good)):
            return None
        self._planner.ledger.listener.notice(f"Does a pin of {culprit.package} cure it?")
        last, known = (
            releases[0],
            eligible(self._releases.of(culprit.package), self._pre, releases[0]),
        )
        offered = [one for one in known[: known.index(last) + 1] if not one.yanked]
        for release in dict.fromkeys([*offered[-1:], last]):
            probe = self._planner.transplanted(release, self._lock, Role.ADVICE)
            if cure := self._cure("pin", probe, "=="):
                return cure
        return None

    def _cure(self, kind: str, probe: Probe | None, operator: str) -> Cure | None:
        if not (probe and probe.locked):
            return None
        self._planner.ledger.confirm((probe, _BELIEVED))
        if self._planner.ledger.current(probe).outcome is not Outcome.PASS:
            return None
        along = (one for one in self._lock.changes_to(probe.locked) if one.package != probe.package)
        requirement = f"{probe.package}{operator}{probe.version}"
        return Cure(kind, probe.package, probe.version, requirement, tuple(along))

    def _from(self, package: str, version: str | None) -> list[Candidate]:
        """List a release and those after it. Empty if the index lacks it."""
        if not version or package == "python":
            return []
        try:
            releases = self._releases.of(package, version)
            first = find(releases, version, "")
        except BadInput:
            return []
        releases = eligible(releases, self._pre, first)
        return [first, *(one for one in releases[releases.index(first) + 1 :] if not one.yanked)]


def _loose(requirement: str) -> str:
    return requirement if "@" in requirement else loosened(requirement)
