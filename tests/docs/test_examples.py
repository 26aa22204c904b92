"""The commands of the README and the tutorial run, on the public index, and print what is shown."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import manual

README = manual.ROOT / "README.md"
TUTORIAL = manual.ROOT / "docs" / "tutorial.md"
WRAPPER = """#!/bin/sh
case "$*" in
    why* | shrink* | *--bundle*) set -- "$@" --cache {cache} ;;  # those that build environments
esac
exec {real} "$@" --home {home}
"""


def check_without_running(command):
    """Check a command that installs firstbad, needs torch or runs these tests, if it is one."""
    script = (manual.ROOT / ".ci/run").read_text()
    ci = [line.strip().partition(" --home")[0] for line in script.splitlines()]
    match command.words:
        case ["pip", "install", "."]:
            project = tomllib.loads((manual.ROOT / "pyproject.toml").read_text())["project"]
            assert "firstbad" in project["scripts"]
        case ["pip", "install", "nox"]:
            assert any(line.endswith("pip install --quiet nox") for line in ci)
        case ["firstbad", "why", "--from", report]:  # tests/e2e/test_miniatures.py runs it
            assert (manual.ROOT / report).exists()
        case ["nox", *_]:
            assert shlex.join(command.words) in ci, "CI does not run this"
        case _:
            return False
    return True


def follow(page, folder, variables):
    """Do as a page says. A block of text is what the last block of commands printed."""
    printed, needs_torch = "", False
    for language, text in manual.blocks(page):
        if language == "python":
            (folder / "app.py").write_text(text)
        elif language == "sh":
            printed = "".join(run(one, folder, variables) for one in manual.commands(text))
            needs_torch = "why --from" in text
        else:
            assert language == "text"
            assert needs_torch or not [*manual.missing_lines(text, printed)], printed


def run(command, folder, variables):
    if check_without_running(command):
        return ""
    done = subprocess.run(
        command.line, shell=True, cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == command.exit_code, f"{command.line}\n{done.stderr}{done.stdout}"
    return done.stderr + done.stdout


@pytest.fixture
def variables(tmp_path, caches):
    """A reader's variables, with a `firstbad` that keeps its store out of this clone."""
    tools = Path(sys.executable).parent
    wrapper = tmp_path / "bin" / "firstbad"
    wrapper.parent.mkdir()
    places = {"real": tools / "firstbad", "home": tmp_path / "home", "cache": caches / "real"}
    wrapper.write_text(WRAPPER.format(**{name: shlex.quote(str(p)) for name, p in places.items()}))
    wrapper.chmod(0o755)
    path = os.pathsep.join([str(wrapper.parent), str(tools), os.environ["PATH"]])
    inherited = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    return inherited | {"PATH": path}


@pytest.mark.slow
def test_the_readme_and_the_tutorial_run_as_shown(tmp_path, variables):
    """They are one test, so that they share a store and their downloads."""
    clone, empty = tmp_path / "clone", tmp_path / "empty"
    shutil.copytree(manual.ROOT / "examples", clone / "examples")
    follow(README, clone, variables)
    assert "(regression in werkzeug 3.0.0)" in (clone / "issue.md").read_text()

    empty.mkdir()
    follow(TUTORIAL, empty, variables)
    assert (empty / "small/app.py").read_text().endswith("# ///\nfrom flask import Flask\n")
    assert "(regression in werkzeug 3.0.0)" in (empty / "bundle/README.md").read_text()


def test_the_tutorial_shows_the_readmes_program():
    assert dict(manual.blocks(TUTORIAL))["python"] == (manual.ROOT / "examples/app.py").read_text()


@pytest.mark.parametrize(
    ("shown", "missing"),
    [("one\nthree", []), ("two ...", []), ("two", ["two"]), ("three\none", ["one"])],
)
def test_shown_lines_must_be_printed_whole_and_in_order(shown, missing):
    assert [*manual.missing_lines(shown, "one\ntwo more\nthree\n")] == missing
