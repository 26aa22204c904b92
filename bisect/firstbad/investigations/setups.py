"""Choose between virtual GPUs and plain CPU ranks, where the user has not said which."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from firstbad.investigations.ledger import TooFewGpus
from firstbad.investigations.planner import Planner
from firstbad.model.text import counted

Result = TypeVar("Result")


def in_a_fitting_setup(
    planner: Planner, work: Callable[[Planner], Result], answered: Callable[[Result], bool]
) -> tuple[Planner, Result]:
    """Do some work in the usual set-up, and if that gives no answer, once in the other.

    Each set-up has a ledger of its own, so no search mixes two.
    """
    usual, warnings = planner.repro.virtual_gpus, planner.ledger.warnings
    before = [*warnings.given]
    planner, result = _with_enough_gpus(planner, work)
    probes = planner.ledger.probes(planner.repro)
    has_choice = any(probe.evidence and probe.evidence.setup_is_ours for probe in probes)
    if planner.repro.virtual_gpus != usual:
        warnings.add(f"{planner.repro.name} needs more GPUs, so it ran {_words(planner)}.")
    if answered(result) or not has_choice or (not usual and planner.repro.virtual_gpus):
        return planner, result
    other = _set_up(planner, 0 if usual else planner.repro.likely_gpus or 1)
    of_first = [*warnings.given]
    warnings.given[:] = before
    outcome = "gave none either"
    try:
        second = _tried(other, work)
    except TooFewGpus:
        outcome = (
            f"fails for want of one. If that is the bug, pass --gpus {other.repro.virtual_gpus}"
        )
    else:
        if answered(second):
            warnings.add(
                f"{other.repro.name} gave no answer {_words(planner)}. This one is from runs "
                f"{_words(other)}."
            )
            return other, second
    warnings.given[:] = of_first
    warnings.add(
        f"{other.repro.name} gave no answer {_words(planner)}, and {_words(other)} it {outcome}."
    )
    return planner, result


def _with_enough_gpus(
    planner: Planner, work: Callable[[Planner], Result]
) -> tuple[Planner, Result]:
    while True:
        with contextlib.suppress(TooFewGpus):
            return planner, _tried(planner, work)
        planner = _set_up(planner, 2 * planner.repro.virtual_gpus or planner.repro.likely_gpus or 1)


def _tried(planner: Planner, work: Callable[[Planner], Result]) -> Result:
    planner.ledger.unsettled.add(planner.repro.name)
    try:
        return work(planner)
    finally:
        planner.ledger.unsettled.discard(planner.repro.name)


def _set_up(planner: Planner, gpus: int) -> Planner:
    return replace(planner, repro=replace(planner.repro, setup=gpus), ledger=planner.ledger.fresh())


def _words(planner: Planner) -> str:
    gpus = planner.repro.virtual_gpus
    return f"on {counted(gpus, 'virtual GPU')}" if gpus else "without a GPU"
