"""`uv run` and its flags, and the tasks of pixi, PDM, Hatch and Pipenv."""

import ast
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

import firstbad
from firstbad import BadInput
from firstbad.commands.inputs.lines.command import parse_command
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.parts.unparse import in_folder
from firstbad.trials.supervisor import runners
from firstbad.trials.supervisor.runners.line import run_in
from firstbad.trials.supervisor.runners.stand_in import settings_in, write_stand_ins
from support.index import Index

PYPROJECT = """
[project]
name = "app"
version = "1"
dependencies = ["base"]
optional-dependencies = { viz = ["plots"], All = ["app[viz]", "more"] }
[dependency-groups]
dev = ["lint"]
test = ["checks", "app[viz]"]
[tool.uv.workspace]
members = ["libs/*"]

[tool.pdm.scripts]
_.env = { B = "shared" }
plain = "show a"
listed = { cmd = ["show", "a b", "{args}", "${B}"], env = { A = "${B}!" } }
piped = { shell = "show {args:none} | cat", working_dir = "sub", env_file = "vars.env" }
called = { call = "builtins:print('called')" }
pre_both = "show pre"
both = { composite = ["plain", "show last"], env = { A = "outer" } }
stops = { composite = ["false", "plain"] }
goes-on = { composite = ["false", "plain"], keep_going = true }
endless = { composite = ["endless"] }
train = "torchrun --nproc_per_node 2 t.py"

[tool.hatch.envs.default.scripts]
plain = "show a {args}"
[tool.hatch.envs.test]
env-vars = { A = "hatch" }
scripts.all = ["- false", "plain b {args:c}"]
"""
PIXI = """
[workspace]
channels = []
platforms = ["linux-64"]
[activation.env]
B = "active"
[tasks]
plain = "show a"
named = { cmd = "show {{ x }} {{y}}", args = ["x", { arg = "y", default = "d" }], cwd = "sub" }
first = { cmd = ["show", "a b"], depends-on = ["plain"], env = { A = "$B!" } }
both = { depends-on = ["first", "plain", { task = "named", args = ["q"] }] }
lines = "show 1\\nfalse\\nshow 2"
loops = "pixi run loops"
filtered = "show {{ pixi.platform | upper }}"
train = "torchrun --nproc_per_node 2 t.py"
[feature.gpu.tasks]
only = "show gpu"
[environments]
gpu = ["gpu"]
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "pixi.toml": PIXI,
    "Pipfile": '[scripts]\nplain = "show a"',
    "vars.env": "A='from file'\n",
    "r.txt": "listed==1\n",
    "t.py": "",
    "sub/r.txt": "inner\n",
    "sub/own.py": '# /// script\n# dependencies = ["declared"]\n# ///\n',
    "libs/one/pyproject.toml": '[project]\nname = "one"\nversion = "1"\n'
    "optional-dependencies.x = []\n[build-system]\nrequires = []\n",
    "env/pyvenv.cfg": "version_info = 3.9.2\n",
    "bin/show": '#!/bin/sh\nIFS=,\necho "${PWD##*/}:$A:$B:$*"',
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "top"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "bin/show").chmod(0o755)
    monkeypatch.chdir(folder)
    return folder


def load(command, **options):
    return load_repro(None, {"command": command, **options})


def test_every_flag_that_uv_lists_is_read_with_its_value():
    said = subprocess.check_output([find_uv_bin(), "run", "--help"], text=True)
    listed = re.findall(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", said)
    assert len(listed) > 70
    for *flags, value in listed:
        for flag in filter(None, flags):
            assert run_in(["uv", "run", flag, *["x"] * bool(value), "t", "-q"]).rest == ("t", "-q")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("uv -q run -qp3.11 -- t.py -m", "python t.py -m"),
        ("uv run -m --with x a.b", "python -m a.b"),
        ("uv run --script tool", "python tool"),
        ("pixi run -n -e gpu pytest", "pytest"),
        ("conda run --no-capture-output -p ./env python t.py", "python t.py"),
        ("pdm run python t.py", "python t.py"),
    ],
)
def test_the_command_is_found_after_the_flags(project, line, words):
    assert parse_command(line, project).words == tuple(words.split())


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("uv run t.py", ""),
        ("uv run --extra viz t.py", "base lint plots"),
        ("uv run --extra all --no-dev t.py", "base more plots"),
        ("uv run --all-extras --no-extra all --no-default-groups t.py", "base plots"),
        ("uv run --group test --no-group dev t.py", "base checks plots"),
        ("uv run --only-dev t.py", "lint"),
        ("uv run --all-groups t.py", "base checks lint plots"),
        ("uv run --no-project --extra viz t.py", ""),
        ("uv run --package one --extra x t.py", "libs/one[x]"),
        ("uv run --with-editable libs/one -w a,b t.py", "a b libs/one"),
        ("uv run --with ./libs/one[x] --with-requirements r.txt t.py", "libs/one[x] listed==1"),
        ("uv run --directory sub --with-requirements r.txt own.py", "declared inner"),
        ("cd sub && timeout 9 uv run --with-requirements=r.txt own.py", "declared inner"),
        ("uv sync --extra viz --no-dev; python t.py", "base plots"),
    ],
)
def test_the_packages_are_those_that_uv_would_install(project, line, wanted):
    repro = load(line)
    folders = [os.path.relpath(one.folder) + one.extras for one in repro.projects]
    assert sorted([*repro.dependencies, *folders]) == wanted.split()


def test_firstbads_own_flags_stand_over_the_lines(project):
    repro = load("uv run --only-dev -p 3.9 t.py", dependencies=["lint==2"], python="3.11")
    assert (repro.dependencies, repro.requires_python) == (("lint==2",), "")
    assert "--with lint --python 3.9" in in_folder(load("uv run --only-dev -p 3.9 t.py"), ".")


@pytest.mark.parametrize(
    ("request_", "admitted"),
    [
        ("3.10", "==3.10.*"),
        ("cpython@3.10.4", "==3.10.4"),
        ("'>=3.9,<3.11'", "<3.11,>=3.9"),
        ("/usr/bin/python3.12", "==3.12.*"),
        ("env/bin/python", "==3.9.*"),
    ],
)
def test_the_python_is_the_one_that_the_line_asks_for(project, request_, admitted):
    assert load(f"uv run --python {request_} t.py").requires_python == admitted


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("uv run --extra vis t.py", "no extra vis. Did you mean viz"),
        ("uv run --group tests t.py", "no group tests"),
        ("uv run --package two t.py", "no package two"),
        ("uv run --directory nowhere t.py", "nowhere, which is no folder"),
        ("uv run --env-file gone t.py", "gone, which is not there"),
        ("uv run -p pypy3.10 t.py", "no version of CPython"),
        ("uv run -p 3.9 t.py; uv run -p 3.10 t.py", "several Pythons"),
        ("pixi run named", "needs its argument x"),
        ("pixi run filtered", "only pixi can fill in"),
        ("pixi run loops", "runs itself"),
        ("pdm run endless", "runs itself"),
    ],
)
def test_a_line_that_cannot_run_is_refused_in_words(project, line, message):
    with pytest.raises(BadInput, match=message):
        load(line)


@pytest.mark.parametrize("runner", ["pixi", "pdm"])
def test_a_task_that_starts_a_launcher_is_taken_apart(project, runner):
    repro = load(f"{runner} run train --lr 1")
    assert (repro.launcher, repro.ranks, repro.command) == ("torchrun", 2, ("t.py", "--lr", "1"))
    assert load(f"{runner} run train | tee log").ranks == 2


# Each line of output is a folder, the variables A and B, and the arguments.
TASKS = [
    ("uv run --directory sub --env-file ../vars.env show x", "sub:from file::x"),
    ("A=mine uv run --env-file vars.env show", "top:mine::"),
    ("pixi run plain 'x y'", "top::active:a,x y"),
    ("pixi run named 1 -- z", "sub::active:1,d,z"),
    ("pixi run both", "top::active:a|top:active!:active:a b|sub::active:q,d"),
    ("pixi run lines", "top::active:1|failed"),
    ("pixi run only", "top::active:gpu"),
    ("pixi run 'show 1 && show 2'", "top::active:1|top::active:2"),
    ("pdm run plain x", "top::shared:a,x"),
    ("pdm run listed x y", "top:shared!:shared:a b,x,y,shared"),
    ("pdm run piped", "sub:from file:shared:none"),
    ("pdm run called", "called"),
    ("pdm run both x", "top::shared:pre|top:outer:shared:a,x|top:outer:shared:last,x"),
    ("pdm run --skip :pre,plain both", "top:outer:shared:last"),
    ("pdm run stops", "failed"),
    ("pdm run goes-on", "top::shared:a|failed"),
    ("hatch run test:all", "top:hatch::a,b,c"),
    ("pipenv run plain x", "top:::a,x"),
]


@pytest.mark.parametrize(("line", "printed"), TASKS)
def test_a_task_does_the_same_on_the_line_and_in_a_script(project, tmp_path, line, printed):
    write_stand_ins(tmp_path / "bin")
    folders = [tmp_path / "bin", project / "bin", Path(sys.executable).parent, os.defpath]
    variables = {"PATH": ":".join(map(str, folders)), "FIRSTBAD_RECORDS": str(tmp_path)}
    parsed = parse_command(line, project)
    for words, own in ((parsed.words, dict(parsed.env)), (["sh", "-c", line], {})):
        done = subprocess.run(words, env=variables | own, capture_output=True, text=True)
        lines = [*done.stdout.splitlines(), *["failed"] * bool(done.returncode)]
        assert ("|".join(lines), done.stderr) == (printed, "")


def test_a_file_of_variables_is_read_as_people_write_it():
    text = "# a=b\nexport A = 'x #$y'\nB=\"1\\n2\" # two\n\n"
    text += "C=http://h/?a&b#c # d\nD=${E}/${F:-g}\nG=\nG=2"
    assert settings_in(text, {"E": "e"}) == {
        "A": "x #$y", "B": "1\n2", "C": "http://h/?a&b#c", "D": "e/g", "G": "",
    }  # fmt: skip


def test_the_stand_ins_are_written_for_the_oldest_python_of_a_bundle():
    for path in Path(runners.__file__).parent.glob("*.py"):
        assert ast.parse(path.read_text(), feature_version=(3, 8))
        assert not re.search(r"remove(pre|suf)fix|strict=|from firstbad", path.read_text())


@pytest.mark.slow
@pytest.mark.soak
def test_a_line_with_all_of_it_is_bisected_and_bundled_without_its_variables(lab, project):
    lab.history(".B")
    for name in ("base", "lint", "plots"):
        lab.index.add(name, "1")
    (project / "vars.env").write_text("PLACE=an-unusual-word\n")
    (project / "sub/job.py").write_text("import lib, os, plots\nos.environ['PLACE'] and lib.work()")
    line = "uv run --directory sub --extra viz --env-file ../vars.env job.py"
    assert lab.bisect(None, command=line, package="lib", good="1.0.0").first_bad == "1.0.1"
    bundle = firstbad.bundle("job", lab.folder / "bundle", **lab.options)
    assert bundle.verified, bundle.message
    files = (path for path in bundle.path.rglob("*") if path.is_file())
    assert not any(b"an-unusual-word" in path.read_bytes() for path in files)


def test_an_index_on_the_line_stands_before_the_default_one(lab, project):
    lab.history(".")
    lab.index.add("private", "1", "raise SystemExit('the namesake')")
    (project / "t.py").write_text("import private")
    with contextlib.closing(Index()) as own:
        own.add("private", "1")
        line = f"uv run --index own={own.url} --with private t.py"
        assert lab.run(None, command=line, package="lib").outcome == "pass"


def test_a_failure_that_a_task_handles_fails_nothing(lab, project):
    lab.history(".")
    (project / "t.py").write_text("1 / 0")
    (project / "pixi.toml").write_text('[tasks]\ntry = "python t.py || true"')
    assert lab.run(None, command="pixi run try && echo done", package="lib").outcome == "pass"


def test_a_source_that_holds_for_an_extra_is_taken_with_it(lab, project):
    lab.history(".")
    lab.index.add("private", "1", "raise SystemExit('the namesake')")
    (project / "t.py").write_text("import private")
    with contextlib.closing(Index()) as own:
        own.add("private", "1")
        (project / "pyproject.toml").write_text(
            '[project]\nname = "app"\nversion = "1"\noptional-dependencies.gpu = ["private"]\n'
            '[tool.uv]\nsources.private = [{ index = "own", extra = "gpu" }]\n'
            f'index = [{{ name = "own", url = "{own.url}", explicit = true }}]'
        )
        assert lab.run(None, command="uv run --extra gpu t.py", package="lib").outcome == "pass"
