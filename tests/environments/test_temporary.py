"""Temporary folders after `kill -9`, each test in a temporary folder of its own."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from firstbad.environments.temporary import sweep, temporary_folder
from support.lab import alive, wait_for

OWNER = """
import sys
from firstbad.environments.temporary import temporary_folder
with temporary_folder("uv") as path:
    print(path, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def top(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def abandoned():
    with temporary_folder() as path:
        pass
    path.mkdir()
    return path


def test_a_folder_stays_while_its_owner_lives_and_goes_after(top):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER], text=True, **pipes) as owner:
        path = top / owner.stdout.readline().strip()
        (path / "closed" / "deep").mkdir(parents=True)
        (path / "closed").chmod(0)
        sweep()
        assert (path / "closed").exists()
        owner.kill()
    assert path.exists()
    subprocess.run([sys.executable, "-c", OWNER], input=b"", capture_output=True, check=True)
    assert not [*top.iterdir()]


def test_what_is_not_known_to_be_ours_stays(top, monkeypatch):
    dead, kept = abandoned(), top / "kept"
    (kept / "data").mkdir(parents=True)
    (dead / "link").symlink_to(kept)
    (top / dead.name.replace("-", "-link")).symlink_to(kept)
    for name in ("firstbad-a1b2c3d4", "firstbad-uv-a1b2c3d4", "firstbad-a1b2c3d4_elsewh"):
        (top / name).mkdir()
    before = {*top.iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: dead.stat().st_uid + 1)
        sweep()
    assert {*top.iterdir()} == before
    sweep()
    assert {*top.iterdir()} == before - {dead} and (kept / "data").exists()


def test_sweeps_at_any_moment_take_no_folder_that_is_in_use(top):
    def use(_):
        with temporary_folder() as path:
            (path / "file").touch()
            sweep()
            return (path / "file").exists()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(use, range(300)))
    assert not [*top.iterdir()]


@pytest.mark.slow
def test_the_next_command_clears_up_after_one_that_was_killed_whole(lab, top):
    lab.history(".")
    script = lab.script("import time\nopen('began', 'w')\ntime.sleep(600)")
    with lab.start("run", script, "--version", "1.0.0") as process:
        wait_for(lambda: any(top.glob("firstbad-*/work/began")))
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for one in reversed(family):
                act(one)
    wait_for(lambda: not any(alive(one.pid) for one in family))
    assert any(top.glob("firstbad-*"))
    assert lab.finish("run", lab.script(), "--version", "1.0.0")[0] == 0
    assert not any(top.glob("firstbad-*"))
