"""A qualification as JUnit XML, Markdown and HTML."""

from dataclasses import replace
from xml.etree import ElementTree

from firstbad.model.qualification import Change, Qualification
from firstbad.model.text import one_line
from firstbad.reports import facts
from firstbad.reports.answer import ShownProbe
from firstbad.reports.html import render
from firstbad.reports.markup import block, code, folded, shortened, table, words
from firstbad.reports.redact import Redactor

_MOST_TRACEBACKS = 10


def public(result: Qualification, redactor: Redactor) -> Qualification:
    """Make a result safe to publish, with the worst rows first."""
    rows = tuple(sorted(result.rows, key=lambda row: list(Change).index(row.change)))
    notes = result.warnings
    if any(probe.device == "cpu-emulated" for probe in result.probes):
        notes = (facts.EMULATED, *notes)
    result = replace(result, rows=rows, warnings=notes, probes=())
    shown: Qualification = redactor.everything(result)
    return shown


def junit(data: Qualification) -> str:
    suite = ElementTree.Element("testsuite", name=f"firstbad qualify {data.candidate}")
    for row in data.rows:
        after, change = row.candidate, row.change
        seconds = f"{after.seconds + row.baseline.seconds:.3f}"
        case = ElementTree.SubElement(
            suite, "testcase", classname=after.package, name=row.repro, time=seconds
        )
        message = one_line(f"{change}: {row.detail}" if row.detail else change, 500)
        if change.disqualifies:
            failure = ElementTree.SubElement(case, "failure", type=change, message=message)
            failure.text = after.traceback
        elif change in (Change.UNTESTABLE, Change.STILL_FAILING):
            ElementTree.SubElement(case, "skipped", message=message)
    if data.status == "inconclusive":
        # All skipped, or empty, would show as green.
        case = ElementTree.SubElement(suite, "testcase", classname="firstbad", name="testable")
        ElementTree.SubElement(case, "error", message=one_line(data.summary, 500))
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in tags.items():
        suite.set(name, str(len(suite.findall(f".//{tag}"))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'


def markdown(data: Qualification) -> str:
    cells = [
        (code(r.repro), r.baseline.outcome, r.candidate.outcome, r.change, code(r.detail, 120))
        for r in data.rows
    ]
    parts = [
        f"# {words(data.candidate)}: {data.status}",
        *map(words, (data.summary, *data.warnings)),
    ]
    if cells:
        parts.append(table(["Repro", "Baseline", "Candidate", "Change", "Error"], cells))
    for row in [row for row in data.rows if row.change.disqualifies][:_MOST_TRACEBACKS]:
        traceback = block(shortened(row.candidate.traceback or "", 4000))
        parts += [f"## {code(row.repro)} {row.change}", folded("Traceback", traceback)]
    return "\n\n".join(parts) + "\n"


def html(data: Qualification) -> str:
    sides = (ShownProbe.of(side) for row in data.rows for side in (row.baseline, row.candidate))
    page = {"title": f"{data.candidate}: {data.status}", "message": data.summary}
    return render("qualification.html", **page, **vars(data), cells=list(enumerate(sides)))
