"""`diff`: all that differs between two releases or environments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from firstbad.commands.inputs import keys
from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.inputs.text import writable
from firstbad.commands.options import DiffOptions, Place
from firstbad.commands.parts.ends import Ends
from firstbad.commands.parts.hints import Typed, tried
from firstbad.commands.parts.keeping import keep_diff
from firstbad.commands.parts.sides import End
from firstbad.commands.parts.wiring import wired
from firstbad.investigations.core import emulation
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.measures.diff import both_sides, diff_of, unless_stood_in
from firstbad.investigations.measures.measuring import measure_of, side_by_side
from firstbad.model.answers.diff import Diff, DiffStatus
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.probe import Hint, Outcome, Probe
from firstbad.oracles.measures.choice import measures_in, oracle_for
from firstbad.reports.diff import page
from firstbad.reports.redact import Redactor


@checked
def diff(
    repro: Place = None,
    *,
    good: End | None = None,
    bad: End | None = None,
    html: Place = None,
    **options: Unpack[DiffOptions],
) -> Diff:
    """Compare two releases, or two environments as `culprit` takes them.

    Without ends, the header's are used. `html` is a file to write the plots to.
    """
    asked_for = keys.measures_among(options)
    if asked_for:
        options["compare"] = asked_for[0]
    script, target = load_repro(repro, options), html and writable(html)
    good, bad = good or script.good, bad or script.bad
    if not (good and bad):
        raise BadInput("diff needs --good and --bad: two releases, or two environments.")
    with wired("diff", options) as parts:
        session = parts.session(script)
        ends = Ends.read(parts, session, good, bad)
        session = replace(session.measuring(), ends=ends.releases)
        session, (result, sides) = in_a_fitting_setup(
            session,
            lambda session: _compared(session, ends, asked_for),
            lambda found: found[0].status is not DiffStatus.UNTESTABLE,
            is_final=lambda found: any(side.met_a_gap for side in found[1]),
        )
        session.conclude(sides[1], result.status, sides[0].version, result.message)
        typed = Typed(script, repro, options)
        if len(ends.releases) == 2:
            listed = (typed.with_command(one, good, bad) for one in result.differences)
            result = replace(result, differences=tuple(listed))
        result = replace(result, **parts.record(script))
        if result.status not in (DiffStatus.DIFFERENT, DiffStatus.SAME):
            line = typed.line("why", good=good, bad=bad)
            result = replace(result, hint=Hint(tried(result.probes), line))
        keep_diff(parts, script, result, sides)
        if target:
            redactor = Redactor((parts.settings.home, parts.settings.cache), script.env)
            target.parent.mkdir(parents=True, exist_ok=True)
            shown = redactor.everything(replace(result, probes=()))
            target.write_text(page(shown), encoding="utf-8")
        return result


def _compared(session: Session, ends: Ends, names: Sequence[str]) -> tuple[Diff, list[Probe]]:
    """Compare the ends by all that they have, and by each `--compare` that is not among that."""
    sides, traces = both_sides(session, ends.probe)
    result = diff_of(session, sides[0], sides[1], traces)
    judged = {one.name for one in (*result.differences, *result.unchanged, *result.unclear)}
    if all(side.outcome is Outcome.PASS for side in sides):
        for name in (name for name in names if name not in judged):
            result = _with_measure(result, session, name, *sides)
    return unless_stood_in(session, result, *sides), sides


def _with_measure(result: Diff, session: Session, name: str, good: Probe, bad: Probe) -> Diff:
    oracle = oracle_for(name, session.repro.tolerance)
    assert good.evidence
    if not oracle.reads(good.evidence):
        hint = did_you_mean(name, measures_in(good.evidence))
        raise BadInput(f"--compare: {result.repro} has no {name} on {result.labels[0]}.{hint}")
    decision, sample = side_by_side(session, oracle, good, bad)
    measure = measure_of(session, oracle, sample)
    if measure and decision.outcome is Outcome.PASS:
        return replace(result, unchanged=(*result.unchanged, measure))
    if measure and decision.outcome is Outcome.FAIL:
        result = replace(result, differences=(*result.differences, measure))
        status, said = DiffStatus.DIFFERENT, f"They differ in {name}."
        if doubt := emulation.doubt(session, good, bad, name):
            status, said = DiffStatus.INCONCLUSIVE, f"{said} {doubt}"
    else:
        status, said = DiffStatus.INCONCLUSIVE, f"Their {name} could not be told apart."
    if result.status is DiffStatus.DIFFERENT:
        return replace(result, message=f"{result.message} {said}")
    return replace(result, status=status, message=said)
