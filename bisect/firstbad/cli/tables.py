"""The table of probes, in each format."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from typing import Any

import click
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from firstbad.cli.columns import columns
from firstbad.model.basics.text import printable
from firstbad.model.errors import BadInput

_SHOWN = ["time", "repro", "package", "version", "role", "outcome", "device", "seconds", "error"]
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_ORDINARY = r"^( *[!-*,.-<>?A-~][ -~\n]*)?$"
"""A cell that `_inert` would leave as it is."""
_CHUNK = 5000


def write(table: pd.DataFrame, form: str, matrix: bool, wrapped: bool) -> None:
    """Write it to standard output, a part at a time, so that a large table is never held twice."""
    table = table.reset_index() if matrix else table
    if form == "parquet":
        _parquet(table)
    elif form == "csv":
        _csv(table)
    elif form == "json":
        name = json.dumps("matrix" if matrix else "probes")
        sys.stdout.write(f'{{"schema": 1, {name}: [' if wrapped else "[")
        for number, part in enumerate(_parts(table)):
            part = part.assign(**{name: _times(part[name], "T", "Z") for name in _dated(part)})
            sys.stdout.write(("," if number else "") + part.to_json(orient="records")[1:-1])
        sys.stdout.write("]}\n" if wrapped else "]\n")
    elif table.empty:
        click.echo("No stored probe matches.")
    else:
        if not matrix:
            times = _times(table["time"], " ", "").str[:16]
            some = (name for name in ("change", "test") if table[name].notna().any())
            shown = [*_SHOWN[:-1], *some, "error"]
            table = table[shown].assign(time=times, seconds=table["seconds"].round(1))
        columns([name, *table[name].fillna("").tolist()] for name in table)


def _parts(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table[start : start + _CHUNK] for start in range(0, len(table) or 1, _CHUNK))


def _dated(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes("datetimetz"))  # type: ignore[arg-type]


def _times(column: pd.Series[Any], between: str, after: str, unit: str = "s") -> pd.Series[Any]:
    """Spell times in UTC as pandas would, in a fraction of its time."""
    text = pa.array(column).cast(pa.timestamp(unit), safe=False).cast(pa.string())
    text = pc.binary_join_element_wise(pc.replace_substring(text, " ", between), after, "")
    return pd.Series(text.to_pylist(), index=column.index, dtype=object)


def _parquet(table: pd.DataFrame) -> None:
    import pyarrow.parquet as pq

    if sys.stdout.isatty():
        raise BadInput("Parquet is binary. Send it to a file: --format parquet > probes.parquet")
    schema = pa.Schema.from_pandas(table[:0], preserve_index=False)
    for number, field in enumerate(schema):
        if field.name == "traceback":
            schema = schema.set(number, field.with_type(pa.dictionary(pa.int32(), pa.string())))
        elif field.type == pa.null():  # a column of Python's own strings
            schema = schema.set(number, field.with_type(pa.large_string()))
    with pq.ParquetWriter(sys.stdout.buffer, schema) as writer:
        for part in _parts(table):
            writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False))


def _csv(table: pd.DataFrame) -> None:
    from pyarrow import csv

    units = {name: "us" if table[name].dt.microsecond.any() else "s" for name in _dated(table)}
    for number, part in enumerate(_parts(table)):
        part = part.assign(**{n: _times(part[n], " ", "+00:00", units[n]) for n in units})
        cells = pa.table([_cells(part[name]) for name in part], [*map(_inert, part.columns)])
        csv.write_csv(cells, sys.stdout.buffer, csv.WriteOptions(include_header=not number))


def _cells(column: pd.Series[Any]) -> Any:
    """Turn a column into text that is safe to open."""
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column.astype("string"))
    text = pa.chunked_array([pa.array(column)]).cast(pa.string()).combine_chunks()
    odd = pc.invert(pc.match_substring_regex(text, _ORDINARY)).fill_null(False)
    tamed = pa.array(map(_inert, text.filter(odd).to_pylist()), pa.string())
    return pc.replace_with_mask(text, odd, tamed)


def _inert(cell: str) -> str:
    """Put a quote before a cell that starts like a formula, which a spreadsheet would run."""
    if cell.startswith(_FORMULA) or cell.lstrip().startswith(_FORMULA):
        return f"'{printable(cell)}"
    return printable(cell)
