"""The table of probes, in each format."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING

import click

from firstbad.cli import draw
from firstbad.errors import BadInput
from firstbad.plain import plain

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = ["time", "repro", "package", "version", "role", "outcome", "device", "seconds", "error"]
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_CHUNK = 2000


def write(table: pd.DataFrame, form: str, matrix: bool, wrapped: bool) -> None:
    """To standard output, a part at a time, so that a large table is never held twice."""
    table = table.reset_index() if matrix else table
    parts = (table[start : start + _CHUNK] for start in range(0, len(table) or 1, _CHUNK))
    if form == "parquet":
        if sys.stdout.isatty():
            raise BadInput(
                "Parquet is binary. Send it to a file: --format parquet > probes.parquet"
            )
        sys.stdout.buffer.write(
            table.astype(dict.fromkeys({"traceback"} & {*table}, "category")).to_parquet(
                index=False
            )
        )
    elif form == "csv":
        for number, part in enumerate(parts):
            part.map(_inert).to_csv(sys.stdout, index=False, header=not number, lineterminator="\n")
    elif form == "json":
        name = json.dumps("matrix" if matrix else "probes")
        sys.stdout.write(f'{{"schema": 1, {name}: [' if wrapped else "[")
        for number, part in enumerate(parts):
            records = part.to_json(orient="records", date_format="iso", date_unit="s")
            sys.stdout.write("," * bool(number) + records[1:-1])
        sys.stdout.write("]}\n" if wrapped else "]\n")
    elif table.empty:
        click.echo("No stored probe matches.")
    else:
        if not matrix:
            times = table["time"].dt.tz_localize(None).astype(str).str[:16]
            table = table[_SHOWN].assign(time=times, seconds=table["seconds"].round(1))
        draw.table([list(table.columns), *table.astype(object).fillna("").to_numpy().tolist()])


def _inert(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * (cell.startswith(_FORMULA) or cell.lstrip().startswith(_FORMULA)) + plain(cell)
