"""`results`: the table of probes."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from firstbad.commands.inputs.lines.names import goes_by, program_of
from firstbad.commands.inputs.settings import home_folder
from firstbad.environments.listing.versions import parse_version
from firstbad.model.basics.dates import end_of, start_of
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.probe import Outcome
from firstbad.model.repro import name_of
from firstbad.model.secrets.given import masked
from firstbad.model.secrets.scanner import secrets_in
from firstbad.oracles.tests import result_of
from firstbad.trials.store import Store

if TYPE_CHECKING:
    import pandas as pd

_OUTCOMES = {"regressed": "fail", "broke": "other", "untestable": "skip"}
"""What the matrix shows for a run that exited 0, by the change that `qualify` found."""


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
    tests: bool = False,
) -> pd.DataFrame:
    """Return every stored probe with its traceback, oldest first.

    `since` and `until` are the days, both included, on which the probes ran. With `matrix`, the
    latest outcome of each repro (columns) on each release (rows). Without `tracebacks`, a large
    table takes half the memory. With `tests`, a suite has a row for each of its tests.
    """
    packages = [name_of(name) for name in _many(package)]
    outcomes = [_outcome(name) for name in _many(outcome)]
    start = since and start_of(since, "--since")
    end = until and end_of(until, "--until")
    with contextlib.closing(Store(home_folder(home), create=False)) as store:
        table = _named(store.table(tracebacks and not matrix, trials=tests), _many(repro))
        if packages:
            table = table[table["package"].isin(packages)]
        if start:
            table = table[table["time"] >= start]
        if end:
            table = table[table["time"] < end]
        if tests:
            table = _by_test(table, store)
    table = table if matrix else _without_secrets(table)
    if outcomes:
        table = table[table["outcome"].isin(outcomes)]
    return _matrix(table, tests) if matrix else table.reset_index(drop=True)


def _without_secrets(table: pd.DataFrame) -> pd.DataFrame:
    """Scan the rows of formats 1 to 3, which have no `sandbox`. Later ones were stored clean."""
    older = table[table["sandbox"].isna()]
    for name in {"error", "traceback", "signature", "output"}.intersection(table):
        found = {text: secrets_in(text) for text in older[name].dropna().unique()}
        clean = {t: masked(t, dict.fromkeys(some, "<token>")) for t, some in found.items() if some}
        table = table.assign(**{name: table[name].replace(clean)}) if clean else table
    return table


def _named(table: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Keep the repros that are wanted. Commands that share a name go by their lines."""
    pairs = table[["repro", "line"]].dropna().drop_duplicates()
    commands = [(str(name), str(line)) for name, line in pairs.itertuples(index=False)]
    counts = Counter(name for name, _ in commands)
    apart = [line for name, line in commands if counts[name] > 1 and not _is_bare(name, line)]
    named = table.assign(repro=table["repro"].mask(table["line"].isin(apart), table["line"]))
    if not wanted:
        return named
    names = {*table["repro"].unique()}
    kept: set[str] = set()
    lines: set[str] = set()
    for given in wanted:
        own = names & {given, Path(given).stem}
        kept |= own
        for name, line in commands:
            words = shlex.split(line)
            is_its_program = given == program_of(words) and f"{name}.py" not in line
            if given == line or is_its_program or (not own and goes_by(given, words)):
                lines.add(line)
    return named[table["repro"].isin(kept) | table["line"].isin(lines)]


def _is_bare(name: str, line: str) -> bool:
    """Whether a line does no more than run the script that it is named after."""
    return bool(re.fullmatch(rf"python (\S*/)?{re.escape(name)}\.py", line))


def _by_test(table: pd.DataFrame, store: Store) -> pd.DataFrame:
    """Put a row for each test in the place of a suite's."""
    import pandas as pd

    rows = []
    for trial in table["trial"].dropna():
        run = store.cases(int(trial))
        for case in run.cases if run else ():
            failure = run and run.failure_of(case)
            said = (failure.error, failure.traceback) if failure else (None, None)
            rows.append((trial, case.id, (run and result_of(run, case.id)) or "skip", *said))
    own = pd.DataFrame(rows, columns=["trial", "test", "outcome", "error", "traceback"])
    own = own[[name for name in own if name in table]].astype({"trial": "Int64"})
    is_suite = table["trial"].isin(own["trial"])
    shared = table.drop(columns=[*own.columns[1:], "series", "output", "kept"], errors="ignore")
    both = pd.concat([table[~is_suite], shared.merge(own, on="trial")])
    return both.sort_values("trial", kind="stable")[table.columns].drop(columns="trial")


def _matrix(table: pd.DataFrame, tests: bool) -> pd.DataFrame:
    # Controls, swaps and patches say nothing of a release as its users got it.
    table = table[~table["role"].isin(["control", "swap", "trace", "measure"])]
    table = table[~table["environment"].isin(["patched"])]
    # Nor does a release among the packages of another, so that has a row of its own.
    moved = table["environment"].isin(["transplanted", "forced"]) & table["position"].isna()
    table = table.assign(version=table["version"].mask(moved, table["version"] + " (transplanted)"))
    if tests:
        table = table.assign(repro=table["test"].fillna(table["repro"]))
    else:
        table = _with_conclusions(table)
    latest = table.drop_duplicates(["repro", "package", "version"], keep="last")
    pivot = latest.pivot(index=["package", "version"], columns="repro", values="outcome")
    places = dict(zip(latest["version"], latest["position"].fillna(0), strict=True))

    def order(row: tuple[str, str]) -> tuple[str, int, Version]:
        version = parse_version(row[1].partition(" ")[0]) or Version("9999!0")
        return row[0], places[row[1]], version

    return pivot.reindex(sorted(pivot.index, key=order))


def _with_conclusions(table: pd.DataFrame) -> pd.DataFrame:
    """Order runs by when they were last judged, and let none pass that `qualify` did not."""
    meant = table["change"].map(_OUTCOMES)
    outcomes = table["outcome"].mask((table["outcome"] == "pass") & meant.notna(), meant)
    when = table["concluded"].fillna(table["time"])
    return table.assign(outcome=outcomes, time=when).sort_values("time", kind="stable")


def _many(value: str | Sequence[str]) -> Sequence[str]:
    return [value] if isinstance(value, str) else value


def _outcome(name: str) -> str:
    if name not in list(Outcome):
        hint = did_you_mean(name, Outcome)
        raise BadInput(f"--outcome must be one of {', '.join(Outcome)}.{hint}")
    return name
