"""What cures a failing environment: newer releases, or the pins that were seen to pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from firstbad.investigations.core.axis import TransplantedReleases
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.modules import package_for
from firstbad.investigations.core.needs import accepted, too_new
from firstbad.investigations.core.placing import only_built
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.mixing import free_to_move
from firstbad.investigations.releases.bisection import fix_alone
from firstbad.investigations.why import steps
from firstbad.model.answers.bisection import Fix, Status
from firstbad.model.answers.culprits import Culprit, Cure, Explanation
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock, PackageChange
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Trial
from firstbad.oracles.lacks import may_be_too_new
from firstbad.oracles.oracle import Checks
from firstbad.search.boundary import Span
from firstbad.search.flaky import Goal
from firstbad.trials.ahead import Guess

_MOST_OTHERS = 2
_SLOW = 5.0
"""Seconds. For a run that takes longer, the culprit's own upgrade is cure enough."""
_BELIEVED = Checks(passes=2)


def pins_between(failing: Lock, cured: Lock, names: Sequence[str]) -> dict[str, Any]:
    """Return an answer's `cures` and `pins`. `names` were held; the rest had to move for them."""
    changes = {change.package: change for change in failing.changes_to(cured)}
    held = [changes[name] for name in dict.fromkeys([*names, "python"]) if name in changes]
    along = tuple(change for change in changes.values() if change not in held)
    cures = [_cure_of(change) for change in held]
    pins = (pin.requirement for pin in cured.pins if pin.name in changes)
    return {
        "cures": (*cures[:-1], *(replace(c, along=along) for c in cures[-1:])),
        "pins": tuple(pins),
    }


def _cure_of(change: PackageChange) -> Cure:
    name, version = change.package, change.after
    if version is None:
        return Cure("remove", name, "", name)
    if name == "python":
        return Cure("python", name, version, f"python=={version.rpartition('.')[0]}.*")
    return Cure("pin", name, version, f"{name}=={version}")


def with_upgrades(
    session: Session, result: Explanation
) -> tuple[Session, Explanation, dict[str, Fix]]:
    """Add the upgrades that cure it. Also return how the search for each package ended."""
    # An upgrade that cures one of several causes is no advice: only the pins passed together.
    has_several_causes = sum(one.status.located for one in result.causes) > 1
    is_understood = result.status.located or result.status is Status.NO_GOOD
    if has_several_causes or not (is_understood and result.bad and result.bad.locked):
        return session, result, {}
    session.begin(steps.UPGRADE)
    if result.causes and not result.culprits:
        session = session.following(result.causes[0].tests[0], ())
    bad = accepted(session, session.rerun(result.bad, Role.SEARCH))
    upgrades = _Upgrades(session, bad)
    found = upgrades.find(result.culprits)
    if found and not result.culprits and may_be_too_new(bad.witness):
        had = f"{found[0].package} {result.bad.locked.versions[found[0].package]}"
        message = too_new(bad, had, found[0].version)
        result = replace(result, status=Status.UNTESTABLE, message=message)
    return session, replace(result, cures=(*found, *result.cures)), upgrades.fixes


def expect_upgrade(session: Session, result: Explanation) -> None:
    """Beside the search for a patch, have the culprit's next release run and its newest built."""
    if result.bad and result.bad.locked and not result.causes[1:]:
        _Upgrades(session, result.bad).expect(result.culprits[0].package)


class _Upgrades:
    def __init__(self, session: Session, bad: Probe) -> None:
        """`bad` is a failure that the session knows for the bug."""
        assert bad.locked
        # A newer release may require what did not exist on the user's day.
        self._session = replace(free_to_move(session), as_of=None)
        self._bad, self._lock = bad, bad.locked
        self.fixes: dict[str, Fix] = {}
        """How the search through each package's newer releases ended."""

    def find(self, culprits: tuple[Culprit, ...]) -> tuple[Cure, ...]:
        names = [one.package for one in culprits]
        others = [name for name in self._involved() if name not in names][:_MOST_OTHERS]
        found = [*filter(None, map(self._upgrade, names))]
        if not (found and self._bad.seconds > _SLOW):
            found += filter(None, map(self._upgrade, others))
        return tuple(found)

    def expect(self, package: str) -> None:
        later = self._from(package, self._lock.versions.get(package))
        axis = TransplantedReleases(self._session, later, self._lock)

        def trial(release: Candidate) -> Trial | None:
            first = axis.first_trial(self._session, release)
            return first if release == later[1] else only_built(first)

        sure = dict.fromkeys(later[1:2] + later[2:][-1:])
        self._session.runner.expect(Guess(one, partial(trial, one), lasts=True) for one in sure)

    def _involved(self) -> Iterator[str]:
        """Name the user's package, and those on the traceback, the innermost first."""
        frames = self._bad.witness.path[::-1] if self._bad.witness else ()
        tops = (f.file.split("/")[1] for f in frames if f.file.startswith("site-packages/"))
        # Each torch that is tried is a download of several GB.
        unasked = (
            name for name in map(package_for, tops) if name not in ("torch", "-pytest", "pluggy")
        )
        named = dict.fromkeys([self._session.repro.package, *unasked])
        return (name for name in named if name and name in self._lock.versions)

    def _upgrade(self, package: str) -> Cure | None:
        later = self._from(package, self._lock.versions.get(package))
        if len(later) < 2:
            return None
        self._session.notice(f"Does a newer {package} cure it?")
        axis = TransplantedReleases(self._session, later, self._lock)
        if not (fix := fix_alone(BoundarySearch(axis, Span(1), Goal())).fix):
            return None
        self.fixes[package] = fix
        passing = (probe for probe in map(axis.probe, axis.probed) if probe.outcome is Outcome.PASS)
        is_lasting = axis.probe(axis.probed[-1]).outcome is Outcome.PASS and not fix.returned
        return self._cure(next(passing, None), ">=" if is_lasting else "==")

    def _cure(self, probe: Probe | None, operator: str) -> Cure | None:
        if not (probe and probe.locked):
            return None
        if self._session.prober.believed(probe, _BELIEVED).outcome is not Outcome.PASS:
            return None
        along = (one for one in self._lock.changes_to(probe.locked) if one.package != probe.package)
        requirement = f"{probe.package}{operator}{probe.version}"
        return Cure("upgrade", probe.package, probe.version, requirement, tuple(along))

    def _from(self, package: str, version: str | None) -> list[Candidate]:
        """List a release and those after it. Empty unless it comes from an index."""
        is_own = any(pin.url for pin in self._lock.pins if pin.name == package)
        if not version or package == "python" or is_own:
            return []
        releases, (first,) = self._session.releases_with(package, version)
        return [one for at, one in enumerate(releases[first:]) if not (at and one.yanked)]
