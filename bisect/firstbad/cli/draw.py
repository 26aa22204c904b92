"""Answers as a person reads them, on standard output."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firstbad.cli.progress import short
from firstbad.printable import one_line, printable

if TYPE_CHECKING:
    from firstbad.bisection.result import Bisection
    from firstbad.commands.sweep import Sweep
    from firstbad.culprits.result import Culprits
    from firstbad.probe.model import Probe
    from firstbad.qualification.result import Qualification

Fact = tuple[str, str | None]

_DEVICES = {"cpu-emulated": "cpu-emulated (FSDP ran on CPU ranks, not on GPUs)"}
_MOST_NAMED = 6
_DIFF_LINES = 14


def heading(text: str) -> None:
    click.secho(printable(text), bold=True)


def facts(lines: Iterable[Fact]) -> None:
    for label, value in lines:
        if value:
            click.echo(f"  {label:<11} {printable(value)}")


def table(rows: Sequence[Sequence[object]]) -> None:
    """The first row is the header."""
    columns(zip(*rows, strict=True))


def columns(cells: Iterable[Sequence[object]]) -> None:
    """A table, given column by column."""
    padded = []
    for column in ([*map(str, column)] for column in cells):
        shown = {cell: one_line(cell, 100) for cell in set(column)}
        width = max(map(len, shown.values()))
        shown = {cell: text.ljust(width) for cell, text in shown.items()}
        padded.append([shown[cell] for cell in column])
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    click.secho(lines[0], bold=True)
    if lines[1:]:
        print("\n".join(lines[1:]))


def probe(result: Probe) -> None:
    heading(f"{result.repro} on {result.package} {_release(result)}: {result.outcome}")
    facts(_evidence(result))


def bisection(result: Bisection) -> None:
    heading(f"{result.repro}: {result.status}. {result.message}")
    facts(_bisection_facts(result))
    if result.suspects:
        heading("Leads, not proof: changed functions that the failing run executed")
    for number, suspect in enumerate(result.suspects[:5], 1):
        click.echo(printable(f"  {number}. {suspect.function} in {suspect.file}: {suspect.reason}"))
        for line in _glimpse(suspect.diff.split("\n")):
            colour = {"+": "green", "-": "red"}.get(line[:1])
            click.secho(f"       {printable(line)[:140]}", fg=colour)


def _glimpse(diff: list[str]) -> list[str]:
    """The start of a diff, in which removed lines leave room for the added ones."""
    if len(diff) <= _DIFF_LINES:
        return diff
    runs = (list(run) for _, run in groupby(diff, key=lambda line: line[:1]))
    most = _DIFF_LINES // 2 - 1
    shown = [line for run in runs for line in run[:most] + ["..."] * (len(run) > most)]
    return [*shown[:_DIFF_LINES], "(the whole diff is in the report)"]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def culprits(result: Culprits) -> None:
    heading(f"{result.repro}: {result.status}. {one_line(result.message, 1000)}")
    facts([("changed", counted(len(result.changes), "package") if result.changes else None)])
    for one in result.culprits:
        found = one.first_bad or "one of " * bool(one.candidates) + ", ".join(one.candidates)
        ends = [f"last good {one.last_good}"] * bool(one.last_good) + [f"first bad {found}"] * bool(
            found
        )
        facts(
            [
                ("culprit", ", ".join([one.package, *ends])),
                ("moves with", ", ".join(map(str, one.along))),
            ]
        )
    if result.bad:
        facts(_evidence(result.bad))


def sweep(result: Sweep) -> None:
    for repro, probes in result.outcomes.items():
        ranges = [
            first if first == last else f"{first} to {last}"
            for first, last in result.affected[repro]
        ]
        failing = sum(probe.outcome == "fail" for probe in probes)
        heading(f"{repro}: {failing} of {len(probes)} {probes[0].package} releases show the bug")
        facts(
            [
                ("affected", ", ".join(ranges)),
                ("untestable", ", ".join(result.untestable[repro])),
                ("avoid with", result.requirements.get(repro)),
                ("device", ", ".join(sorted({_device(p) for p in probes if p.evidence}))),
            ]
        )


def qualification(result: Qualification) -> None:
    rows = [
        (row.repro, row.baseline.outcome, row.candidate.outcome, row.change, row.detail or "")
        for row in result.rows
    ]
    if rows:
        table([("repro", "baseline", "candidate", "change", "error"), *rows])
    heading(f"{result.status}. {result.summary}")
    facts((row.change, row.repro) for row in result.rows if row.change.disqualifies)
    facts([("device", ", ".join(sorted({_device(p) for p in result.probes if p.evidence})))])


def _bisection_facts(result: Bisection) -> Iterator[Fact]:
    yield "last good", _release(result.good) if result.good else None
    if result.first_bad and result.bad:
        yield "first bad", _release(result.bad)
    elif result.status == "range":
        yield "first bad", "one of " + ", ".join(map(short, result.candidates))
    for commit in result.commits[-10:]:
        number = f" (pull request {commit.pull_request})" if commit.pull_request else ""
        yield "commit", f"{commit.hash[:12]} {commit.subject}{number}"
    if fix := result.fix:
        dated = fix.probe and fix.message == fix.probe.version and _release(fix.probe)
        yield "fixed in", dated or fix.message
    yield "confidence", f"{result.confidence:.1%}" if result.confidence else None
    yield "learned", result.signature if result.learned else None
    if result.control:
        yield "control", f"{result.control.outcome} on {short(result.control.version)}"
    yield "swap test", _swap(result)
    moved = [str(change) for change in result.companions]
    named = _MOST_NAMED if result.confirmed else len(moved)
    more = f", and {len(moved) - named} more" if len(moved) > named else ""
    yield "also moved", ", ".join(moved[:named]) + more
    hint = "" if result.fix else " (--fix looks for a later release that is fine)"
    yield "avoid with", result.requirement and result.requirement + hint
    if shown := result.bad or (result.probes[0] if result.probes else None):
        yield from _evidence(shown)


def _swap(result: Bisection) -> str | None:
    if result.status == "companion":
        return "the companions alone bring the bug"
    if result.status not in ("found", "range"):
        return None
    if required := result.swap.required:
        return f"confirmed, along with what it requires: {', '.join(map(str, required))}"
    if result.confirmed:
        return "confirmed" + ("" if result.companions else ": nothing else moved")
    return "untestable" if result.confirmed is None else "it takes the newer companions as well"


def _evidence(probe: Probe) -> Iterator[Fact]:
    yield "error", one_line(probe.error, 400)
    yield "rank", None if probe.rank is None else str(probe.rank)
    if probe.logs:
        yield "device", _DEVICES.get(probe.device, _device(probe))
        yield "logs", _near(probe.logs)


def _device(probe: Probe) -> str:
    return f"{probe.device} ({probe.gpu})" if probe.gpu else probe.device


def _release(probe: Probe) -> str:
    date = probe.candidate.date
    notes = [f"{date:%Y-%m-%d}"] if date else []
    notes += ["yanked"] * probe.candidate.yanked
    return probe.version + (f" ({', '.join(notes)})" if notes else "")


def _near(path: Path) -> str:
    return str(path.relative_to(os.getcwd()) if path.is_relative_to(os.getcwd()) else path)
