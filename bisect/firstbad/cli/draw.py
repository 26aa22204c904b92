"""Answers as a person reads them, on standard output."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import click

from firstbad.cli.columns import table
from firstbad.model.answers.bisection import Bisection, Status, Suspect
from firstbad.model.answers.bundle import Bundle
from firstbad.model.answers.checkup import Checkup
from firstbad.model.answers.culprits import Culprits, Explanation
from firstbad.model.answers.diff import Diff
from firstbad.model.answers.patch import Patch, PatchStatus
from firstbad.model.answers.qualification import Qualification
from firstbad.model.answers.shrunk import Shrunk
from firstbad.model.answers.sweep import Sweep
from firstbad.model.answers.upgrade import Upgrade
from firstbad.model.basics.text import counted, one_line, printable
from firstbad.model.evidence import AFTER, THEN
from firstbad.model.measure import COSTS, Curves, Measure, Spread, spelled
from firstbad.model.probe import Probe, Role
from firstbad.model.stand_ins import miniatures_among
from firstbad.reports import answering, facts, plots
from firstbad.reports import diff as diff_report
from firstbad.reports import qualification as documents
from firstbad.reports.answer import ShownProbe
from firstbad.reports.facts import Fact
from firstbad.reports.qualification import label

_MOST_NAMED = 6
_MOST_CAUSES = 20
_SHOWN_COSTS = ("time", "import-time", "step-time", "memory", "gpu-memory")


def heading(text: str) -> None:
    click.secho(printable(text), bold=True)


def say(*said: Fact) -> None:
    for fact in said:
        if fact.text:
            click.echo(f"  {fact.label:<11} {printable(fact.text)}")


def draw(
    result: Probe | Bisection | Culprits | Sweep | Qualification | Diff | Shrunk | Upgrade,
    for_real: str,
) -> None:
    """`for_real` is the command that gave it, with no miniatures."""
    drawings: dict[type, Callable[..., None]] = {Probe: probe, Bisection: bisection, Sweep: sweep}
    drawings |= {Culprits: culprits, Qualification: qualification, Diff: diff}
    drawings |= {Explanation: explanation, Shrunk: shrunk, Upgrade: upgrade}
    drawings[type(result)](result)
    say(*(Fact("stand-in", str(one)) for one in result.stand_ins))
    if miniatures_among(result.stand_ins):
        say(Fact("note", facts.OF_THE_MINIATURE))
        confirm = getattr(result, "confirm", None)
        has_no_answer = getattr(result, "hint", None) and not confirm
        for_real = "" if isinstance(result, Shrunk) else for_real  # `--out` is taken by now
        say(Fact("for real" if has_no_answer else "to confirm", confirm or for_real))
    if isinstance(result, Bisection):
        _after_a_bisection(result)
    elif isinstance(result, Explanation):
        _code(result.patch, result.suspects[:3])
        _to_type("To report it, with a smaller repro or with this one:", result.next)
    if hint := getattr(result, "hint", None):
        say(Fact("tried", hint.tried), Fact("next", hint.next))


def probe(result: Probe) -> None:
    shown = ShownProbe.of(result)
    heading(f"{shown.repro} on {shown.package} {facts.release(shown)}: {shown.outcome}")
    costs = (
        f"{name} {spelled(result.measures[name], COSTS[name].unit)}"
        for name in _SHOWN_COSTS
        if name in result.measures
    )
    say(Fact("measured", ", ".join(costs)))
    _evidence(shown)


def bisection(result: Bisection) -> None:
    answer = answering.of_bisection(result)
    blame = answer.blame
    assert blame
    heading(f"{result.repro}: {blame.status}. {blame.message}")
    say(*facts.finding(answer), Fact("learned", blame.signature if blame.learned else None))
    if result.status is Status.FOUND:  # any other message lists them
        say(*(Fact("fails in", str(way)) for way in result.errors))
    most = _MOST_NAMED if blame.confirmed else len(blame.companions)
    say(facts.control(blame), *facts.swap(blame, answer.sides, most))
    if answer.requirement:
        hint = "" if blame.fix_status else " (--fix looks for a later release that is fine)"
        say(Fact("avoid with", answer.requirement + hint))
    shown = answer.sides.get("bad") or answer.probes[0]
    _evidence(replace(shown, error=None) if result.measure or result.causes[1:] else shown)


def _after_a_bisection(result: Bisection) -> None:
    _commands(result.differences)
    _plots(answering.of_bisection(result).plots)
    _code(result.patch, result.suspects[:5])


def _code(patch: Patch | None, suspects: Sequence[Suspect]) -> None:
    """Show the guilty definitions, and unless those are proved, the leads."""
    if patch:
        heading(f"Patch: {patch.status}. {patch.message}")
        shown = zip(patch.definitions[:_MOST_NAMED], patch.changes, strict=False)
        _changes((f"{one.function} in {one.file}", diff) for one, diff in shown)
        say(Fact("and", facts.some_of([one.function for one in patch.definitions[_MOST_NAMED:]])))
    if suspects and not (patch and patch.status is PatchStatus.PROVED):
        heading("Leads, not proof: changed functions that the failing run executed")
        _changes((f"{one.function} in {one.file}: {one.reason}", one.diff) for one in suspects)


def _changes(changes: Iterable[tuple[str, str]]) -> None:
    for number, (name, diff) in enumerate(changes, 1):
        click.echo(printable(f"  {number}. {name}"))
        for line in facts.glimpse(diff):
            colour = {"+": "green", "-": "red"}.get(line[:1])
            click.secho(f"       {printable(line)[:140]}", fg=colour)


def culprits(result: Culprits) -> None:
    heading(f"{result.repro}: {result.status}. {one_line(result.message, 1000)}")
    if result.changes:
        say(Fact("changed", counted(len(result.changes), "package")))
    say(*facts.finding(answering.of_culprits(result)))
    if result.bad:
        shown = ShownProbe.of(result.bad)
        _evidence(replace(shown, error=None) if result.measure else shown)


def explanation(result: Explanation) -> None:
    culprits(result)
    say(Fact("shows with", result.shows), Fact("works with", result.works))
    followed = result.measure and result.measure.name
    say(*facts.figures(*(one for one in result.differences if one.name != followed)))
    say(*facts.cures(result.cures, any(probe.role is Role.FIX for probe in result.probes)))


def upgrade(result: Upgrade) -> None:
    heading(f"{result.repro}: {result.status}. {result.message}")
    say(*facts.moves(result.changes), Fact("your limits", facts.listed(result.limits)))
    for hold in result.held:
        say(*facts.hold(hold))
    if result.final and not result.versions:
        _evidence(replace(ShownProbe.of(result.final), error=None))
    else:
        _devices(result.probes)


def shrunk(result: Shrunk) -> None:
    heading(f"{result.repro}: {result.status}. {result.message}")
    if result.out:
        say(Fact("wrote", f"{facts.some_of(result.files, 10)} in {os.path.relpath(result.out)}"))
    say(Fact("error", one_line(result.error, 400)), *(Fact("next", line) for line in result.next))


def bundle(result: Bundle) -> None:
    status = "verified" if result.verified else "not verified"
    heading(f"{os.path.relpath(result.path)}: {status}. {result.message}")
    say(Fact("holds", facts.some_of(result.files, 20)))
    say(Fact("your data", ", ".join(result.data)), Fact("to set", " ".join(result.variables)))
    say(*(Fact("left out", f"{one.name}: {one.reason}") for one in result.left_out))
    say(Fact("to run it", "sh run.sh good, sh run.sh bad"), Fact("the issue", "README.md"))


def sweep(result: Sweep) -> None:
    for repro, answer in answering.of_sweep(result).items():
        probes = result.outcomes[repro]
        failing = sum(probe.outcome == "fail" for probe in probes)
        heading(f"{repro}: {failing} of {len(probes)} {probes[0].package} releases show the bug")
        say(*facts.finding(answer), Fact("avoid with", answer.requirement))
        _devices(probes)
        _plots(answer.plots)


def diff(result: Diff) -> None:
    heading(f"{result.repro}: {result.status}. {result.message}")
    if (rows := diff_report.rows(result))[1:]:
        table(rows)
    say(*diff_report.said(result))
    _devices(result.probes)
    _commands(result.differences)
    _plots(diff_report.parted(result)[:1])


def _commands(differences: Iterable[Measure]) -> None:
    lines = [measure.command for measure in differences if measure.command]
    _to_type("To find the release that brought each:", lines)


def _to_type(purpose: str, lines: Sequence[str]) -> None:
    if lines:
        heading(purpose)
        click.echo("\n".join(f"  {printable(line)}" for line in lines))


def _plots(shown: Iterable[Spread | Curves]) -> None:
    for plot in shown:
        width = min(max(shutil.get_terminal_size().columns, 40), 90)
        click.echo(f"\n{plots.as_text(plot, width, colour=sys.stdout.isatty())}")


def qualification(result: Qualification) -> None:
    if result.rows:
        table(documents.overview(result))
    if compared := documents.compared(result):
        table(compared)
    for row in (row for row in result.rows if len(row.tests) > 1):
        heading(f"{label(result, row)}, {documents.tally(row)}")
        for cause in row.causes[:_MOST_CAUSES]:
            say(Fact("cause", cause.error), Fact("  tests", facts.some_of(cause.tests)))
        if rest := len(row.causes[_MOST_CAUSES:]):
            say(Fact("and", f"{counted(rest, 'more cause')}; see --html or --json"))
        for name, some in documents.set_apart(row):
            say(Fact(name, facts.some_of([test.id for test in some], 3)))
    heading(f"{result.status}. {result.summary}")
    say(*(Fact(row.change, label(result, row)) for row in result.rows if row.change.disqualifies))
    say(*documents.bisected(result))
    _devices(result.probes)


def checkup(result: Checkup) -> None:
    for check in result.checks:
        colour = {"ok": "green", "warning": "yellow"}.get(check.status, "red")
        status = click.style(f"{check.status:<8}", fg=colour)
        click.echo(f"{status}{check.name:<9} {printable(check.message)}")
    heading("\nWith --device auto, the catalogue's repros would get:")
    for one in result.devices:
        which = (
            f"torch {one.torch}, {counted(one.gpus, 'GPU')}, {counted(len(one.repros), 'repro')}"
        )
        click.echo(f"  {which:<32} {one.device:<13} {printable(one.reason)}")


def _evidence(probe: ShownProbe) -> None:
    error, _, last = (probe.error or "").rpartition("\n")
    if error and last.startswith((AFTER, THEN)):
        when, _, other = last.partition(": ")
        say(Fact("error", one_line(error, 400)), Fact(when.lower(), other))
    else:
        say(Fact("error", one_line(probe.error, 400)))
    if probe.rank is not None:
        say(Fact("rank", str(probe.rank)))
    if probe.logs:
        note = " (it ran on the CPU, not on real GPUs)" if probe.device == "cpu-emulated" else ""
        say(Fact("device", facts.device(probe) + note))
        say(Fact("logs", probe.logs.removeprefix(os.path.join(os.getcwd(), ""))))


def _devices(probes: Iterable[Probe]) -> None:
    used = {facts.device(ShownProbe.of(probe)) for probe in probes if probe.evidence}
    say(Fact("device", facts.listed(sorted(used))))
