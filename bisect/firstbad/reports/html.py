"""One self-contained page, with no script: a cell is a link that shows its traceback."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from packaging.version import Version

from firstbad.reports import facts
from firstbad.reports.facts import Data
from firstbad.reports.markup import shortened

_LONGEST_TRACEBACK = 20_000


def render(template: str, **values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("firstbad.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["release"] = facts.release
    environment.filters["shortened"] = lambda text: shortened(text, _LONGEST_TRACEBACK)
    return environment.get_template(template).render(**values) + "\n"


def answer_page(answer: Data) -> str:
    probes = [probe | {"id": f"probe-{n}"} for n, probe in enumerate(answer["probes"], 1)]
    bisected = answer["command"] == "bisect"
    lines = facts.boundary(answer) if bisected else facts.affected(answer)
    if bisected:
        control = answer["control"]
        lines += [
            ("Signature", answer["signature"]),
            ("Control", control and f"{control['outcome']} on {control['version']}"),
            ("Swap test", facts.swap(answer) or ""),
            ("Also changed", facts.changes(answer["companions"])),
        ]
    lines.append(("Pin meanwhile", facts.requirement(answer) or ""))
    own = [probe for probe in probes if probe["repro"] == answer["script"]["name"]]
    return render(
        "answer.html",
        title=facts.title(answer),
        message=answer.get("message"),
        lines=[(label, value) for label, value in lines if value],
        notes=[facts.EMULATED] * facts.emulated(answer) + answer["warnings"],
        timeline=list(_timeline(answer, own)),
        matrices=[] if bisected else list(_matrices(probes)),
        probes=probes,
        listed=bisected,
        suspects=answer.get("suspects", [])[:5],
        script=answer["script"],
    )


def _timeline(answer: Data, probes: list[Data]) -> Iterator[Data]:
    """A stop for each release that was run, and one for each stretch that was not."""
    telling: dict[str, Data] = {}
    for probe in probes:
        failed = telling.get(probe["version"], {}).get("outcome") == "fail"
        if probe["role"] not in ("control", "swap") and not failed:
            telling[probe["version"]] = probe
    marks = {
        answer.get(key): label
        for key, label in [
            ("last_good", "last good"),
            ("first_bad", "first bad"),
            ("first_fixed", "fixed"),
        ]
    }
    for ran, versions in groupby(answer.get("releases") or telling, telling.__contains__):
        if ran:
            yield from ({"probe": telling[v], "mark": marks.get(v)} for v in versions)
        else:
            yield {"probe": None, "skipped": list(versions)}


def _matrices(probes: list[Data]) -> Iterator[Data]:
    for package in dict.fromkeys(probe["package"] for probe in probes):
        cells = {(p["repro"], p["version"]): p for p in probes if p["package"] == package}
        versions = sorted({version for _, version in cells}, key=Version)
        repros = dict.fromkeys(repro for repro, _ in cells)
        rows = [(repro, [cells.get((repro, version)) for version in versions]) for repro in repros]
        yield {"package": package, "versions": versions, "rows": rows}
