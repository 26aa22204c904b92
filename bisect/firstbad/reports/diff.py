"""The answer of `diff` as a table of two sides, in Markdown and as an HTML page."""

from firstbad.model.answers.diff import Diff, Tensors
from firstbad.model.basics.text import counted
from firstbad.model.measure import COSTS, Curves, Measure, spelled
from firstbad.reports import facts, plots
from firstbad.reports.html import render
from firstbad.reports.markup import code, table, words

_MOST_CURVES = 4


def rows(result: Diff) -> list[tuple[str, str, str, str]]:
    """Lay out what differs, and then the costs that do not, under a header."""

    def row(one: Measure, note: str) -> tuple[str, str, str, str]:
        return one.name, spelled(one.good, one.unit), spelled(one.bad, one.unit), note

    return [
        ("", *result.labels, ""),
        *(row(one, one.note) for one in result.differences if one.unit != "text"),
        *(row(one, "too noisy to tell") for one in result.unclear),
        *(row(one, "no change") for one in result.unchanged if one.name in COSTS),
    ]


def said(result: Diff) -> list[facts.Fact]:
    same = facts.listed([one.name for one in result.unchanged if one.name not in COSTS])
    parting = facts.divergence(result.first_divergence) if result.first_divergence else ()
    texts = (
        facts.Fact(one.name, f"{label}: {spelled(text, '')}")
        for one in result.differences
        if one.unit == "text"
        for label, text in zip(result.labels, (one.good, one.bad), strict=True)
    )
    traced = facts.Fact("tensors", _tensors(result.tensors) if result.tensors else "")
    return [*texts, facts.Fact("the same", same), traced, *parting, *map(facts.lead, result.leads)]


def _tensors(found: Tensors) -> str:
    if not found.compared:
        return f"not compared. {found.note}"
    amount = f"{found.compared:,} over {counted(found.steps, 'step')} ({', '.join(found.phases)})"
    verdicts = {True: "they match", False: "they differ", None: "no difference shows"}
    return f"{verdicts[found.matched]}: {amount}. {found.note}".strip()


def parted(result: Diff) -> list[Curves]:
    return [curves for curves in result.curves if curves.parts_at][:_MOST_CURVES]


def markdown(result: Diff) -> str:
    header, *lines = ([words(cell) for cell in row] for row in rows(result))
    bullets = facts.in_full(said(result))
    parts = [
        f"# {words(result.repro)}, {words(' against '.join(result.labels))}: {result.status}",
        *map(words, (result.message, *result.warnings)),
        table(header, lines) if lines else "",
        "\n".join(f"- **{words(label)}:** {code(text, 1000)}" for label, text in bullets),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def page(result: Diff) -> str:
    return render(
        "diff.html",
        title=f"{result.repro}: {' against '.join(result.labels)}",
        message=result.message,
        rows=rows(result),
        lines=facts.in_full(said(result)),
        notes=result.warnings,
        images=[plots.as_image(curves) for curves in parted(result) or result.curves[:1]],
        cells=(),
    )
