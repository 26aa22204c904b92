"""A project's defaults, under `[tool.firstbad]` in its pyproject.toml."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from firstbad.commands.inputs.defaults import with_defaults
from firstbad.commands.inputs.table import COMMANDS
from support import suites

TEAM = """\
command = "python job.py"
with = ["lib"]
expect = "the bug"
good = "worked.txt"
home = "runs"
"""


@pytest.fixture
def project(lab):
    """Writes the table. The lab's `flags` then leave the home to it."""

    def write(table, encoding="utf-8", end="\n"):
        text = f'[project]\nname = "Zoë"\n\n[tool.firstbad]\n{table}\n'
        (lab.folder / "pyproject.toml").write_bytes(text.replace("\n", end).encode(encoding))
        return [flag for flag in lab.flags if not flag.startswith("--home")]

    (lab.folder / "job.py").write_text("import lib\nlib.work()\n")
    (lab.folder / "worked.txt").write_text("lib==1.0.0\n")
    return write


def merged(command, /, *repros, **typed):
    return with_defaults(COMMANDS[command], [str(one) for one in repros], typed)[0]


def environment(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)


@pytest.mark.slow
def test_a_team_types_why_alone_in_any_folder(lab, cli, project, monkeypatch):
    lab.history("..B")
    flags = project(TEAM)
    (lab.folder / "src").mkdir()
    code, out, err = cli("why", "--json", *flags)
    assert (code, json.loads(out)["culprits"][0]["first_bad"]) == (0, "1.0.2")
    assert err.startswith("Defaults from pyproject.toml: command, with, expect, good, home.\n")
    monkeypatch.chdir("src")
    code, out, err = cli("why", "--json", *flags)
    answer = json.loads(out)
    assert code == 0 and all(probe["cached"] for probe in answer["probes"])
    assert err.startswith("Defaults from ../pyproject.toml: ")
    assert "1.0.2" in cli("results")[1] and os.listdir() == []
    shrink = shlex.split(answer["next"][0])[1:]
    assert cli(*shrink, "--budget", "1s")[0] == 0
    assert (lab.folder / "src" / "small" / "job.py").exists()
    assert "1.0.2" in cli("report", "job.py")[1]


@pytest.mark.slow
def test_a_project_qualifies_a_release_by_its_own_tests(lab, cli, monkeypatch):
    lab.history(".B")
    files = suites.project(lab, "app", extras=["test"])
    files["test_it.py"] = suites.suite(works="import app; app.work()")
    files["pyproject.toml"] += (
        f'[tool.firstbad]\ncommand = "{suites.UNITTEST}"\nwith = [".[test]"]\n'
        '[tool.firstbad.qualify]\njunit = "out.xml"\n'
    )
    app = suites.write(lab.folder / "app", files)
    for folder, is_stored in ((app, False), (app / "src", True)):
        monkeypatch.chdir(folder)
        code, out, _ = cli("qualify", "lib==1.0.1", "--json", *lab.flags)
        assert code == 1 and {one["cached"] for one in json.loads(out)["probes"]} == {is_stored}
    assert [*app.rglob("out.xml")] == [app / "out.xml"]


@pytest.mark.parametrize("line", ["python job.py", "python -m job"])
def test_report_alone_is_of_the_files_command(lab, cli, project, monkeypatch, line):
    lab.history("B")
    flags = project(f'command = "{line}"\nwith = ["lib"]\nhome = "runs"\ntitle = "Ours broke"')
    assert cli("sweep", "--versions", "all", *flags)[0] == 0
    (lab.folder / "src").mkdir()
    for folder in (".", "src"):
        monkeypatch.chdir(folder)
        code, out, err = cli("report")
        assert code == 0 and "Ours broke" in out, err
    assert cli("report", "--no-config") == (2, "", "error: Missing argument 'REPRO'.\n")


