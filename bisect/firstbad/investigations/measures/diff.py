"""Set two environments side by side: what differs, where training parts, and which code grew."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from firstbad.investigations.core import emulation
from firstbad.investigations.core.logs import lines_of
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.differences import Differences, differences
from firstbad.investigations.measures.leads import higher_peaks, slower_functions
from firstbad.model.answers.diff import Diff, DiffStatus, Divergence, Lead, Tensors
from firstbad.model.basics.text import one_line
from firstbad.model.listener import steps
from firstbad.model.measure import OUTPUT, Measure
from firstbad.model.packages.candidate import short
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Instrument
from firstbad.oracles.divergence import Place, Run, Summary, first_divergence, tensors_of
from firstbad.oracles.stand_ins import against_blaming, against_clearing

_SECONDS = 60
_SLOWDOWN = 10
"""The instruments may take this many times the repro's timeout."""
_NOT_TRACED = Tensors(None, 0, 0, (), "No call of a model was seen on the good side.")

_RUN, _PAIR, _TRACE = steps(("running both sides", 2), ("comparing", 10), ("finding where", 2))


def both_sides(
    session: Session, probe: Callable[[Session, str], Probe]
) -> tuple[list[Probe], list[Probe]]:
    """Run the good side and the bad one. Also return the traces that this has made.

    A first run compiles, and so cannot be timed. With torch, it is the one that is traced.
    """
    session.begin(_RUN)
    traces = []
    for end in ("good", "bad"):
        first = probe(replace(session, traces_torch=True), end)
        has_torch = first.locked and "torch" in first.locked.versions
        traces += [first] if has_torch and not (first.cached or first.timed_out) else []
        if first not in traces or first.outcome is not Outcome.PASS:
            return [probe(session, "good"), probe(session, "bad")], traces
    session.begin(_PAIR)
    trials = [session.trial(one.candidate, one.locked) for one in traces if one.locked]
    return session.prober.pair_of(trials, timed=True), traces


def diff_of(session: Session, good: Probe, bad: Probe, traces: Sequence[Probe]) -> Diff:
    name, labels = session.repro.name, (short(good.version), short(bad.version))
    for end in (good, bad):
        if not end.evidence or end.outcome is Outcome.SKIP or end.evidence.invalid:
            message = f"{end.package} {end.version} is `{end.outcome}`: {one_line(end.error, 400)}"
            return Diff(name, DiffStatus.UNTESTABLE, message, labels)
    if good.outcome is bad.outcome is Outcome.PASS:
        if good.role is not Role.MEASURE:
            session.begin(_PAIR)
        found = differences(session, good, bad, _SECONDS)
    else:
        endings = [one_line(end.error, 300) or "exit 0" for end in (good, bad)]
        if endings[0] == endings[1]:
            return Diff(name, DiffStatus.UNTESTABLE, f"Both fail: {endings[0]}", labels)
        found = Differences((Measure("outcome", "text", endings[0], endings[1]),))
        said = emulation.doubt(session, *((good, bad) if bad.witness else (bad, good)))
        found = replace(found, emulated={"outcome": said} if said else {})
    session.begin(_TRACE)
    divergence, tensors = _traced(session, good, bad, traces)
    doubts = found.doubts
    if tensors and tensors is not _NOT_TRACED and tensors.note and not tensors.matched:
        doubts = (tensors.note, *doubts)
    for doubt in doubts:
        session.warn(doubt)
    changed = (*found.worse, *found.better)
    status, message = DiffStatus.SAME, "Nothing that was measured differs."
    if changed or divergence:
        names = ", ".join(measure.name for measure in changed) or "their tensors"
        status, message = DiffStatus.DIFFERENT, f"They differ in {names}."
        if said := _of_the_emulation(session, found, (good, bad), bool(divergence)):
            status, message = DiffStatus.INCONCLUSIVE, f"{message} {said}"
    elif doubts:
        status, message = (
            DiffStatus.INCONCLUSIVE,
            "No difference shows, but not all could be compared.",
        )
    leads = _leads(session, good, bad, {measure.name for measure in found.worse})
    if found.unclear:
        message += f" Too noisy to tell: {', '.join(one.name for one in found.unclear)}."
    result = Diff(name, status, message, labels, changed, found.unchanged, found.unclear)
    result = replace(result, first_divergence=divergence, tensors=tensors)
    return replace(result, leads=leads, curves=found.curves)


