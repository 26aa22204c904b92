"""Keep evidence, verdicts, answers and memos in SQLite, and read the table into pandas."""

from __future__ import annotations

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firstbad.model.basics.digests import digest
from firstbad.model.errors import BadInput, MachineFault
from firstbad.model.evidence import Evidence
from firstbad.model.measure import COSTS, storable
from firstbad.trials.formats import APPLICATION_ID, FORMAT, UPGRADES

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "time", "repro", "package", "version", "role", "outcome", "error", "rank", "seconds", "device",
    "python", "lock", "released", "yanked", "signature", "logs", "traceback", "gpu",
    "run", "command", "test", "environment", "position", "sandbox",
    "line", "change", "baseline", "detail", "concluded",
)  # fmt: skip
_AMOUNTS = {"work_time" if name == "time" else name.replace("-", "_"): name for name in COSTS}
_TEXTS = ("series", "output", "kept")
"""With `_AMOUNTS`, the columns that are kept in `measures`."""
_JUDGED = ("outcome", "error", "rank", "signature", "traceback", "test")
_CONCLUSION = ("change", "baseline", "detail", "concluded")
_TABLES = {"probes", "tracebacks", "answers", "memos"}
_PART = 10_000


@dataclass(frozen=True)
class Result:
    """What came of a trial. It has no evidence if there was nothing to run."""

    id: int
    evidence: Evidence | None
    logs: Path | None
    cached: bool


@dataclass(frozen=True)
class Answered:
    repro: str
    origin: str
    command: str