def test_a_printed_line_means_what_it_says(lab, cli, project):
    lab.history(".xB")
    project('ranks = 2\n[tool.firstbad.run]\nin-env = "nowhere"')
    line = lab.bisect(lab.script(expect="the bug")).hint.next
    code, out, err = cli(*shlex.split(line)[1:], "--json")
    assert (code, json.loads(out)["cached"]) == (3, True) and "Defaults" not in err


def test_the_functions_take_no_defaults(lab, project):
    lab.history(".")
    project('args = ["--x"]\nnetwork = true')
    assert lab.run(lab.script("import sys; assert not sys.argv[1:]")).outcome == "pass"


def test_a_flag_wins_over_a_header_and_a_header_over_the_file(lab, project):
    project('timeout = 1\nranks = 2\ngpus = 0\nwith = ["dep"]\nenv = { A = "1", B = "1" }')
    script = lab.script(ranks=3, env={"A": "2"})
    assert merged("bisect", script, timeout=5.0, env=["C=3"]) == {
        "timeout": 5.0,
        "gpus": 0,
        "env": ["B=1", "C=3"],
    }


def test_with_adds_to_the_files_unless_it_is_empty(project):
    project(TEAM)
    assert merged("why", dependencies=["dep"])["dependencies"] == ["lib", "dep"]
    assert merged("why", dependencies=[])["dependencies"] == []


def test_what_describes_the_files_command_leaves_other_programs_alone(lab, project):
    project(TEAM + 'python = "3.11"\njobs = 2')
    always = {"home": "runs", "jobs": 2}
    assert merged("why", "wandb_fsdp") == merged("sweep", "wandb_fsdp", lab.script()) == always
    assert merged("why", lab.script()) == always | {"python": "3.11"}
    assert merged("qualify", downstream="x.toml").keys() == {*always, "python", "downstream"}
    other = merged("why", command="pytest")
    assert (other["dependencies"], other["good"], other.get("expect")) == (
        ["lib"],
        "worked.txt",
        None,
    )


def test_without_a_command_the_catalogue_is_still_left_alone(project):
    project('ranks = 4\nwith = ["lib"]\nas-of = 2024-05-19')
    assert merged("bisect", "wandb_fsdp") == merged("qualify") == {}
    assert merged("bisect", "job.py").keys() == {"ranks", "dependencies", "as_of"}


def test_a_top_level_key_is_only_for_commands_that_have_a_use_for_it(project):
    project(TEAM + 'package = "lib"\ntolerance = 0.1\n[tool.firstbad.qualify]\njunit = "out.xml"')
    assert merged("results") == merged("gc") == {"home": "runs"}
    assert "good" not in merged("bisect") | merged("shrink") | merged("run")
    assert merged("qualify").keys() == {"command", "dependencies", "expect", "home", "junit"}


def test_a_commands_table_wins_over_the_top_level(project):
    project(TEAM + '[tool.firstbad.bisect]\ngood = "1.0.0"\ncompare = "time"')
    found = merged("bisect")
    assert (found["good"], found["compare"], found.get("expect")) == ("1.0.0", "time", None)


def test_a_flag_displaces_a_default_that_it_excludes(project):
    environment(".venv")
    project(TEAM + 'in-env = ".venv"\npython = "3.11"')
    assert merged("why")["in_env"] == merged("run")["in_env"] == ".venv"
    assert "python" not in merged("run")
    assert "in_env" not in merged("why", bad="1") | merged("run", version="1")
    assert merged("run", version="1")["python"] == "3.11"
    assert "expect" not in merged("why", compare=["time"])


def test_a_switch_and_the_whole_file_can_be_turned_off(lab, cli, project):
    lab.history(".B.")
    flags = project('[tool.firstbad.bisect]\nfix = true\nexpect = "the bug"\nbad = "1.0.1"')

    def fixed(*more):
        out = cli("bisect", lab.script(), "--json", "--home", lab.home, *flags, *more)[1]
        return json.loads(out)["first_fixed"]

    assert [fixed(), fixed("--no-fix"), fixed("--no-config")] == ["1.0.2", None, None]


