"""A program or a store made for a released firstbad keeps working."""

import contextlib
import io
import json
import os
import re
import sqlite3
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

import firstbad
from support import release

HERE = Path(__file__).parent
RETIRED = tomllib.loads((HERE / "retired.toml").read_text())
each_release = pytest.mark.parametrize("commit", [p.parent.name for p in HERE.glob("*/store.sql")])

HEADER = """\
# /// script
# requires-python = ">=3.9"
# dependencies = ["lib"]
# [tool.firstbad]
# package = "lib"
# good = "1"
# bad = "2"
# expect = ["a", "b"]
# expect-in = "work"
# control = ["--off"]
# hold = ["dep==1"]
# ranks = 1
# launcher = "torchrun"
# launcher-args = ["--standalone"]
# args = ["-v"]
# steps = [["save"], ["resume"]]
# files = ["bug.py"]
# env = { A = "1" }
# pass-env = ["HF_*"]
# timeout = 30
# title = "It broke"
# source = "https://example.invalid/1"
# ///
"""


@pytest.mark.slow
def test_flags_exit_codes_json_keys_names_and_attributes_are_only_added_to(lab):
    files = HERE.glob("*/interface.txt")
    promised = {line for file in files for line in file.read_text().splitlines()}
    assert promised
    gone, retired = promised - set(release.interface(lab)), "|".join(RETIRED)
    assert sorted(line for line in gone if not re.fullmatch(retired, line)) == []
    assert [one for one in RETIRED if not any(re.fullmatch(one, line) for line in gone)] == []


@pytest.mark.parametrize("step", sorted({*RETIRED.values()}))
def test_what_is_retired_has_its_upgrade_step(step):
    assert f"\n| {step}" in (HERE.parent.parent / "CHANGELOG.md").read_text()


def test_every_released_header_key_is_read(lab):
    lab.history(".")
    (lab.folder / "bug.py").write_text(HEADER)
    assert "no torchrun" in lab.run("bug.py").error


@pytest.fixture
def stored(lab, commit):
    """The rows of the release's store, which is now the lab's."""
    (lab.home / "results").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(lab.home / "results" / "firstbad.db")) as db:
        db.executescript((HERE / commit / "store.sql").read_text())
        query = "SELECT repro, version, role, outcome, device, error, text FROM probes"
        return db.execute(f"{query} LEFT JOIN tracebacks ON digest = traceback").fetchall()


def substance(report):
    """The code blocks and the table's rows. Their order and the words around them may change."""
    return set(re.findall(r"^(?:```(?s:.*?)^```|\| .*)$", report, re.MULTILINE))


@each_release
@pytest.mark.parametrize("migrated", [False, True])
def test_its_store_opens_whole_and_reports(lab, commit, stored, migrated):
    if migrated:
        assert lab.probe("pass", name="later").outcome == "pass"
    columns = ["repro", "version", "role", "outcome", "device", "error", "traceback"]
    table = lab.results()[columns].astype(object)[: len(stored)]
    assert [*table.where(table.notna(), None).itertuples(index=False, name=None)] == stored
    assert {"cpu-emulated", "cpu"} == set(table["device"])
    for name in release.REPORTED:
        then, now = (HERE / commit / f"{name}.md").read_text(), firstbad.report(name, home=lab.home)
        assert substance(now) >= substance(then)
        assert set(re.findall(r"\d+\.\d+\.\d+", then)) <= set(re.findall(r"\d+\.\d+\.\d+", now))
        assert "ValueError: the bug" in firstbad.report(name, "html", home=lab.home)
    assert "emulated on CPU" in firstbad.report("sharded", home=lab.home)


@pytest.fixture
def released(lab, commit):
    """Runs a command line with the release's own code, from the repository's history."""
    command = ["git", "archive", commit, "bisect"]
    archive = subprocess.run(command, cwd=HERE.parent.parent, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(lab.folder / "old", filter="data")
    variables = os.environ | {"PYTHONPATH": str(lab.folder / "old" / "bisect")}
    where = [sys.executable, "-c", "import firstbad; print(firstbad.__file__)"]
    assert str(lab.folder) in subprocess.check_output(where, env=variables, text=True)

    def run(*words):
        command = [sys.executable, "-m", "firstbad", *words, *lab.flags, "--json"]
        return json.loads(subprocess.run(command, env=variables, capture_output=True).stdout)

    return run


@pytest.mark.slow
@each_release
def test_what_it_left_in_its_store_and_cache_leads_to_the_same_answers(lab, released):
    def gist(answer):
        keys = ("status", "message", "first_fixed", "requirement", "affected", "rows", "culprits")
        locks = {(p["version"], p["lock"], p["outcome"]) for p in answer.get("probes", [answer])}
        return {key: answer.get(key) for key in keys}, locks

    release.prepare(lab)
    before = {name: released(*words) for name, words in release.command_lines.items()}
    for name, words in release.command_lines.items():
        (answer, locks), (then, locks_then) = gist(lab.finish(*words)[1]), gist(before[name])
        for key in ("rows", "culprits"):
            for row, row_then in zip(answer.pop(key) or [], then.pop(key) or [], strict=True):
                assert row_then.items() <= row.items(), name
        assert answer == then and locks >= locks_then, name


@each_release
def test_an_answer_from_before_a_header_key_existed_still_reports(lab, commit, stored):
    with contextlib.closing(sqlite3.connect(lab.home / "results" / "firstbad.db")) as db:
        db.executescript("UPDATE answers SET json = json_remove(json, '$.script.hold')")
    assert "firstbad bisect sharded.py\n" in firstbad.report("sharded", home=lab.home)