class Store:
    """One file, safe to share among threads and processes.

    It keeps SQLite's rollback journal, since write-ahead logging fails on clusters' shared disks.
    """

    def __init__(self, home: Path, create: bool = True) -> None:
        """Open it. Without `create`, nothing is written, and an older format is read as it is."""
        self._home = home
        self.path = home / "results" / "firstbad.db"
        self._lock = threading.Lock()
        if create:
            is_new = not home.exists()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if is_new and home.name == ".firstbad":  # it lies in the user's project
                (home / ".gitignore").write_text("*\n")
        with self._translating():
            self._db = sqlite3.connect(
                self.path if create or self.path.exists() else ":memory:",
                timeout=120,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self._open(upgrade=create or not self.path.exists())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def add_result(self, key: str, evidence: Evidence | None, logs: Path | None) -> Result:
        text = evidence and json.dumps(evidence.to_dict())
        with self._transaction(write=True) as db:
            values = (key, self._relative(logs), text)
            added = db.execute("INSERT INTO trials VALUES (NULL, ?, ?, ?)", values)
        return Result(added.lastrowid or 0, evidence, logs, cached=False)

    def results(self, key: str) -> list[Result]:
        """Find what came of a trial, the newest first."""
        with self._transaction() as db:
            query = "SELECT id, evidence, logs FROM trials WHERE key = ? ORDER BY id DESC"
            rows = db.execute(query, (key,)).fetchall()
        with self.reading():
            read = {id: text and Evidence.from_dict(json.loads(text)) for id, text, _ in rows}
        return [Result(id, read[id], logs and self._home / logs, True) for id, _, logs in rows]

    def set_rows(self, rows: Mapping[int, Mapping[str, Any]]) -> None:
        """Write the table's row for each result's id. In a row that exists, only the verdict."""
        judged, names = ", ".join(_JUDGED), ("trial", "measures", *COLUMNS)
        marks = ", ".join(f":{name}" for name in _JUDGED)
        update = f"UPDATE probes SET ({judged}) = ({marks}) WHERE trial = :trial"
        insert = f"INSERT INTO probes ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        with self._transaction(write=True) as db:
            for id, given in rows.items():
                text, logs = given["traceback"], self._relative(given["logs"])
                name = digest(text)[:20] if text else None
                own = {"trial": id, "time": _now(), "logs": logs, "traceback": name}
                row = {**dict.fromkeys(names), **given, **own}
                if text:
                    db.execute("INSERT OR IGNORE INTO tracebacks VALUES (?, ?)", (name, text))
                if not db.execute(update, row).rowcount:
                    db.execute(insert, row)

    def conclude(self, ids: Sequence[int], change: str, baseline: str, detail: str | None) -> None:
        """Add to the rows of these results what came of comparing them with a baseline."""
        update = f"UPDATE probes SET ({', '.join(_CONCLUSION)}) = (?, ?, ?, ?) WHERE trial = ?"
        now = datetime.now(UTC).isoformat()
        with self._transaction(write=True) as db:
            db.executemany(update, [(change, baseline, detail, now, id) for id in ids])

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Take stored JSON that does not fit its type for damage."""
        try:
            yield
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._damaged(repr(error)) from None

    def memo(self, key: str) -> Any:
        with self._transaction() as db:
            row = db.execute("SELECT json FROM memos WHERE key = ?", (key,)).fetchone()
            return row and json.loads(row[0])

    def set_memo(self, key: str, value: object) -> None:
        with self._transaction(write=True) as db:
            db.execute("REPLACE INTO memos VALUES (?, ?)", (key, json.dumps(value)))

    def add_answer(self, command: str, repro: str, origin: str, answer: Mapping[str, Any]) -> None:
        with self._transaction(write=True) as db:
            db.execute(
                "INSERT INTO answers (time, command, repro, origin, json) VALUES (?, ?, ?, ?, ?)",
                (_now(), command, repro, origin, json.dumps(answer)),
            )

    def latest_answer(self, origin: str, command: str) -> dict[str, Any] | None:
        with self._transaction() as db:
            query = "SELECT json, time FROM answers WHERE origin = ? AND command = ?"
            row = db.execute(f"{query} ORDER BY id DESC LIMIT 1", (origin, command)).fetchone()
            return json.loads(row[0]) | {"time": row[1]} if row else None

    def answered(self) -> list[Answered]:
        """List what has answers, the latest first."""
        with self._transaction() as db:
            query = "SELECT repro, origin, command FROM answers GROUP BY repro, origin, command"
            return [Answered(*row) for row in db.execute(f"{query} ORDER BY max(id) DESC")]

    def cases(self, trial: int) -> Evidence | None:
        """Return the evidence behind a row of the table, if it has tests."""
        with self._transaction() as db:
            query = "SELECT evidence FROM trials WHERE id = ?"
            query += " AND json_array_length(evidence, '$.cases')"
            row = db.execute(query, (trial,)).fetchone()
        with self.reading():
            return Evidence.from_dict(json.loads(row[0])) if row else None

    def table(self, tracebacks: bool = True, trials: bool = False) -> pd.DataFrame:
        """Read the table. With `trials`, each row has the id that `cases` takes."""
        import pandas as pd

        names = [name for name in COLUMNS if tracebacks or name != "traceback"]
        names += ["trial"] if trials else []
        measured = [*_AMOUNTS, *(_TEXTS if tracebacks else ())]
        with self._transaction() as db:
            have = {row[1] for row in db.execute("PRAGMA table_info(probes)")}
            source = "measures" if "measures" in have else "NULL"
            wanted = ", ".join(
                [name if name in have else "NULL" for name in names]
                + [f"""json_extract({source}, '$."{_AMOUNTS.get(n, n)}"')""" for n in measured]
            )
            names += measured
            rows = db.execute(f"SELECT {wanted} FROM probes ORDER BY id")
            parts = [_columns(names, part) for part in iter(lambda: rows.fetchmany(_PART), [])]
            texts = dict(db.execute("SELECT digest, text FROM tracebacks")) if tracebacks else {}
        table = pd.concat(parts or [_columns(names, [])], ignore_index=True)
        if tracebacks:
            # Plain objects, so that probes with the same traceback share one string.
            kept = table["traceback"].tolist()
            table["traceback"] = pd.Series([texts.get(name) for name in kept], dtype=object)
        return table

    def _relative(self, logs: str | Path | None) -> str | None:
        return str(Path(logs).relative_to(self._home)) if logs else None

    def _open(self, upgrade: bool) -> None:
        with self._transaction() as db:
            version = self._format(db)
        if version < FORMAT and (upgrade or not version):
            with self._transaction(write=True) as db:
                for statement in UPGRADES[self._format(db)]:
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT}")

    def _format(self, db: sqlite3.Connection) -> int:
        """Read the file's format, which is 0 for a new one."""
        names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        (owner,) = db.execute("PRAGMA application_id").fetchone()
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if (names or version) and owner != APPLICATION_ID:
            raise BadInput(f"{self.path} is not a firstbad store. Move it, or use another --home.")
        if version > FORMAT:
            raise BadInput(
                f"{self.path} has format {version}, and this firstbad reads up to {FORMAT}. "
                "Upgrade firstbad, or use another --home."
            )
        if (names or version) and not (version > 0 and names >= _TABLES):
            raise self._damaged("a table or its format is missing")
        return version

    def _damaged(self, how: object) -> BadInput:
        return BadInput(
            f"{self.path} is damaged ({how}), and was left as it is. Move it away to "
            "start afresh, salvage it with sqlite3's .recover, or use another --home."
        )

    @contextlib.contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, self._translating(), self._db:
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield self._db

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except json.JSONDecodeError as error:
            raise self._damaged(error) from None
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self._damaged(error) from None
            raise MachineFault(f"Cannot use the store {self.path}: {error}.") from None


def _columns(names: Sequence[str], rows: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
    """Build a part of the table through Arrow, which gives every part the same types."""
    import pandas as pd
    import pyarrow as pa

    kinds = {"yanked": pa.int8()}
    kinds |= dict.fromkeys(("rank", "position", "trial"), pa.int64())
    kinds |= dict.fromkeys(("seconds", *_AMOUNTS), pa.float64())
    moment = pa.timestamp("us", "UTC")
    casts = {"time": moment, "released": moment, "concluded": moment, "yanked": pa.bool_()}
    columns = {}
    for name, values in zip_longest(names, zip(*rows, strict=True)):
        column = pa.array(values or (), kinds.get(name, pa.large_string()))
        columns[name] = column.cast(casts[name]) if name in casts else column
    nullable = {pa.int64(): pd.Int64Dtype()}
    table: pd.DataFrame = pa.table(columns).to_pandas(types_mapper=nullable.get)
    return table


def measures_of(evidence: Evidence | None) -> str | None:
    """Write the table's `measures`. A series of a rank other than 0 is named `loss@1`."""
    if not evidence:
        return None
    series = {
        f"{one.name}@{one.rank}" if one.rank else one.name: [*map(storable, one.values)]
        for one in evidence.series
    }
    texts = {"series": series, "output": "\n".join(evidence.output), "kept": evidence.artifacts}
    return json.dumps(evidence.costs | {name: text for name, text in texts.items() if text})


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
