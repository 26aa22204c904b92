"""One self-contained page, with no script: a cell is a link that shows its traceback."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

from packaging.version import Version

from firstbad.reports import facts, plots
from firstbad.reports.answer import Bisected, Context, ShownProbe, Swept
from firstbad.reports.facts import Fact
from firstbad.reports.markup import shortened

Cell = tuple[int, ShownProbe]
"""A probe, and the number of the section with its traceback."""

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


def answer_page(answer: Bisected | Swept, context: Context) -> str:
    script, cells = context.script, list(enumerate(answer.judged, 1))
    bisected = answer if isinstance(answer, Bisected) else None
    said = list(facts.finding(answer, script.name))
    if bisected:
        said += [Fact("signature", bisected.signature), facts.control(bisected)]
        said += facts.swap(bisected)
    said.append(Fact("pin meanwhile", facts.requirement(answer, script.name)))
    own = [(number, probe) for number, probe in cells if probe.repro == script.name]
    ran = (probe for _, probe in own if probe.logs)
    said += [fact for probe in islice(ran, 1) for fact in facts.machine(probe)]
    return render(
        "answer.html",
        title=facts.title(answer, script),
        message=bisected and bisected.message,
        lines=facts.in_full(said),
        notes=[facts.EMULATED, *answer.warnings] if answer.emulated else answer.warnings,
        images=[plots.as_image(plot) for plot in facts.plotted(answer, script.name)],
        timeline=list(_timeline(bisected, own)),
        matrices=[] if bisected else list(_matrices(cells)),
        cells=cells,
        listed=bool(bisected),
        suspects=bisected.suspects[:5] if bisected else (),
        script=script,
    )


def _timeline(answer: Bisected | None, cells: list[Cell]) -> Iterator[dict[str, Any]]:
    """Make a stop for each release that was run, and one for each stretch that was not."""
    shown: dict[str, Cell] = {}
    for number, probe in cells:
        failed = probe.version in shown and shown[probe.version][1].outcome == "fail"
        if probe.role not in ("control", "swap") and not failed:
            shown[probe.version] = (number, probe)
    marked = (answer.last_good, answer.first_bad, answer.first_fixed) if answer else ()
    marks = dict(zip(marked, ("last good", "first bad", "fixed"), strict=False))
    for ran, versions in groupby(answer.releases if answer else shown, shown.__contains__):
        if ran:
            yield from ({"cell": shown[one], "mark": marks.get(one)} for one in versions)
        else:
            yield {"cell": None, "skipped": list(versions)}


def _matrices(cells: list[Cell]) -> Iterator[dict[str, Any]]:
    for package in dict.fromkeys(probe.package for _, probe in cells):
        own = {(p.repro, p.version): (number, p) for number, p in cells if p.package == package}
        versions = sorted({version for _, version in own}, key=Version)
        repros = dict.fromkeys(repro for repro, _ in own)
        rows = [(repro, [own.get((repro, version)) for version in versions]) for repro in repros]
        yield {"package": package, "versions": versions, "rows": rows}
