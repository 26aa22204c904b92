"""Hold a culprit back in the failing environment, with as little else as it takes."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from firstbad.investigations.core.modules import package_for
from firstbad.investigations.core.placing import transplanted
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.mixing import Undone
from firstbad.model.answers.culprits import Culprit, Culprits
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.oracle import Checks
from firstbad.oracles.symptoms import fails_on_import
from firstbad.search.subset import smallest_failing

_BELIEVED = Checks(passes=2)


@dataclass(frozen=True)
class Held:
    probe: Probe
    """It passes, or has the error of a further cause."""
    names: tuple[str, ...]
    """What was held on purpose. All else that moved had to."""


def hold(session: Session, bad: Probe, found: Culprits, good: Probe) -> Held | None:
    """`bad` has the session's bug, and `good` does not."""
    assert bad.locked
    for culprit in found.culprits:
        for release in _last_good(session, culprit):
            session.notice(f"Does a pin of {culprit.package} cure it?")
            is_older = Version(release.version) < Version(
                bad.locked.versions.get(release.package, "0")
            )
            probe = transplanted(session, release, bad.locked, Role.ADVICE, is_older)
            probe = session.prober.believed(probe, _BELIEVED)
            if probe.outcome is Outcome.PASS or _has_another_cause(probe, culprit.package):
                return Held(probe, (culprit.package,))
    passing = (one for one, _ in found.boundaries if one and one.outcome is Outcome.PASS)
    return _least_that_passes(session, bad, next(passing, good), found.culprits)


def _last_good(session: Session, culprit: Culprit) -> list[Candidate]:
    """List the newest that an installer offers, and then the last good one, if that is yanked."""
    if not culprit.last_good or culprit.package == "python":
        return []
    releases, (last,) = session.releases_with(culprit.package, culprit.last_good)
    offered = [one for one in releases[: last + 1] if not one.yanked]
    return [*dict.fromkeys(offered[-1:] + releases[last : last + 1])]


def _has_another_cause(probe: Probe, held: str) -> bool:
    """Whether it gets to an error that is neither the held release's, nor of a misfit with it."""
    if probe.outcome is not Outcome.OTHER or not probe.witness or not probe.witness.path:
        return False
    installed = (f.file for f in probe.witness.path if f.file.startswith("site-packages/"))
    is_its_own = any(package_for(file.split("/")[1]) == held for file in installed)
    return not (is_its_own or fails_on_import(probe.witness))


def _least_that_passes(
    session: Session, bad: Probe, good: Probe, culprits: Sequence[Culprit]
) -> Held | None:
    """Undo as few of the changes between the two as will do."""
    session.notice("Which changes have to be undone?")
    undone = Undone(session, bad, good, Checks(), label="bad")
    guilty = [one for one in undone.changes if one.package in {c.package for c in culprits}]
    needed = guilty
    if not (guilty and undone.suffice(guilty)):
        rest = [one for one in undone.changes if one not in guilty]
        needed = guilty + smallest_failing(rest, lambda made: undone.mark([*guilty, *made]))
    probe = session.prober.believed(undone.probe(needed), _BELIEVED)
    names = tuple(one.package for one in needed)
    return Held(probe, names) if probe.outcome is Outcome.PASS else None