def test_a_project_is_found_from_a_subfolder(lab, project, monkeypatch):
    project('command = "pytest"\nwith = [".[test]"]\nrequirements = ["HEAD:r.txt"]')
    (lab.folder / "a" / "b").mkdir(parents=True)
    (lab.folder / "a" / "pyproject.toml").write_text("[tool.ruff]\n")
    monkeypatch.chdir("a/b")
    found = merged("why")
    assert (found["directory"], found["dependencies"]) == ("../..", ["../..[test]"])
    assert found["requirements"] == ["HEAD:../../r.txt"]
    assert "directory" not in merged("why", command="pytest")
    (lab.folder / "a" / ".git").mkdir()
    assert merged("why") == {}


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("network = true", "weakens the sandbox"),
        ("no_sandbox = true", "weakens the sandbox"),
        ('[tool.firstbad.report]\nwritable = ["."]', "weakens the sandbox"),
        ('exec-prefix = "env"', "outside the sandbox"),
        ('ray = "auto"', "never read from there"),
        ('pass-env = ["*"]', "never read from there"),
        ('cache = "c"', "never read from there"),
        ("max-disk = 0", "never read from there"),
        ('index-url = "http://127.0.0.1/simple"', "tool.uv.index"),
        ("rerun = true", "never read from there"),
        ('home = "../out"', "leads out of the project"),
        ('home = "link/x"', "leads out of the project"),
        ('home = ".git/hooks"', "leads out of the project"),
        ('html = "job.py"', "overwrites no code"),
        ('html = "~/a.html"', "leads out of the project"),
        ('requirements = ["../r.txt"]', "leads out of the project"),
        ('good = "link/r.txt"', "leads out of the project"),
        ('good = "."', "no virtual environment"),
        ('python = "./job.py"', "must be a version"),
        ('[tool.firstbad.diff]\ncommand = "echo $MINE"', "Pass --pass-env MINE"),
        ("timeot = 1", "not a known key. Did you mean timeout?"),
        ("in_env = '.venv'", "Did you mean in-env?"),
        ("[tool.firstbad.qualfy]", "Did you mean qualify?"),
        ("[tool.firstbad.run]\nfix = true", "run.fix under [tool.firstbad] is not a known key"),
        ('ranks = "2"', "must be a whole number"),
        ('pre = "yes"', "must be true or false"),
        ("good = 4.40", "in quotes"),
        ("with = [1]", "must be a string"),
        ('home = "open', "is not valid TOML"),
    ],
)
def test_what_is_unsafe_or_wrong_is_refused_by_name(lab, cli, project, monkeypatch, table, said):
    monkeypatch.setenv("MINE", "1")
    (lab.folder / "link").symlink_to(lab.folder.parent)
    flags = project(f'command = "python job.py"\n{table}')
    code, _, err = cli("diff", *flags)
    assert code == 2 and err.startswith("error: pyproject.toml") and said in err, err


@pytest.mark.parametrize("key", ['in-env = ".venv"', 'good = ".venv/bin/python"'])
def test_an_environment_that_came_with_the_clone_is_not_run(cli, project, key):
    environment(".venv")
    flags = project(f'command = "python job.py"\n{key}')
    subprocess.run(["git", "init", "-q"], check=True)
    assert len(merged("why")) == 2
    subprocess.run(["git", "add", "-f", ".venv"], check=True)
    code, _, err = cli("why", *flags)
    assert code == 2 and "came with the repository" in err


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_file_is_read_as_people_save_it(project, encoding, end):
    project(TEAM)
    clean = merged("why")
    project(TEAM, encoding, end)
    assert merged("why") == clean


@pytest.mark.parametrize("text", [b"[project", b"tool = 1", b"\0\xff\0", b"# [tool.firstbad]\n["])
def test_a_broken_file_without_our_table_stops_nothing(lab, cli, text):
    (lab.folder / "pyproject.toml").write_bytes(text)
    assert cli("results", "--home", lab.home) == (0, "No stored probe matches.\n", "")
