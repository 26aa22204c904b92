"""Markdown in which text from a repro stays text."""

import re
from collections.abc import Iterable, Sequence

from firstbad.model.basics.text import one_line


def words(text: str, width: int = 1000) -> str:
    """Escape running text: no markup, no HTML, no mention of a user or an issue."""
    escaped = re.sub(
        r"^>|[\\`*\[\]<|~$&#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", one_line(text, width)
    )
    return escaped.replace("@", "@&#8203;")


def code(text: str | None, width: int = 400) -> str:
    line = one_line(text, width)
    ticks = _ticks(line, 1)
    pad = " " if len(ticks) > 1 else ""
    return f"{ticks}{pad}{line}{pad}{ticks}" if line else ""


def block(text: str, language: str = "text") -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def folded(summary: str, body: str) -> str:
    """Fold a body away under a summary, which is firstbad's own text."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lay out cells that are Markdown already. Bars are escaped, even inside a code span."""
    lines = [header, ["---"] * len(header), *rows]
    cells = ([re.sub(r"(?<!\\)\\*\|", r"\\|", cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def link(url: str | None) -> str:
    return f"<{url}>" if url and re.fullmatch(r"https?://[\w./#?=&%~:+-]+", url) else code(url)


def shortened(text: str, limit: int) -> str:
    """Keep a text's head and, since a traceback ends in its error, more of its tail."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 3], text[-(limit - limit // 3) :]
    return f"{head}\n[{len(text) - limit} characters left out]\n{tail}"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
