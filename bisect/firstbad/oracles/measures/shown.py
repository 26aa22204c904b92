"""Pick what to show of a comparison of values: the first change, or else how both sides end."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile

from firstbad.model.basics.digests import digest
from firstbad.model.basics.text import one_line
from firstbad.model.measure import Measure, Value, storable
from firstbad.model.secrets.given import masked, spellings
from firstbad.model.secrets.scanner import secrets_in
from firstbad.oracles.measures.cells import Cell, Kind, Row, numbers_in
from firstbad.oracles.measures.tables import Section, Source, Tables
from firstbad.oracles.measures.windows import TOKEN

_WIDTH, _BEFORE = 300, 100
_AROUND = 5000
"""Characters on each side of what is shown, in which a secret may begin or end."""


def typical(cells: Sequence[Cell]) -> Cell:
    numbers = numbers_in(cells)
    return statistics.median_low(numbers) if len(numbers) == len(cells) else cells[0]


def change(name: str, tables: Tables, section: Section, row: Row) -> Measure:
    if row.kind is Kind.STEP:
        good, bad = (_value(typical(cells)) for cells in row.groups)
        return Measure(name, "", good, bad, row.place, row.rank or 0)
    if row.kind is Kind.ORDER:
        return Measure(name, "text", "its lines in one order", "in another")
    pairs = zip(*(line or "" for line in row.lines), strict=False)
    common = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def part(source: Source, line: str | None) -> str | None:
        if line is None:
            return None
        at = common
        if row.kind is Kind.NUMBER:
            at = next(islice(TOKEN.finditer(line), row.place, None)).start()
        text = next((text for text in source.texts(section) if line in text), line)
        return _label(tables, section) + _excerpt(text, line, at)

    before, after = map(part, (group[0] for group in tables.groups), row.lines)
    return Measure(name, "text", before, after)


def last(name: str, tables: Tables, is_same: bool) -> Measure:
    """Show the last line or step of the first rank that has one."""
    sections = tables.sections[:1]
    ends: list[Value] = [None, None]
    count = 0
    for side, (source, *_) in enumerate(tables.groups):
        for one in (t for t in source.transcripts if (t.stream, t.rank) in sections and t.lines):
            *_, text = replace(one, pages=one.pages[-1:]).texts(source.folder)
            line, count = text.rpartition("\n")[2], one.lines
            ends[side] = _excerpt(text, line, 0) if tables.is_output else storable(float(line))
    if tables.is_output:
        lines = tables.groups[1][0].count()
        return Measure(name, "text", ends[0], ends[1], agreed=lines if is_same else None)
    rank = sections[0][1] or 0 if sections else 0
    return Measure(name, "", ends[0], ends[1], count, rank, agreed=count if is_same else None)


def _value(cell: Cell) -> Value:
    return float(cell) if isinstance(cell, float) else cell


def _label(tables: Tables, section: Section) -> str:
    stream, rank = section
    return f"[rank {rank}] " * bool(rank) + f"[{stream}] " * tables.is_an_aside(section)


def _excerpt(text: str, line: str, at: int) -> str:
    """Show the part of a line that has a place in it, without the secrets there."""
    start = text.rfind(line)
    around = text[max(start + at - _AROUND, 0) : start + at + _AROUND]
    # Two runs that print different tokens must still differ.
    names = {
        form: f"<secret x{digest(value)[:6]}>"
        for value in secrets_in(around)
        for form in spellings(value)
    }
    clean = masked(line, names)
    at = min(len(masked(line[:at], names)), len(clean))
    if at < _WIDTH - _BEFORE or len(clean) <= _WIDTH:
        return one_line(clean, _WIDTH)
    return "..." + one_line(clean[at - _BEFORE :], _WIDTH - 3)
