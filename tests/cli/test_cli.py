import csv
import io
import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from firstbad.cli import commands

PROBE_KEYS = {"repro", "package", "version", "lock", "role", "outcome", "error", "rank"}
PROBE_KEYS |= {"cached", "seconds", "device"}


@pytest.mark.parametrize(
    ("version", "code", "outcome"),
    [
        ("1.0.0", 0, "pass"),
        ("v1.0.1", 1, "fail"),
        ("1.0.2", 3, "other"),
        ("1.0.3", 3, "unbuildable"),
    ],
)
def test_run(lab, cli, version, code, outcome):
    lab.history(".Bxu")
    got, out, _ = cli("run", lab.script(expect="bug"), "--version", version, "--json", *lab.flags)
    answer = json.loads(out)
    assert (got, answer["schema"], answer["outcome"]) == (code, 1, outcome)
    assert answer.keys() >= PROBE_KEYS


def test_bisect_for_a_person(lab, cli):
    lab.history(".B.")
    code, out, err = cli("bisect", lab.script(), "--fix", *lab.flags)
    assert code == 0
    assert out.rpartition("-search-")[0] == (
        "bug: found. lib 1.0.1 is the first bad one.\n"
        "  last good   1.0.0 (2024-01-01)\n"
        "  first bad   1.0.1 (2024-01-11)\n"
        "  fixed in    1.0.2 (2024-01-21)\n"
        "  learned     ValueError: the bug (at bug.py:10)\n"
        "  swap test   confirmed: nothing else moved\n"
        "  avoid with  lib!=1.0.1\n"
        "  error       ValueError: the bug\n"
        "  rank        0\n"
        "  device      cpu\n"
        "  logs        home/results/logs/bug/lib-1.0.1"
    )
    assert "Learned the signature from lib 1.0.1: ValueError: the bug" in err


def test_bisect_for_a_program(lab, cli):
    lab.history(".xB")
    code, out, _ = cli("bisect", lab.script(), "--expect", "the bug", "--json", *lab.flags)
    answer = json.loads(out)
    promised = {
        "schema": 1,
        "status": "range",
        "package": "lib",
        "last_good": "1.0.0",
        "first_bad": None,
        "candidates": ["1.0.1", "1.0.2"],
        "first_fixed": None,
        "fix_status": None,
        "confirmed": True,
        "companions": [],
        "confidence": None,
        "suspects": [],
    }
    assert (code, {key: answer[key] for key in promised}) == (3, promised)
    assert all(probe.keys() >= PROBE_KEYS for probe in answer["probes"])


def test_sweep(lab, cli):
    lab.history(".BB.")
    code, out, _ = cli("sweep", lab.script(), "--versions", "all", "--json", *lab.flags)
    assert (code, json.loads(out)["affected"]) == (0, {"bug": [["1.0.1", "1.0.2"]]})
    _, out, _ = cli("sweep", lab.script(), "--versions", "all", *lab.flags)
    assert "affected    1.0.1 to 1.0.2\n  avoid with  lib!=1.0.1,!=1.0.2" in out


def test_a_flags_value_may_start_with_a_dash(lab, cli):
    lab.history(".")
    script = lab.script("import sys; assert sys.argv[1:] == ['--fast']")
    assert cli("run", script, "--version", "1.0.0", "--args", "--fast", *lab.flags)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["bisect", "no_such_repro"], 2),
        (["bisect", "bug.py", "--ranks", "two"], 2),
        (["bisect", "bug.py", "--gud", "1"], 2),
        (["run", "bug.py"], 2),
        (["run", "bug.py", "--in-env", "bug.py"], 2),
        (["bisect", "bug.py"], 4),
    ],
)
def test_errors_are_one_line_and_one_json_object(lab, cli, arguments, code):
    lab.script()
    lab.index.sabotage = lambda path: 401
    got, out, err = cli(*arguments, "--json", *lab.flags)
    answer = json.loads(out)
    assert (got, answer) == (code, {"schema": 1, "status": "error", "message": answer["message"]})
    assert err == f"error: {answer['message']}\n"


def test_text_from_a_repro_stays_text(lab, cli):
    lab.history(".")
    script = lab.script(r"raise ValueError('\x1b]0;title\x07[red]x')", name="=cmd")
    _, out, err = cli("run", script, "--version", "1.0.0", *lab.flags)
    assert r"\x1b]0;title\x07[red]x" in out and "\x1b" not in out + err
    for form in ("table", "csv"):
        _, out, _ = cli("results", "--home", lab.home, "--format", form)
        assert "\x1b" not in out
    (row,) = csv.DictReader(io.StringIO(out))
    assert row["repro"] == "'=cmd"


def test_results_in_each_format(lab, cli):
    lab.history(".B")
    lab.sweep(lab.script())
    home = ("results", "--home", lab.home)
    assert [row["rank"] for row in json.loads(cli(*home, "--format", "json")[1])] == [None, 0]
    assert len(json.loads(cli(*home, "--json", "--outcome", "fail")[1])["probes"]) == 1
    assert cli(*home, "--matrix")[1].splitlines()[2].split() == ["lib", "1.0.1", "fail"]
    command = [sys.executable, "-m", "firstbad", *home, "--format", "parquet"]
    table = pd.read_parquet(io.BytesIO(subprocess.check_output(command)))
    assert table["traceback"].dtype == "category"
    assert table["traceback"][1].endswith("ValueError: the bug\n")


def test_csv_and_json_are_as_pandas_writes_them(lab, cli):
    lab.history(".Bu")
    lab.index.projects["lib"]["lib-1.0.1-py3-none-any.whl"]["upload-time"] = (
        "2024-01-11T01:02:03.456789Z"
    )
    lab.sweep(lab.script(name='é, "x"'))
    table, home = lab.results(), ("results", "--home", lab.home, "--format")
    ours, theirs = cli(*home, "csv")[1], table.to_csv(index=False)
    assert [*csv.reader(io.StringIO(ours))] == [*csv.reader(io.StringIO(theirs))]
    as_json = table.to_json(orient="records", date_format="iso", date_unit="s")
    assert json.loads(cli(*home, "json")[1]) == json.loads(as_json)


def test_list(cli):
    assert "wandb_fsdp" in cli("list")[1]
    assert "peft_fsdp" in [
        repro["name"] for repro in json.loads(cli("list", "--json")[1])["repros"]
    ]


def test_the_command_line_starts_without_heavy_imports():
    heavy = "{'pandas', 'requests', 'rich', 'jinja2'}"
    code = f"import sys, firstbad.cli, firstbad.commands.bisect; print({heavy} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("command", ["run", "bisect", "sweep", "culprit", "qualify"])
def test_help_lists_each_flag_once_and_the_commands_own_first(cli, command):
    code, out, _ = cli(command, "--help")
    listed = re.findall(r"^  (?:-h, )?(--[\w-]+)", out, re.MULTILINE)
    known = [name for one in commands.firstbad.commands[command].params for name in one.opts]
    assert code == 0
    assert sorted(listed) == sorted([name for name in known if name.startswith("--")] + ["--help"])
    assert out.index("  --json") < out.index("header's keys:") < out.index("  --expect")
    assert out.index("Environments:") < out.index("  --python") < out.index("probes run:")
