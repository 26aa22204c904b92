"""The swap test: is it the package that changes the outcome, or what moved along with it?"""

from __future__ import annotations

import functools
from collections.abc import Callable

from firstbad.bisection.result import Swap
from firstbad.environments.lock import Change
from firstbad.probe.model import Probe, Role
from firstbad.probe.prober import Prober

Settle = Callable[[Probe], Probe]
"""Repeats a pass for as long as a flaky bug could still show."""


def swap_test(prober: Prober, before: Probe, after: Probe, settle: Settle) -> Swap:
    """For a pass before a failure, and just as well for a failure before its fix."""
    assert before.locked and after.locked
    companions = _companions(before, after)
    if not companions:
        return Swap((), True)
    alone = settle(prober.transplant(after.candidate, before.locked, Role.SWAP))
    if alone.outcome is after.outcome:
        required = _companions(before, alone)
        if required and alone.locked:
            old = settle(prober.transplant(before.candidate, alone.locked, Role.SWAP))
            if old.outcome is after.outcome:
                prober.workspace.warn(
                    f"The change in {after.package} {after.version} comes from what it now "
                    f"requires ({', '.join(map(str, required))}): with those, {before.version} "
                    f"is `{old.outcome}` too."
                )
        return Swap(companions, True, required=required)
    # Only the companions' own doing withholds the blame, so it is looked for either way.
    without = settle(prober.transplant(before.candidate, after.locked, Role.SWAP))
    if without.outcome is after.outcome:
        return Swap(companions, False, companions_suffice=True)
    return Swap(companions, False if alone.outcome.testable else None)


def prepare_swap(prober: Prober, before: Probe, after: Probe) -> None:
    """Have its first environment built while other probes run."""
    if _companions(before, after):
        chore = functools.partial(prober.prepare, after.candidate, before.locked)
        prober.workspace.background.plan([chore])


def fails_alone(prober: Prober, good: Probe, bad: Probe) -> bool:
    """Whether the swap test has a first run, and that fails. It is not made twice."""
    assert good.locked
    if not _companions(good, bad):
        return False
    alone = prober.transplant(bad.candidate, good.locked, Role.SWAP)
    # Where the release requires all that moved, that is its own first run over again.
    return alone.outcome is bad.outcome and alone.lock != bad.lock


def _companions(before: Probe, after: Probe) -> tuple[Change, ...]:
    assert before.locked and after.locked
    moved = before.locked.changes_to(after.locked)
    return tuple(change for change in moved if change.package != after.package)
