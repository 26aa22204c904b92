"""One self-contained page, with no script: a cell is a link that shows its traceback."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

from packaging.version import Version

from firstbad.reports import facts, plots
from firstbad.reports.answer import Answer, Blame, Context, ShownProbe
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


def answer_page(answer: Answer, context: Context) -> str:
    script, blame, cells = context.script, answer.blame, list(enumerate(answer.judged, 1))
    said = list(facts.finding(answer))
    if blame:
        said += [Fact("signature", blame.signature), facts.control(blame)]
        said += facts.swap(blame, answer.sides)
    said.append(Fact("pin meanwhile", answer.requirement))
    said.append(Fact("to confirm on the real thing", answer.confirm))
    own = [(number, probe) for number, probe in cells if probe.repro == answer.repro]
    ran = (probe for _, probe in own if probe.logs)
    said += [fact for probe in islice(ran, 1) for fact in facts.machine(probe)]
    return render(
        "answer.html",
        title=facts.title(answer, script),
        message=facts.message(answer),
        lines=facts.in_full(said),
        notes=(*facts.caveats(answer.probes), *answer.warnings),
        images=[plots.as_image(plot) for plot in answer.plots],
        timeline=list(_timeline(blame, own)),
        matrices=[] if blame else list(_matrices(cells)),
        cells=cells,
        listed=bool(blame),
        patch=answer.patch,
        suspects=() if answer.is_proved else answer.suspects[:5],
        script=script,
    )


def _timeline(blame: Blame | None, cells: list[Cell]) -> Iterator[dict[str, Any]]:
    """Make a stop for each release that was run, and one for each stretch that was not."""
    shown: dict[str, Cell] = {}
    for number, probe in cells:
        failed = probe.version in shown and shown[probe.version][1].outcome == "fail"
        if probe.role not in ("control", "swap") and not failed:
            shown[probe.version] = (number, probe)
    marked = (blame.last_good, blame.first_bad, blame.first_fixed) if blame else ()
    marks = dict(zip(marked, ("last good", "first bad", "fixed"), strict=False))
    for ran, versions in groupby(blame.releases if blame else shown, shown.__contains__):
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
