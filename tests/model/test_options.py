"""The table of options, and what is derived from it."""

import inspect
import runpy
import subprocess
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import firstbad
from firstbad.commands.inputs.settings import read_settings
from firstbad.commands.inputs.shared import SHARED
from firstbad.commands.inputs.table import COMMANDS
from firstbad.model.options import kinds
from firstbad.model.options.row import PROBING, keyed, option
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock, Pin, Python
from firstbad.model.repro import File, Launcher, Repro
from firstbad.model.sandbox import Rights
from firstbad.model.trial import Instrument, Interpreter, Trial

ROOT = Path(__file__).parents[2]
LOCK = Lock(Python("3.11.0", "python"), (Pin("lib", "1"),), None)
FILE = File("a.txt", b"1")
TRIAL = Trial(Repro(files=(FILE,)), Candidate("lib", "1"), LOCK, None, {}, {})


def name_of(change):
    return next(iter(change))


def test_what_is_generated_is_up_to_date():
    pages = runpy.run_path(str(ROOT / "tools" / "reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text() != text]
    assert not stale, "Run `nox -s docs`."


@pytest.mark.parametrize(
    "change",
    [
        {"filename": "b.py"},
        {"script": "pass"},
        {"files": (replace(FILE, name="b.txt"),)},
        {"files": (replace(FILE, content=b"2"),)},
        {"files": (replace(FILE, executable=True),)},
        {"empty_folders": ("out",)},
        {"command": ("pytest",)},
        {"args": ("-v",)},
        {"steps": (("save",), ("resume",))},
        {"launcher": Launcher.TORCHRUN},
        {"launcher_args": ("--standalone",)},
        {"ranks": 2},
        {"env": (("A", "1"),)},
        {"pass_env": ("A",)},
        {"gpus": 0},
        {"gpu_memory": 8.0},
        {"compare": "time"},
        {"keep": ("*.json",)},
    ],
    ids=name_of,
)
def test_what_changes_a_repros_run_changes_its_key(change):
    assert replace(TRIAL, repro=replace(TRIAL.repro, **change)).key != TRIAL.key


@pytest.mark.parametrize(
    "change",
    [
        {"candidate": Candidate("other", "1")},
        {"candidate": Candidate("lib", "2")},
        {"lock": replace(LOCK, pins=(Pin("lib", "2"),))},
        {"existing": Interpreter(Path("python"), Path("site"))},
        {"passed": {"A": "1"}},
        {"is_logged_in": True},
        {"gpu": "H100"},
        {"instruments": {Instrument.CAPTURE: "1"}},
        {"machine": {"driver": "1"}},
        {"only": ("test_a",)},
        {"rights": Rights(network=True)},
        {"is_a_try": True},
        {"attempt": 1},
        {"settings": {"new": 1}},
    ],
    ids=name_of,
)
def test_where_and_how_it_runs_changes_its_key(change):
    assert replace(TRIAL, **change).key != TRIAL.key


def test_the_number_of_gpus_and_the_control_change_the_key():
    real = replace(TRIAL, gpu="H100", repro=Repro(control=("--off",)))
    assert replace(real, repro=replace(real.repro, setup=2)).key != real.key
    assert replace(real, control=True).key != real.key


def test_what_only_judges_a_run_leaves_its_key():
    judged = replace(TRIAL.repro, name="b", expect=("x",), good="1", timeout=1.0, title="It broke")
    assert replace(TRIAL, repro=judged).key == TRIAL.key
    assert read_settings({"jobs": 2, "rerun": True, "as_of": "today"}).keyed == {}


def test_a_new_option_is_in_the_key_once_it_is_used():
    @dataclass(frozen=True)
    class More:
        seed: int | None = option(kinds.whole(0), "A seed.")

    assert (keyed(More(), More), keyed(More(0), More)) == ({}, {"seed": 0})


def test_each_field_of_a_repro_is_in_one_of_its_parts():
    parts = {one.name for part in Repro.__bases__ for one in fields(part)}
    assert parts == {one.name for one in fields(Repro)}


@pytest.mark.parametrize("name", [*PROBING, "results", "doctor", "gc", "new"])
def test_each_flag_is_a_keyword(name):
    parameters = inspect.signature(getattr(firstbad, name)).parameters
    rows = COMMANDS[name].keywords.keys() - {"format"}
    assert rows - (SHARED.keys() if name in PROBING else set()) <= parameters.keys()


def test_each_flag_of_report_is_a_keyword_of_one_of_its_two_functions():
    rows = COMMANDS["report"].keywords
    plain = {name for name, row in rows.items() if not row.needs} - {"bundle"}
    assert plain <= inspect.signature(firstbad.report).parameters.keys()
    assert (
        rows.keys() - {"bundle", "format"} <= inspect.signature(firstbad.bundle).parameters.keys()
    )


def test_nox_has_a_session_for_each_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "nox", MagicMock())
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")  # which the file removes
    sessions = runpy.run_path(str(ROOT / "noxfile.py"))["COMMANDS"]
    assert sessions == [(one.name, one.summary) for one in COMMANDS.values()]


@pytest.mark.parametrize("module", ["cli", "trials.supervisor.main"])
def test_the_table_is_light(module):
    code = f"import sys, firstbad.{module}; print({{'packaging', 'tomli_w'}} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
