"""A qualification as JUnit XML, Markdown and HTML."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from firstbad.printable import one_line
from firstbad.qualification.result import Change, Qualification
from firstbad.reports import facts
from firstbad.reports.html import render
from firstbad.reports.markup import block, code, folded, shortened, table, words
from firstbad.reports.redact import Redactor
from firstbad.repro.model import Repro

View = dict[str, Any]

_MOST_TRACEBACKS = 10


def view(result: Qualification, repros: Sequence[Repro], folders: Iterable[Path]) -> View:
    """The result as data that is safe to publish, with each row's two probes."""
    data: View = result.to_dict() | {"problem": result.problem, "probes": []}
    for number, (shown, row) in enumerate(zip(data["rows"], result.rows, strict=True)):
        for name, probe in (("before", row.baseline), ("after", row.candidate)):
            shown[name] = probe.to_dict() | {"traceback": probe.traceback, "id": f"{name}-{number}"}
            data["probes"].append(shown[name])
    order = list(Change)
    data["rows"].sort(key=lambda row: order.index(row["change"]))
    variables = [pair for repro in repros for pair in repro.env]
    redacted: View = Redactor(folders, variables).everything(data)
    return redacted


def junit(data: View) -> str:
    suite = ElementTree.Element("testsuite", name=f"firstbad qualify {data['candidate']}")
    for row in data["rows"]:
        after = row["after"]
        seconds = f"{after['seconds'] + row['before']['seconds']:.3f}"
        case = ElementTree.SubElement(
            suite, "testcase", classname=after["package"], name=row["repro"], time=seconds
        )
        change = Change(row["change"])
        message = one_line(f"{change}: {row['detail']}" if row["detail"] else change, 500)
        if change.disqualifies:
            failure = ElementTree.SubElement(case, "failure", type=change, message=message)
            failure.text = after["traceback"]
        elif change in (Change.UNTESTABLE, Change.STILL_FAILING):
            ElementTree.SubElement(case, "skipped", message=message)
    if data["status"] == "inconclusive":
        # All skipped, or empty, would show as green.
        case = ElementTree.SubElement(suite, "testcase", classname="firstbad", name="testable")
        ElementTree.SubElement(case, "error", message=one_line(data["message"], 500))
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in tags.items():
        suite.set(name, str(len(suite.findall(f".//{tag}"))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'


def markdown(data: View) -> str:
    rows = data["rows"]
    cells = [
        (code(r["repro"]), r["baseline"], r["candidate"], r["change"], code(r["detail"], 120))
        for r in rows
    ]
    parts = [f"# {words(data['candidate'])}: {data['status']}", words(data["message"])]
    parts += [words(note) for note in _notes(data)]
    parts += [table(["Repro", "Baseline", "Candidate", "Change", "Error"], cells)] * bool(rows)
    for row in [row for row in rows if Change(row["change"]).disqualifies][:_MOST_TRACEBACKS]:
        traceback = block(shortened(row["after"]["traceback"] or "", 4000))
        parts += [f"## {code(row['repro'])} {row['change']}", folded("Traceback", traceback)]
    return "\n\n".join(parts) + "\n"


def html(data: View) -> str:
    title = f"{data['candidate']}: {data['status']}"
    return render("qualification.html", **data, title=title, notes=_notes(data))


def _notes(data: View) -> list[str]:
    emulated = "For the FSDP repros, " + facts.EMULATED.replace("The", "the", 1)
    return [*[emulated] * facts.emulated(data), *data["warnings"]]
