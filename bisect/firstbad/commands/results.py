"""`results`: the table of probes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from firstbad.commands.inputs.settings import home_folder
from firstbad.environments.versions import parse_version
from firstbad.model.dates import end_of, start_of
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.probe import Outcome
from firstbad.model.repro import name_of
from firstbad.trials.store import Store

if TYPE_CHECKING:
    import pandas as pd


def results(
    home: str | Path | None = None,
    *,
    repro: str | Sequence[str] = (),
    package: str | Sequence[str] = (),
    outcome: str | Sequence[str] = (),
    since: str | date | None = None,
    until: str | date | None = None,
    matrix: bool = False,
    tracebacks: bool = True,
) -> pd.DataFrame:
    """Return every stored probe with its traceback, oldest first.

    `since` and `until` are the days, both included, on which the probes ran. With `matrix`, the
    latest outcome of each repro (columns) on each release (rows). Without `tracebacks`, a large
    table takes half the memory.
    """
    wanted = {
        "repro": [name for given in _many(repro) for name in (given, Path(given).stem)],
        "package": [name_of(name) for name in _many(package)],
        "outcome": [_outcome(name) for name in _many(outcome)],
    }
    start = since and start_of(since, "--since")
    end = until and end_of(until, "--until")
    with contextlib.closing(Store(home_folder(home), create=False)) as store:
        table = store.table(tracebacks and not matrix)
    if matrix:
        # Controls and swaps say nothing of a release as its users got it.
        table = table[~table["role"].isin(["control", "swap", "trace", "measure"])]
    for column, values in wanted.items():
        if values:
            table = table[table[column].isin(values)]
    if start:
        table = table[table["time"] >= start]
    if end:
        table = table[table["time"] < end]
    return _matrix(table) if matrix else table.reset_index(drop=True)


def _matrix(table: pd.DataFrame) -> pd.DataFrame:
    latest = table.drop_duplicates(["repro", "package", "version"], keep="last")
    pivot = latest.pivot(index=["package", "version"], columns="repro", values="outcome")
    last = Version("9999!0")  # for commits
    return pivot.reindex(sorted(pivot.index, key=lambda r: (r[0], parse_version(r[1]) or last)))


def _many(value: str | Sequence[str]) -> Sequence[str]:
    return [value] if isinstance(value, str) else value


def _outcome(name: str) -> str:
    if name not in list(Outcome):
        hint = did_you_mean(name, Outcome)
        raise BadInput(f"--outcome must be one of {', '.join(Outcome)}.{hint}")
    return name
