"""A qualification in words, and as JUnit XML, Markdown and HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from xml.etree import ElementTree

from firstbad.model.answers.cases import CaseChange, CaseRow
from firstbad.model.answers.qualification import Change, Compared, Qualification, Row
from firstbad.model.basics.text import counted, one_line, printable
from firstbad.model.evidence import Evidence
from firstbad.model.measure import spelled
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Probe
from firstbad.reports import facts
from firstbad.reports.answer import ShownProbe
from firstbad.reports.facts import Fact
from firstbad.reports.html import render
from firstbad.reports.markup import block, code, folded, shortened, table, words
from firstbad.reports.redact import Redactor

_MOST_TRACEBACKS, _MOST_CAUSES, _MOST_TESTS = 10, 20, 500
_SET_APART = {
    CaseChange.FLAKY: "flaky",
    CaseChange.STILL_FAILING: "failed before",
    CaseChange.REPORTED: "reported before",
    CaseChange.VANISHED: "vanished",
    CaseChange.NEWLY_SKIPPED: "newly skipped",
    CaseChange.NOT_REACHED: "not reached",
    CaseChange.UNTESTABLE: "untestable",
    CaseChange.FIXED: "fixed",
}


def public(result: Qualification, redactor: Redactor) -> Qualification:
    """Make a result safe to publish, with the worst rows first."""
    rows = sorted(result.rows, key=lambda row: list(Change).index(row.change))
    shown: Qualification = redactor.everything(bare(replace(result, rows=tuple(rows))))
    return shown


def bare(result: Qualification) -> Qualification:
    """Leave out what no document shows, which may be large."""

    def side(probe: Probe) -> Probe:
        lock = probe.locked and Lock(probe.locked.python, (), None)
        probe = replace(probe, logs=None, locked=lock)
        if not (run := probe.evidence):
            return probe
        ran = (case for case in run.cases if case.ending != "skip" and not case.is_group)
        cases = tuple(islice(ran, 1)) or run.cases[:1]  # which tells whether any ran
        shown = Evidence(run.ranks, run.device, seconds=run.seconds, gpu=run.gpu, cases=cases)
        shown = replace(shown, invalid=run.invalid, idle=run.idle, imported=run.imported)
        return replace(probe, evidence=shown)

    rows = [replace(r, baseline=side(r.baseline), candidate=side(r.candidate)) for r in result.rows]
    notes = (
        *facts.caveats(result.probes),
        *result.warnings,
        *(fact.text or "" for fact in bisected(result)),
    )
    return replace(result, rows=tuple(rows), warnings=notes, probes=(), bisections=())


def overview(result: Qualification) -> list[tuple[str, ...]]:
    """Lay out each row under a header."""
    rows = [
        (label(result, r), r.baseline.outcome, r.candidate.outcome, r.change, r.detail or "")
        for r in result.rows
    ]
    return [("repro", "baseline", "candidate", "change", "error"), *rows]


def compared(result: Qualification) -> list[tuple[str, ...]]:
    """Lay out each `--compare` of each row under a header. Empty if there was none."""

    def cells(one: Compared) -> tuple[str, ...]:
        if not (found := one.measure):
            return "", "", "not compared", one.change
        good, bad = (spelled(value, found.unit) for value in (found.good, found.bad))
        return good, bad, found.note, one.change

    rows = [(label(result, r), one.name, *cells(one)) for r in result.rows for one in r.compared]
    return [("repro", "compared", "baseline", "candidate", "note", "change"), *rows] if rows else []


def label(result: Qualification, row: Row) -> str:
    """Name a row, with its release where several were judged."""
    is_one_of_several = len({one.candidate.version for one in result.rows}) > 1
    return (row.title or row.repro) + (f" on {row.candidate.version}" if is_one_of_several else "")


def tally(row: Row) -> str:
    counts = ", ".join(f"{count} {change}" for change, count in row.test_counts.items())
    return f"{counted(len(row.tests), 'test')}: {counts}"


def set_apart(row: Row) -> Iterator[tuple[str, list[CaseRow]]]:
    """List the tests that neither fail the candidate nor are unchanged, by kind."""
    for change, name in _SET_APART.items():
        if some := [test for test in row.tests if test.change is change]:
            yield name, some


def bisected(result: Qualification) -> Iterator[Fact]:
    for one in result.bisections:
        messages = [cause.message for cause in one.causes] or [one.message]
        yield Fact("bisected", f"{one.repro}: {' '.join(dict.fromkeys(messages))}")


def junit(data: Qualification) -> str:
    suite = ElementTree.Element("testsuite", name=f"firstbad qualify {data.candidate}")
    for row in data.rows:
        tracebacks = {test: cause.traceback for cause in row.causes for test in cause.tests}
        for test in row.tests:
            case = _case(suite, label(data, row), test.id or "all")
            is_quiet = test.candidate == "pass" and test.change is not CaseChange.FLAKY
            if test.change.disqualifies and row.change.disqualifies:
                _note(case, "failure", test.change, test.error, tracebacks.get(test.id))
            elif not is_quiet:
                _note(case, "skipped", test.change, test.error or test.candidate)
        told = row.causes if row.change.disqualifies else row.change is not Change.UNTESTABLE
        if row.compared or not (row.tests and told):
            _row_case(suite, data, row)
    if data.status == "inconclusive":
        # All skipped, or empty, would show as green.
        case = _case(suite, "firstbad", "testable")
        ElementTree.SubElement(case, "error", message=one_line(data.summary, 500))
    elif data.nothing_new:
        _case(suite, "firstbad", "nothing new")
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in tags.items():
        suite.set(name, str(len(suite.findall(f".//{tag}"))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'


def markdown(data: Qualification) -> str:
    parts = [
        f"# {words(data.candidate)}: {data.status}",
        *map(words, (data.summary, *data.warnings)),
    ]
    header, *rows = overview(data)
    if cells := [(code(repro), *outcomes, code(error, 300)) for repro, *outcomes, error in rows]:
        parts.append(table([name.capitalize() for name in header], cells))
    if measured := compared(data):
        lines = ([*map(code, row[:4]), *map(words, row[4:])] for row in measured[1:])
        parts.append(table([name.capitalize() for name in measured[0]], lines))
    worse = [row for row in data.rows if row.change.disqualifies][:_MOST_TRACEBACKS]
    for row in (row for row in data.rows if row in worse or len(row.tests) > 1):
        parts.append(f"## {code(label(data, row))} {row.change}")
        parts += _tests_in_markdown(row) if row.tests else []
        if row in worse and not row.causes:
            parts.append(folded("Traceback", block(shortened(row.candidate.traceback or "", 4000))))
    return "\n\n".join(parts) + "\n"


def html(data: Qualification) -> str:
    sides = (ShownProbe.of(side) for row in data.rows for side in (row.baseline, row.candidate))
    page = {"title": f"{data.candidate}: {data.status}", "message": data.summary}
    helpers = {"label": lambda row: label(data, row), "tally": tally, "set_apart": set_apart}
    more = {"cells": list(enumerate(sides)), "most": _MOST_TESTS, "compared": compared(data)}
    return render("qualification.html", **page, **helpers, **vars(data), **more)


def _tests_in_markdown(row: Row) -> Iterator[str]:
    def some(tests: Sequence[str]) -> str:
        return facts.some_of(tests, 10, lambda test: code(test, 200))

    yield f"{tally(row)}."
    for cause in row.causes[:_MOST_CAUSES]:
        yield f"{code(cause.error)} in {some(cause.tests)}"
        yield folded("Traceback", block(shortened(cause.traceback, 2000)))
    if len(row.causes) > _MOST_CAUSES:
        yield f"{len(row.causes) - _MOST_CAUSES} more causes are in the HTML page and the JSON."
    for name, tests in set_apart(row):
        yield f"- **{name.capitalize()}:** {some([test.id for test in tests])}"


def _row_case(suite: ElementTree.Element, data: Qualification, row: Row) -> None:
    after, change = row.candidate, row.change
    case = _case(suite, after.package, label(data, row))
    case.set("time", f"{after.seconds + row.baseline.seconds:.3f}")
    if change.disqualifies:
        _note(case, "failure", change, row.detail, after.traceback)
    elif change in (Change.UNTESTABLE, Change.STILL_FAILING):
        _note(case, "skipped", change, row.detail)
    if row.compared:
        lines = (f"{one.name}: {one}" for one in row.compared)
        ElementTree.SubElement(case, "system-out").text = printable("\n".join(lines))


def _case(suite: ElementTree.Element, group: str, name: str) -> ElementTree.Element:
    return ElementTree.SubElement(
        suite, "testcase", classname=printable(group), name=printable(name)
    )


def _note(
    case: ElementTree.Element, tag: str, change: str, detail: str | None, text: str | None = None
) -> None:
    message = one_line(f"{change}: {detail}" if detail else change, 500)
    note = ElementTree.SubElement(case, tag, message=message)
    if tag == "failure":
        note.set("type", change)
        note.text = text
