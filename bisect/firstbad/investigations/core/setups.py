"""Choose among real GPUs, virtual ones and plain CPU ranks, where the user has not said which."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from firstbad.investigations.core.ledger import Ledger
from firstbad.investigations.core.planner import Planner
from firstbad.model.basics.text import counted
from firstbad.model.errors import StartAgain
from firstbad.model.probe import Outcome, Probe
from firstbad.model.trial import Trial
from firstbad.oracles.symptoms import wants_more_gpus

Result = TypeVar("Result")

_MOST_GPUS = 8


class _TooFewGpus(StartAgain):
    """A repro's first runs failed for want of a GPU, and firstbad is free to give it more."""


class _Refused(StartAgain):
    """An end of the search cannot run on the real GPUs that it was given."""


def in_a_fitting_setup(
    planner: Planner, work: Callable[[Planner], Result], answered: Callable[[Result], bool]
) -> tuple[Planner, Result]:
    """Do some work in the usual set-up, and if that gives no answer, once in the other.

    Each set-up has a ledger of its own, so no search mixes two.
    """
    planner, result, grew = _on_gpus_that_do(planner, work)
    trial, warn = planner.ledger.latest, planner.ledger.warnings.add
    if answered(result) or not trial or (gpus := _other_count(trial, planner.ledger, grew)) is None:
        return planner, result
    other, name = _set_up(planner, gpus), planner.repro.name
    outcome = "gave none either"
    try:
        second = _tried(other, work)
    except _TooFewGpus:
        outcome = f"fails for want of one. If that is the bug, pass --gpus {gpus}"
    else:
        if answered(second):
            planner.ledger.take_back_warnings()
            warn(f"{name} gave no answer {_words(planner)}. This one is from runs {_words(other)}.")
            return other, second
    other.ledger.take_back_warnings()
    warn(f"{name} gave no answer {_words(planner)}, and {_words(other)} it {outcome}.")
    return planner, result


def _on_gpus_that_do(
    planner: Planner, work: Callable[[Planner], Result]
) -> tuple[Planner, Result, bool]:
    """Start again until the GPUs are enough and can be driven. Also says if it took more."""
    planner, grew = replace(planner, ledger=planner.ledger.fresh()), False
    refusals = []
    while True:
        try:
            result = _tried(planner, work)
            break
        except _TooFewGpus as stop:
            (trial,) = stop.args
            planner, grew = (
                _set_up(planner, 2 * trial.gpus_seen or trial.repro.likely_gpus or 1),
                True,
            )
        except _Refused as stop:
            trial, reason = stop.args
            planner.ledger.abandon()
            refusals.append(reason)
            repro = replace(planner.repro, passed_over=(*planner.repro.passed_over, trial.gpu))
            planner = replace(planner, repro=repro, ledger=planner.ledger.fresh())
    name, warn = planner.repro.name, planner.ledger.warnings.add
    if refusals:
        warn(f"{name}: {'; '.join(refusals)}. So all its runs were {_words(planner)}.")
    if grew:
        warn(f"{name} needs more GPUs, so it ran {_words(planner)}.")
    return planner, result, grew


def _other_count(trial: Trial, ledger: Ledger, grew: bool) -> int | None:
    """Count the GPUs of the other set-up, if there is one that is worth a try."""
    likely = trial.repro.likely_gpus
    if not _is_ours(trial, ledger):
        return None
    if trial.gpu:  # it ran as it does for its user, unless it was written for more
        return likely if likely > trial.gpus_seen else None
    if not trial.virtual_gpus:
        return likely or 1
    return None if grew and not likely else 0


def _is_ours(trial: Trial, ledger: Ledger) -> bool:
    """Whether firstbad chose how many GPUs it has."""
    if not trial.gpu:
        return trial.setup_is_ours
    is_said = trial.repro.gpus is not None or trial.repro.gpu_ids
    return ledger.runner.settings.device == "auto" and not is_said


def _tried(planner: Planner, work: Callable[[Planner], Result]) -> Result:
    planner.ledger.vet = lambda trial, probe: _vet(planner.ledger, trial, probe)
    try:
        return work(planner)
    finally:
        planner.ledger.vet = lambda trial, probe: None


def _vet(ledger: Ledger, trial: Trial, probe: Probe) -> None:
    """Give up a set-up in which the first runs show that it cannot lead to an answer."""
    others = {one.outcome for one in ledger.probes(trial.repro) if one.subject != probe.subject}
    refused = probe.evidence and probe.evidence.refused
    has_both_ends = {Outcome.PASS, Outcome.FAIL} <= others
    if refused and ledger.runner.settings.device == "auto" and not has_both_ends:
        raise _Refused(trial, refused)
    has, is_expected = trial.gpus_seen, probe.outcome is Outcome.FAIL and trial.repro.expect
    may_grow = _is_ours(trial, ledger) and (
        not has or (trial.repro.ranks == 1 and has < _MOST_GPUS)
    )
    is_first = not any(outcome.testable for outcome in others)
    if may_grow and is_first and not is_expected and wants_more_gpus(probe, has):
        raise _TooFewGpus(trial)


def _set_up(planner: Planner, gpus: int) -> Planner:
    return replace(planner, repro=replace(planner.repro, setup=gpus), ledger=planner.ledger.fresh())


def _words(planner: Planner) -> str:
    trial = planner.ledger.latest
    if trial and trial.gpu:
        return f"on {trial.gpus_seen} of the {trial.gpu}"
    gpus = planner.repro.virtual_gpus
    return f"on {counted(gpus, 'virtual GPU')}" if gpus else "without a GPU"
