"""A report's commands, for a command line."""

import re
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

import firstbad


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python -m good.job", "python"),
        ("python -c 'import lib; lib.work()'", "python"),
        ("uv run --directory good --env-file a.env job.py", "job"),
    ],
)
def test_they_run_in_the_projects_own_folder(lab, monkeypatch, command, name):
    lab.history(".B")
    project = lab.folder / "project"
    for folder in ("good", "out"):
        (project / folder).mkdir(parents=True)
    monkeypatch.chdir(project)
    body = "import lib\nopen(__file__.replace('job.py', '../out/log'), 'w')\nlib.work()"
    (project / "good/job.py").write_text(body)
    (project / "good/a.env").write_text("# none\n")
    lab.bisect(None, command=command, package="lib", good="1.0.0")
    monkeypatch.setenv("UV_DEFAULT_INDEX", lab.index.url)
    monkeypatch.setenv("PATH", str(Path(find_uv_bin()).parent), prepend=":")
    good, bad = (
        subprocess.run(["sh", "-ec", commands], capture_output=True, text=True)
        for commands in re.findall(r"(?s)```sh\n(.*?)```", firstbad.report(name, home=lab.home))
    )
    assert good.returncode == 0, good.stderr
    assert bad.returncode and "the bug" in bad.stderr
    assert not (project / "good/.venv").exists() or "good" not in command
