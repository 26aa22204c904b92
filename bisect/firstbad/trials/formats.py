"""The store's layout, and the statements that lead to it from each older format."""

APPLICATION_ID = int.from_bytes(b"1bad")
FORMAT = 6

# The runner writes `trials`, and the ledger writes its verdicts on them to `probes`.
_SINCE_3 = (
    "CREATE TABLE trials (id INTEGER PRIMARY KEY, key TEXT NOT NULL, logs TEXT, evidence TEXT)",
    "CREATE INDEX trials_by_key ON trials (key)",
    """CREATE TABLE probes (
        id INTEGER PRIMARY KEY, trial INTEGER NOT NULL REFERENCES trials, time TEXT NOT NULL,
        repro TEXT NOT NULL, package TEXT NOT NULL, version TEXT NOT NULL, role TEXT NOT NULL,
        outcome TEXT NOT NULL, error TEXT, rank INTEGER, seconds REAL NOT NULL,
        device TEXT NOT NULL, python TEXT, lock TEXT, released TEXT, yanked INTEGER NOT NULL,
        signature TEXT NOT NULL, logs TEXT, traceback TEXT REFERENCES tracebacks, gpu TEXT,
        run TEXT, command TEXT, test TEXT, environment TEXT, position INTEGER, measures TEXT)""",
    "CREATE INDEX probes_by_trial ON probes (trial)",
)
_FROM_4 = tuple(
    f"ALTER TABLE probes ADD COLUMN {name} TEXT"
    for name in ("line", "change", "baseline", "detail", "concluded")
)
_FROM_3 = ("ALTER TABLE probes ADD COLUMN sandbox TEXT", *_FROM_4)
_NEW = (
    *_SINCE_3,
    *_FROM_3,
    "CREATE TABLE tracebacks (digest TEXT PRIMARY KEY, text TEXT NOT NULL)",
    """CREATE TABLE answers (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, command TEXT NOT NULL, repro TEXT NOT NULL,
        origin TEXT NOT NULL, json TEXT NOT NULL)""",
    # Release lists and resolutions: what could be asked again, were the index at hand.
    "CREATE TABLE memos (key TEXT PRIMARY KEY, json TEXT NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)
_FROM_2 = (
    "ALTER TABLE probes RENAME TO older",
    *_SINCE_3,
    "INSERT INTO trials SELECT id, key, logs, json FROM older LEFT JOIN evidence ON probe = id",
    """INSERT INTO probes SELECT id, id, time, repro, package, version, role, outcome, error, rank,
        seconds, device, python, lock, released, yanked, signature, logs, traceback, gpu,
        NULL, NULL, NULL, NULL, NULL, NULL FROM older""",
    "DROP TABLE evidence",
    "DROP TABLE older",
    *_FROM_3,
)
_FROM_1 = ("ALTER TABLE probes ADD COLUMN gpu TEXT", *_FROM_2)
# Format 6 has the tables of 5, and answers in a shape that 5's readers would take for damage.
UPGRADES = {0: _NEW, 1: _FROM_1, 2: _FROM_2, 3: _FROM_3, 4: _FROM_4, 5: (), 6: ()}
