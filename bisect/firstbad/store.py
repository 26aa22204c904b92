"""SQLite in, pandas out."""

from __future__ import annotations

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firstbad.digests import digest
from firstbad.errors import BadInput, MachineFault

if TYPE_CHECKING:
    import pandas as pd

_APPLICATION_ID = int.from_bytes(b"1bad")

COLUMNS = (
    "time",
    "repro",
    "package",
    "version",
    "role",
    "outcome",
    "error",
    "rank",
    "seconds",
    "device",
    "python",
    "lock",
    "released",
    "yanked",
    "signature",
    "logs",
    "traceback",
    "gpu",
)

_SCHEMA = (
    """CREATE TABLE probes (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL, attempt INTEGER NOT NULL,
        time TEXT NOT NULL, repro TEXT NOT NULL, package TEXT NOT NULL, version TEXT NOT NULL,
        role TEXT NOT NULL, outcome TEXT NOT NULL, error TEXT, rank INTEGER, seconds REAL NOT NULL,
        device TEXT NOT NULL, python TEXT, lock TEXT, released TEXT, yanked INTEGER NOT NULL,
        signature TEXT NOT NULL, logs TEXT, traceback TEXT REFERENCES tracebacks)""",
    "CREATE INDEX probes_by_key ON probes (key, attempt)",
    "CREATE TABLE evidence (probe INTEGER PRIMARY KEY REFERENCES probes, json TEXT NOT NULL)",
    "CREATE TABLE tracebacks (digest TEXT PRIMARY KEY, text TEXT NOT NULL)",
    """CREATE TABLE answers (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, command TEXT NOT NULL, repro TEXT NOT NULL,
        origin TEXT NOT NULL, json TEXT NOT NULL)""",
    # Release lists and resolutions: what could be asked again, were the index at hand.
    "CREATE TABLE memos (key TEXT PRIMARY KEY, json TEXT NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)

_STEPS = (_SCHEMA, ("ALTER TABLE probes ADD COLUMN gpu TEXT",))
"""What leads from nothing to format 1, and from each format to the next."""
FORMAT = len(_STEPS)
_TABLES = {"probes", "evidence", "tracebacks", "answers", "memos"}
_PART = 10_000


@dataclass(frozen=True)
class Stored:
    id: int
    logs: str | None
    evidence: dict[str, Any] | None


class Store:
    """One file, safe to share among threads and processes.

    It keeps SQLite's rollback journal, since write-ahead logging fails on clusters' shared disks.
    """

    def __init__(self, home: Path, create: bool = True) -> None:
        """Without `create`, nothing is written, and an older format is read as it is."""
        self.path = home / "results" / "firstbad.db"
        self._lock = threading.Lock()
        if create:
            self.path.parent.mkdir(parents=True, exist_ok=True)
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

    def add_probe(
        self, key: str, attempt: int, row: Mapping[str, Any], evidence: Mapping[str, Any] | None
    ) -> None:
        """`row` has a value for each of COLUMNS but the time."""
        with self._transaction(write=True) as db:
            values = {name: row[name] for name in COLUMNS[1:]}
            values |= {"key": key, "attempt": attempt, "time": _now()}
            values["traceback"] = _keep_traceback(db, row["traceback"])
            marks = ", ".join(f":{name}" for name in values)
            added = db.execute(f"INSERT INTO probes ({', '.join(values)}) VALUES ({marks})", values)
            if evidence is not None:
                db.execute(
                    "INSERT INTO evidence VALUES (?, ?)", (added.lastrowid, json.dumps(evidence))
                )

    def find_probes(self, key: str, attempt: int) -> list[Stored]:
        """Newest first."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT id, logs, json FROM probes LEFT JOIN evidence ON probe = id"
                " WHERE key = ? AND attempt = ? ORDER BY id DESC",
                (key, attempt),
            )
            return [Stored(id, logs, text and json.loads(text)) for id, logs, text in rows]

    def rejudge(self, id: int, row: Mapping[str, Any]) -> None:
        """The table shows each probe as it was last judged; its evidence never changes."""
        judged = [row[name] for name in ("outcome", "error", "rank", "signature")]
        with self._transaction() as db:
            query = "SELECT outcome, error, rank, signature FROM probes WHERE id = ?"
            if list(db.execute(query, (id,)).fetchone()) == judged:
                return
        with self._transaction(write=True) as db:
            db.execute(
                "UPDATE probes SET outcome = ?, error = ?, rank = ?, signature = ?, traceback = ?"
                " WHERE id = ?",
                (*judged, _keep_traceback(db, row["traceback"]), id),
            )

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

    def latest_answer(
        self, repro: str, origin: str | None, command: str | None = None
    ) -> dict[str, Any] | None:
        """For the script at `origin`; without one, for any script of that name."""
        with self._transaction() as db:
            row = db.execute(
                "SELECT json, time FROM answers WHERE command = coalesce(:command, command)"
                " AND (origin = :origin OR (:origin IS NULL AND repro = :repro))"
                " ORDER BY id DESC LIMIT 1",
                {"repro": repro, "origin": origin, "command": command},
            ).fetchone()
            return json.loads(row[0]) | {"time": row[1]} if row else None

    def table(self, tracebacks: bool = True) -> pd.DataFrame:
        import pandas as pd

        names = [name for name in COLUMNS if tracebacks or name != "traceback"]
        with self._transaction() as db:
            have = {row[1] for row in db.execute("PRAGMA table_info(probes)")}
            wanted = ", ".join(name if name in have else "NULL" for name in names)
            rows = db.execute(f"SELECT {wanted} FROM probes ORDER BY id")
            parts = [_columns(names, part) for part in iter(lambda: rows.fetchmany(_PART), [])]
            texts = dict(db.execute("SELECT digest, text FROM tracebacks")) if tracebacks else {}
        table = pd.concat(parts or [_columns(names, [])], ignore_index=True)
        if tracebacks:
            # Plain objects, so that probes with the same traceback share one string.
            kept = table["traceback"].tolist()
            table["traceback"] = pd.Series([texts.get(name) for name in kept], dtype=object)
        return table

    def _open(self, upgrade: bool) -> None:
        with self._transaction() as db:
            version = self._format(db)
        if version < FORMAT and (upgrade or not version):
            with self._transaction(write=True) as db:
                for step in _STEPS[self._format(db) :]:
                    for statement in step:
                        db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT}")

    def _format(self, db: sqlite3.Connection) -> int:
        """0 for a new file."""
        names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        (owner,) = db.execute("PRAGMA application_id").fetchone()
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if (names or version) and owner != _APPLICATION_ID:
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
    """Through Arrow, which is quicker at it, and gives every part the same types."""
    import pandas as pd
    import pyarrow as pa

    kinds = {"rank": pa.int64(), "seconds": pa.float64(), "yanked": pa.int8()}
    moment = pa.timestamp("us", "UTC")
    casts = {"time": moment, "released": moment, "yanked": pa.bool_()}
    columns = {}
    for name, values in zip(names, list(zip(*rows, strict=True)) or [()] * len(names), strict=True):
        column = pa.array(values, kinds.get(name, pa.large_string()))
        columns[name] = column.cast(casts[name]) if name in casts else column
    table: pd.DataFrame = pa.table(columns).to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype()}.get
    )
    return table


def _keep_traceback(db: sqlite3.Connection, text: str | None) -> str | None:
    if not text:
        return None
    name = digest(text)[:20]
    db.execute("INSERT OR IGNORE INTO tracebacks VALUES (?, ?)", (name, text))
    return name


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
