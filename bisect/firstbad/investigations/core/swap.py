"""The swap test: is it the package that changes the outcome, or what moved along with it?

The other packages of an environment are the probed one's companions.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

from firstbad.investigations.core.compare import compare
from firstbad.investigations.core.placing import first_trial, forced, only_built, transplanted
from firstbad.investigations.core.session import Session
from firstbad.model.answers.bisection import Swap
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Trial
from firstbad.oracles.oracle import Checks
from firstbad.trials.ahead import Guess

_DECIDING_PASSES = 5
"""A companion's flaky bug may pass a few times in a row, which would leave the package to blame."""


def swap_test(session: Session, before: Probe, after: Probe, checks: Checks) -> Swap:
    """Move the package alone, and then its companions alone. It serves a bug and a fix alike."""
    companions = _companions(before, after)
    if not companions:
        return Swap((), True)
    swaps = _Swaps(session, checks, after.outcome)
    alone, dragged = swaps.package_alone(before, after)
    if alone.outcome is after.outcome:
        required = _companions(before, alone)
        if not (required and swaps.companions_alone(before, alone).outcome is after.outcome):
            return Swap(companions, True, required=required)
        session.warn(
            f"The change in {after.package} {after.version} comes from what it now requires "
            f"({', '.join(map(str, required))}): with those, {before.version} "
            f"is `{after.outcome}` too."
        )
        return Swap(companions, True, required=required, requirements_suffice=True)
    back = swaps.companions_alone(before, after, set(_displaced(before, alone)) - set(dragged))
    if (back.outcome, after.outcome) == (Outcome.PASS, Outcome.FAIL):
        back = session.prober.believed(back, Checks(max(checks.passes, _DECIDING_PASSES)))
    if back.outcome is after.outcome:
        return Swap(companions, False, companions_suffice=True)
    confirmed = False if alone.outcome.testable else None
    if back.outcome.testable:
        return Swap(companions, confirmed)
    if alone.outcome.testable or dragged:
        return Swap(companions, confirmed, unproven=True)
    session.warn(
        f"{after.package} {before.version} and {after.version} each run only among the other "
        "packages of their own date, so no run could show that those have no part in the change."
    )
    return Swap(companions, None)


@dataclass(frozen=True)
class _Swaps:
    """The resolver moves what else it must, so each swap puts that back where it matters."""

    session: Session
    checks: Checks
    changed: Outcome
    """The outcome after the boundary."""

    def package_alone(self, before: Probe, after: Probe) -> tuple[Probe, list[str]]:
        """Move it with what it requires. Also name the packages that moved for others' sake."""
        assert before.locked
        probe = self._transplanted(after, before)
        moved = _displaced(before, probe)
        needed = self.session.planner.needs(after.candidate, before.locked) if moved else {}
        kept = before.locked.versions
        dragged = [name for name in moved if needed and needed.get(name, kept[name]) == kept[name]]
        if dragged and probe.outcome is self.changed:
            probe = self._forced(probe, before, dragged)
        return probe, dragged

    def companions_alone(self, before: Probe, after: Probe, its_own: Collection[str] = ()) -> Probe:
        """Put the earlier release among the later companions, even those that refuse it.

        `its_own` are those that the later release requires, which may go back with the package.
        """
        probe = self._transplanted(before, after)
        reverted = _displaced(after, probe)
        if not reverted or probe.outcome is self.changed:
            return probe
        with_all = self._forced(probe, after, reverted)
        if with_all.outcome.testable:
            return with_all
        others = [name for name in reverted if name not in its_own]
        return self._forced(probe, after, others) if others else probe

    def _transplanted(self, release: Probe, into: Probe) -> Probe:
        assert into.locked
        probe = transplanted(self.session, release.candidate, into.locked, Role.SWAP)
        return compare(self.session, into, probe, self.checks).after

    def _forced(self, probe: Probe, like: Probe, names: list[str]) -> Probe:
        assert probe.locked and like.locked
        if probe.locked.python != like.locked.python:
            return probe  # the other lock's files are for its own Python
        mixed = forced(self.session, replace(probe, role=Role.SWAP), like.locked, names)
        return compare(self.session, like, mixed, self.checks).after


def expect_swap(session: Session, before: Probe, after: Probe) -> None:
    """Have the swap test's first environment built while other probes run."""

    def trial() -> Trial | None:
        return only_built(first_trial(session, after.candidate, before.locked))

    if _companions(before, after):
        session.runner.expect([Guess((after.subject, before.subject), trial, lasts=True)])


def fails_alone(session: Session, good: Probe, bad: Probe) -> bool:
    """Make the swap test's first run, if it has one, and say whether that fails."""
    assert good.locked
    if not _companions(good, bad):
        return False
    alone = transplanted(session, bad.candidate, good.locked, Role.SWAP)
    # Where the release requires all that moved, that is its own first run over again.
    return alone.outcome is bad.outcome and alone.lock != bad.lock


def _companions(before: Probe, after: Probe) -> tuple[PackageChange, ...]:
    assert before.locked and after.locked
    moved = before.locked.changes_to(after.locked)
    return tuple(change for change in moved if change.package != after.package)


def _displaced(host: Probe, guest: Probe) -> list[str]:
    """Name the packages of the host's environment that changed to take in the guest."""
    moved = _companions(host, guest) if guest.locked else ()
    return [change.package for change in moved if change.before and change.package != "python"]
