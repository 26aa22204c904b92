"""The swap test: is it the package that changes the outcome, or what moved along with it?

The other packages of an environment are the probed one's companions.
"""

import functools

from firstbad.investigations.compare import compare
from firstbad.investigations.planner import Planner
from firstbad.model.bisection import Swap
from firstbad.model.lock import PackageChange
from firstbad.model.probe import Probe, Role
from firstbad.oracles.oracle import Checks


def swap_test(planner: Planner, before: Probe, after: Probe, checks: Checks) -> Swap:
    """Move the package alone, and then its companions alone. It serves a bug and a fix alike."""

    def swapped(release: Probe, into: Probe) -> Probe:
        assert into.locked
        probe = planner.transplanted(release.candidate, into.locked, Role.SWAP)
        return compare(planner.ledger, into, probe, checks).after

    companions = _companions(before, after)
    if not companions:
        return Swap((), True)
    alone = swapped(after, into=before)
    if alone.outcome is after.outcome:
        required = _companions(before, alone)
        if required and swapped(before, into=alone).outcome is after.outcome:
            planner.ledger.warn(
                f"The change in {after.package} {after.version} comes from what it now requires "
                f"({', '.join(map(str, required))}): with those, {before.version} "
                f"is `{after.outcome}` too."
            )
        return Swap(companions, True, required=required)
    # Only the companions' own doing withholds the blame, so it is looked for either way.
    if swapped(before, into=after).outcome is after.outcome:
        return Swap(companions, False, companions_suffice=True)
    return Swap(companions, False if alone.outcome.testable else None)


def prefetch_swap(planner: Planner, before: Probe, after: Probe) -> None:
    """Have the swap test's first environment built while other probes run."""
    if _companions(before, after):
        task = functools.partial(planner.prefetch, after.candidate, before.locked)
        planner.ledger.scheduler.prefetch([task])


def fails_alone(planner: Planner, good: Probe, bad: Probe) -> bool:
    """Make the swap test's first run, if it has one, and say whether that fails."""
    assert good.locked
    if not _companions(good, bad):
        return False
    alone = planner.transplanted(bad.candidate, good.locked, Role.SWAP)
    # Where the release requires all that moved, that is its own first run over again.
    return alone.outcome is bad.outcome and alone.lock != bad.lock


def _companions(before: Probe, after: Probe) -> tuple[PackageChange, ...]:
    assert before.locked and after.locked
    moved = before.locked.changes_to(after.locked)
    return tuple(change for change in moved if change.package != after.package)
