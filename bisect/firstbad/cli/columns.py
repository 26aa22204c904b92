"""Print a table as aligned columns."""

from collections.abc import Iterable, Sequence

import click

from firstbad.model.basics.text import one_line


def table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows, of which the first is the header."""
    columns(zip(*rows, strict=True))


def columns(cells: Iterable[Sequence[object]]) -> None:
    """Print a table that is given column by column."""
    padded = []
    for column in ([*map(str, column)] for column in cells):
        shown = {cell: one_line(cell, 100) for cell in set(column)}
        width = max(map(len, shown.values()))
        shown = {cell: text.ljust(width) for cell, text in shown.items()}
        padded.append([shown[cell] for cell in column])
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    click.secho(lines[0], bold=True)
    if lines[1:]:
        print("\n".join(lines[1:]))