def _of_the_emulation(
    session: Session, found: Differences, ends: tuple[Probe, Probe], tensors_differ: bool
) -> str | None:
    """Say why, if all that differs may be the virtual GPUs' doing. Warn if only some may."""
    doubts = {one.name: found.emulated.get(one.name) for one in (*found.worse, *found.better)}
    if tensors_differ and "outcome" not in doubts:
        doubts["the tensors"] = emulation.doubt(session, *ends, OUTPUT)
    if all(doubts.values()):
        return next(iter(doubts.values()))
    for said in filter(None, dict.fromkeys(doubts.values())):
        names = [name for name in doubts if doubts[name] == said]
        session.warn(f"They differ in {one_line(', '.join(names))}. {said}")
    return None


def unless_stood_in(session: Session, result: Diff, good: Probe, bad: Probe) -> Diff:
    """Take back an answer that may tell only of the stand-in for a package that changed."""
    if not (good.locked and bad.locked):
        return result
    changed = [change.package for change in good.locked.changes_to(bad.locked)]
    doubt = against_clearing(changed, (good, bad))
    if doubt and result.status is DiffStatus.DIFFERENT:
        session.warn(f"A difference may be a stand-in's: {doubt}.")
        suspect = changed[0] if len(changed) == 1 else bad.package
        measures = [one.name for one in result.differences]
        doubt = against_blaming(suspect, (good, bad), (good.witness, bad.witness), measures)
    if not doubt or result.status not in (DiffStatus.SAME, DiffStatus.DIFFERENT):
        return result
    return replace(result, status=DiffStatus.INCONCLUSIVE, message=f"{result.message} But {doubt}.")


def _traced(
    session: Session, good: Probe, bad: Probe, traces: Sequence[Probe]
) -> tuple[Divergence | None, Tensors | None]:
    def trace_of(end: Probe) -> Probe:
        made = (one for one in traces if (one.candidate, one.lock) == (end.candidate, end.lock))
        return next(made, None) or _with(session, end, Instrument.TRAINING)

    if not all(end.locked and "torch" in end.locked.versions for end in (good, bad)):
        return None, None
    traced = trace_of(good)
    if traced.outcome is not Outcome.PASS and good.outcome is bad.outcome is Outcome.PASS:
        note = f"The good side failed while it was traced: {one_line(traced.error, 300)}"
        return None, Tensors(None, 0, 0, (), note)
    if not (first := _tensors(traced)):
        return None, _NOT_TRACED
    other = again = _tensors(trace_of(bad))
    tolerance = session.repro.tolerance
    if other.keys() != first.keys() or first_divergence(first, other, {}, tolerance):
        again = _tensors(_with(session, good, Instrument.TRAINING))  # to tell what is noise
    found = first_divergence(first, other, again, tolerance)
    return found, tensors_of(first, other, found, first_divergence(first, again, {}, tolerance))


def _leads(session: Session, good: Probe, bad: Probe, grown: set[str]) -> tuple[Lead, ...]:
    leads = []
    if grown & {"time", "step-time"}:
        leads += slower_functions(*(_with(session, end, Instrument.PROFILE) for end in (good, bad)))
    if peaks := sorted(grown & {"memory", "gpu-memory"}):
        before, after = (_with(session, end, Instrument.PEAKS) for end in (good, bad))
        leads += [lead for name in peaks for lead in higher_peaks(name, before, after)]
    return tuple(leads)


def _with(session: Session, probe: Probe, instrument: Instrument) -> Probe:
    """Run it with one more instrument, in a session of its own so that it is no sample."""
    assert probe.locked
    own = session.fresh().with_more_time(_SLOWDOWN)
    trial = own.trial(probe.candidate, probe.locked, [instrument])
    return own.prober.run(replace(trial, afresh=True), Role.TRACE)


def _tensors(probe: Probe) -> Run:
    """Read a run's summaries. A rank's later process goes on counting where the last stopped."""
    run: dict[Place, Summary] = {}
    done: Counter[int] = Counter()
    reached: Counter[int] = Counter()
    for line in lines_of(probe, "training"):
        if "process" in line:
            done = reached.copy()
            continue
        line["step"] += done[line["rank"]]
        reached[line["rank"]] = max(reached[line["rank"]], line["step"])
        place = Place(*(line.pop(name) for name in Place._fields))
        run[place] = Summary(**line | {"products": tuple(line["products"])})
    return run
