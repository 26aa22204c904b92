"""Plot a measure over releases, and two curves with the point where they part."""

import base64
import io
import math
import statistics
from collections.abc import Sequence
from typing import Any

from firstbad.model.basics.text import one_line
from firstbad.model.measure import Curves, Spread

_GOOD, _BAD, _DIM = "#1b7f3b", "#c2233a", "#59636e"
_MOST_LABELS = 16


def as_text(plot: Spread | Curves, width: int, colour: bool) -> str:
    import plotext

    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(width, 14)
    plotext.theme("clear")
    if isinstance(plot, Spread):
        title, rows = _scaled(plot)
        runs = [(at, value) for at, (_, values) in enumerate(rows) for value in values]
        plotext.scatter(*zip(*runs, strict=True), marker="·")
        plotext.scatter(range(len(rows)), [statistics.median(v) for _, v in rows], marker="●")
        plotext.xticks(range(len(rows)), [one_line(label, 12) for label, _ in rows])
        plotext.xlim(-0.5, len(rows) - 0.5)
        plotext.title(f"{title}: · a run, ● the median")
    else:
        sides = zip(plot.labels, (plot.good, plot.bad), "ox", ("green", "red"), strict=True)
        for _, values, marker, shade in sides:
            if points := [(step, v) for step, v in enumerate(values, 1) if v is not None]:
                plotext.scatter(*zip(*points, strict=True), marker=marker, color=shade)
        last = max(len(plot.good), len(plot.bad))
        steps = sorted({*range(1, last + 1, -(-last // 8) or 1), plot.parts_at or 1})
        plotext.xticks(steps, list(map(str, steps)))
        plotext.xlim(0.5, last + 0.5)
        good, bad = plot.labels
        parting = f"; they part at {plot.parts_at}" if plot.parts_at else ""
        plotext.title(one_line(f"{plot.name} by step: o {good}, x {bad}{parting}", width - 12))
    text = str(plotext.build())
    lines = (text if colour else plotext.uncolorize(text)).splitlines()
    return "\n".join(line.rstrip() for line in lines).rstrip()


def as_image(plot: Spread | Curves) -> tuple[str, str]:
    """Return a description, and an SVG as a URL that holds it."""
    import warnings

    import matplotlib
    from matplotlib.figure import Figure

    # A user's text is no formula, and one answer gives one page.
    style: Any = {"text.parse_math": False, "svg.hashsalt": "firstbad", "svg.fonttype": "none"}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(7.5, 3.1), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e5e9ed")
        axes.ticklabel_format(axis="y", useOffset=False)
        title = _spread(axes, plot) if isinstance(plot, Spread) else _curves(axes, plot)
        axes.set_title(title, loc="left", fontsize=11)
        figure.savefig(data := io.BytesIO(), format="svg", metadata={"Date": None})
    return title, f"data:image/svg+xml;base64,{base64.b64encode(data.getvalue()).decode()}"


def _spread(axes: Any, plot: Spread) -> str:
    title, rows = _scaled(plot)
    for at, (_, values) in enumerate(rows):
        fanned = [at + 0.3 * (n / (len(values) - 1 or 1) - 0.5) for n in range(len(values))]
        axes.plot(fanned if len(values) > 1 else [at], values, ".", color=_DIM, alpha=0.55)
        axes.hlines(statistics.median(values), at - 0.3, at + 0.3, color="#0b5cad", linewidth=2)
    ticks = range(0, len(rows), math.ceil(len(rows) / _MOST_LABELS))
    labels = [one_line(rows[at][0], 14) for at in ticks]
    axes.set_xticks(ticks, labels, rotation=30 if len(labels) > 9 else 0)
    if plot.unit in ("s", "bytes"):
        axes.set_ylim(bottom=0)
    return f"{title}: each run, and the median"


def _curves(axes: Any, plot: Curves) -> str:
    sides = zip(plot.labels, (plot.good, plot.bad), (_GOOD, _BAD), ("o-", "x--"), strict=True)
    for label, values, shade, line in sides:
        points = [math.nan if value is None else value for value in values]
        style = line if len(values) <= 60 else line[1:]
        gaps = " (not finite where it has gaps)" if None in values else ""
        axes.plot(range(1, len(values) + 1), points, style, color=shade, label=label + gaps)
    if plot.parts_at:
        axes.axvline(
            plot.parts_at, color=_DIM, linestyle=":", label=f"step {plot.parts_at}: they part"
        )
    axes.locator_params(axis="x", integer=True)
    axes.set_xlabel("step")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return f"{one_line(plot.name, 60)} at each step"


def _scaled(plot: Spread) -> tuple[str, Sequence[tuple[str, list[float]]]]:
    """Return a title with the unit, and the values in that unit."""
    unit, scale = ("MB", 1e6) if plot.unit == "bytes" else (plot.unit, 1.0)
    rows = [(label, [value / scale for value in values]) for label, values in plot.releases]
    return one_line(plot.name, 40) + (f" ({unit})" if unit else ""), rows
