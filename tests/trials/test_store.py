import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

import firstbad
from firstbad import BadInput
from firstbad.model.evidence import Evidence
from firstbad.trials.formats import FORMAT


def test_a_changed_expect_rejudges_without_running(lab):
    lab.history("B")
    assert lab.run(lab.script()).outcome == "fail"
    probe = lab.run(lab.script(expect="nope", title="Two more lines in the header"))
    assert (probe.outcome, probe.cached) == ("other", True)
    line = lab.script(expect="nope", title="x").read_text().splitlines().index("lib.work()") + 1
    assert f'File "bug.py", line {line},' in probe.traceback
    assert lab.results()["outcome"].tolist() == ["other"]


@pytest.mark.parametrize(
    "change", ["script", "file", "args", "env", "passed", "ranks", "wheel", "companion", "rerun"]
)
def test_whatever_can_change_a_result_makes_it_run_again(lab, monkeypatch, change):
    lab.history(".")
    lab.index.add("dep", "1")
    (lab.folder / "conf.yaml").write_text("a")
    keys = {"files": ["conf.yaml"], "pass_env": ["NCCL_*"], "dependencies": ["lib", "dep"]}
    script = lab.script(**keys)
    assert not lab.run(script).cached
    assert lab.run(script).cached
    options = {"args": "-x", "env": {"A": "1"}, "ranks": 2, "rerun": True}
    {
        "script": lambda: lab.script("import lib  # edited", **keys),
        "file": lambda: (lab.folder / "conf.yaml").write_text("b"),
        "passed": lambda: monkeypatch.setenv("NCCL_P2P_DISABLE", "1"),
        "wheel": lambda: lab.index.add("lib", "1.0.0", "def work(): 'rebuilt'"),
        "companion": lambda: lab.index.add("dep", "1", "# rebuilt"),
    }.get(change, lambda: None)()
    assert not lab.run(script, **{k: v for k, v in options.items() if k == change}).cached


@pytest.mark.slow
def test_a_probe_is_reused_only_under_a_timeout_that_it_would_have_met(lab):
    lab.history(".")
    script = lab.script("import time; time.sleep(1)")
    runs = [lab.run(script, timeout=seconds) for seconds in (0.6, 0.5, 30, 20, 0.8)]
    assert [(probe.error, probe.cached) for probe in runs] == [
        ("Timeout", False),
        ("Timeout", True),
        (None, False),
        (None, True),
        ("Timeout", False),
    ]


def test_results_without_a_store_are_empty_and_create_nothing(lab):
    assert {"repro", "version", "outcome", "error", "traceback"} <= set(lab.results().columns)
    assert not lab.home.exists()


def test_filters_and_the_matrix(lab):
    lab.history(".B")
    lab.index.add("lib", "1.0.10", "def work(): pass")
    lab.sweep(lab.script(), lab.script("pass", name="fine"))
    assert len(lab.results(package="LIB", since="today", until="today")) == 6
    assert lab.results(repro="bug", outcome="fail")["version"].tolist() == ["1.0.1"]
    assert lab.results(until="2020-01-01").empty
    matrix = lab.results(matrix=True).loc["lib"]
    assert matrix.index.tolist() == ["1.0.0", "1.0.1", "1.0.10"]
    assert matrix.to_dict("list") == {"bug": ["pass", "fail", "pass"], "fine": ["pass"] * 3}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 99", "Upgrade firstbad"),
        ("PRAGMA application_id = 7", "not a firstbad store"),
        ("DROP TABLE memos", "is damaged"),
        ("UPDATE memos SET json = '{'", "is damaged"),
        (lambda data: b"not a database" * 100, "is damaged"),
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: data[:4096] + b"\xff" * (len(data) - 4096), "is damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused_and_left_alone(lab, damage, message):
    lab.probe("pass")
    path = lab.home / "results" / "firstbad.db"
    if isinstance(damage, str):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(damage)
    else:
        path.write_bytes(damage(path.read_bytes()))
    before = path.read_bytes()
    with pytest.raises(BadInput, match=message):
        lab.probe("pass")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE trials SET evidence = replace(evidence, '\"ok\"', '\"oj\"')",
        "UPDATE trials SET evidence = replace(evidence, 'ranks', 'ranhs')",
        "UPDATE trials SET evidence = '[1]'",
    ],
)
def test_evidence_that_does_not_fit_its_type_is_damage(lab, damage):
    lab.probe("pass")
    with contextlib.closing(sqlite3.connect(lab.home / "results" / "firstbad.db")) as db:
        db.executescript(damage)
    with pytest.raises(BadInput, match="is damaged"):
        lab.probe("pass")


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_store_of_each_released_format_opens_whole(lab, format):
    dump = Path(__file__).parents[1] / "fixtures" / f"store-format-{format}.sql"
    (lab.home / "results").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(lab.home / "results" / "firstbad.db")) as db:
        db.executescript(dump.read_text())
        (count,) = db.execute("SELECT count(*) FROM probes").fetchone()
        query = "SELECT evidence FROM trials" if format > 2 else "SELECT json FROM evidence"
        evidence = [json.loads(text) for (text,) in db.execute(query) if text]
    before = (lab.home / "results" / "firstbad.db").read_bytes()
    table = lab.results()
    assert len(table) == count
    assert set(table["outcome"]) == {"pass", "fail", "other", "unbuildable"}
    assert table[table["outcome"] == "fail"]["traceback"].str.contains("in work").all()
    assert all(len(Evidence.from_dict(one).ranks) in (1, 2) for one in evidence)
    path = lab.home / "results" / "firstbad.db"
    assert path.read_bytes() == before, "reading must not migrate it"
    assert lab.probe("pass", name="later").outcome == "pass"
    assert lab.results()[:count].equals(table)
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (FORMAT,)
        kept = db.execute("SELECT evidence FROM trials WHERE evidence NOT NULL ORDER BY id")
        assert [json.loads(text) for (text,) in kept][:-1] == evidence
    for form in ("md", "html"):
        assert "regression in one of lib 1.0.1 to 1.0.2" in firstbad.report(
            "bug", form, home=lab.home
        )
        assert "1.0.2 to 1.0.3" in firstbad.report("swept", form, home=lab.home)
