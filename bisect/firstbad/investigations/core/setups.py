"""Choose among real GPUs, virtual ones and plain CPU ranks, where the user has not said which."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from firstbad.investigations.core.session import Session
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
    session: Session,
    work: Callable[[Session], Result],
    answered: Callable[[Result], bool],
    is_final: Callable[[Result], bool] = lambda result: False,
) -> tuple[Session, Result]:
    """Do some work in the usual set-up, and if that gives no answer, once in the other.

    Each set-up has a fresh session, so no search mixes two. A first result that `is_final` stands.
    """
    session, result, grew = _on_gpus_that_do(session, work)
    trial, warn = session.judge.ledger.latest, session.tools.record.warnings.add
    is_settled = answered(result) or is_final(result) or _a_gap_parts_them(session)
    if is_settled or not trial or (gpus := _other_count(trial, session, grew)) is None:
        return session, result
    other, name = _set_up(session, gpus), session.repro.name
    outcome = "gave none either"
    try:
        second = _tried(other, work)
    except _TooFewGpus:
        outcome = f"fails for want of one. If that is the bug, pass --gpus {gpus}"
    else:
        if answered(second):
            session.take_back_warnings()
            warn(f"{name} gave no answer {_words(session)}. This one is from runs {_words(other)}.")
            return other, second
    other.take_back_warnings()
    warn(f"{name} gave no answer {_words(session)}, and {_words(other)} it {outcome}.")
    return session, result


def _a_gap_parts_them(session: Session) -> bool:
    """Whether only some candidates met one. Those might fail without GPUs, and be blamed for it."""
    probes = [*session.judge.probes()]
    return any(one.met_a_gap for one in probes) and any(one.outcome.testable for one in probes)


def _on_gpus_that_do(
    session: Session, work: Callable[[Session], Result]
) -> tuple[Session, Result, bool]:
    """Start again until the GPUs are enough and can be driven. Also says if it took more."""
    session, grew = session.fresh(), False
    refusals = []
    while True:
        try:
            result = _tried(session, work)
            break
        except _TooFewGpus as stop:
            (trial,) = stop.args
            more = 2 * trial.gpus_seen or trial.repro.likely_gpus or 1
            session, grew = _set_up(session, more), True
        except _Refused as stop:
            trial, reason = stop.args
            session.abandon()
            refusals.append(reason)
            session = replace(session.fresh(), passed_over=(*session.passed_over, trial.gpu))
    name, warn = session.repro.name, session.tools.record.warnings.add
    if refusals:
        warn(f"{name}: {'; '.join(refusals)}. So all its runs were {_words(session)}.")
    if grew:
        warn(f"{name} needs more GPUs, so it ran {_words(session)}.")
    return session, result, grew


def _other_count(trial: Trial, session: Session, grew: bool) -> int | None:
    """Count the GPUs of the other set-up, if there is one that is worth a try."""
    likely = trial.repro.likely_gpus
    if not _is_ours(trial, session):
        return None
    if trial.gpu:  # it ran as it does for its user, unless it was written for more
        return likely if likely > trial.gpus_seen else None
    if not trial.virtual_gpus:
        return likely or 1
    return None if grew and not likely else 0


def _is_ours(trial: Trial, session: Session) -> bool:
    """Whether firstbad chose how many GPUs it has."""
    if not trial.gpu:
        return trial.setup_is_ours
    is_said = trial.repro.gpus is not None or trial.repro.gpu_ids
    return session.runner.settings.device == "auto" and not is_said


def _tried(session: Session, work: Callable[[Session], Result]) -> Result:
    return work(session.vetted_by(partial(_vet, session)))


def _vet(session: Session, trial: Trial, probe: Probe) -> None:
    """Give up a set-up in which the first runs show that it cannot lead to an answer."""
    others = {one.outcome for one in session.judge.probes() if one.subject != probe.subject}
    refused = probe.evidence and probe.evidence.refused
    has_both_ends = {Outcome.PASS, Outcome.FAIL} <= others
    if refused and session.runner.settings.device == "auto" and not has_both_ends:
        raise _Refused(trial, refused)
    has, is_expected = trial.gpus_seen, probe.outcome is Outcome.FAIL and trial.repro.expect
    may_grow = _is_ours(trial, session) and (
        not has or (trial.repro.ranks == 1 and has < _MOST_GPUS)
    )
    is_first = not any(outcome.testable for outcome in others)
    if may_grow and is_first and not is_expected and wants_more_gpus(probe, has):
        raise _TooFewGpus(trial)


def _set_up(session: Session, gpus: int) -> Session:
    return session.fresh(replace(session.repro, setup=gpus))


def _words(session: Session) -> str:
    trial = session.judge.ledger.latest
    if trial and trial.gpu:
        return f"on {trial.gpus_seen} of the {trial.gpu}"
    gpus = session.repro.virtual_gpus
    return f"on {counted(gpus, 'virtual GPU')}" if gpus else "without a GPU"
