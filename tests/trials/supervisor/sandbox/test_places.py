"""A probe runs in a copy of the user's folder, with a home of its own. Its paths still work."""

import pytest


@pytest.fixture
def project(lab, monkeypatch):
    """Runs code as a command, in `top/project`."""
    lab.history(".")
    folder = lab.folder / "top" / "project"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)

    def run(code, **options):
        (folder / "job.py").write_text(f"import os, pathlib, shutil, subprocess\n{code}\n")
        return lab.run(None, command="python job.py", package="lib", **options)

    run.folder = folder
    return run


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_what_lies_beside_the_folder_is_seen_watched_and_unharmed(project):
    code = """
assert open("../data/rows").read() == open("../notes").read() == "mine"
assert (pathlib.Path(__file__).resolve().parents[1] / "runs/last").read_text() == "mine"
shutil.rmtree("../runs")
os.makedirs("../runs")
open("../runs/last", "w").write("theirs")
assert os.path.samefile("../project/job.py", "job.py")
"""
    assert project(code).outcome == "fail"
    rows, _, last = (write(project.folder.parent / n) for n in ("data/rows", "notes", "runs/last"))
    assert project(code).outcome == "pass" and last.read_text() == "mine"
    rows.write_text("other")
    assert project(code).outcome == "fail"


def test_a_path_that_leads_further_up_is_no_failure(lab, project):
    write(lab.folder / "far-rows")
    probe = project("open('../../far-rows')")
    assert probe.outcome == "skip" and "../../far-rows is out of reach" in probe.error


def test_an_empty_folder_is_copied(project):
    assert project("open('out/logs/a', 'w')").outcome == "fail"
    (project.folder / "out/logs").mkdir(parents=True)
    assert project("open('out/logs/a', 'w')").outcome == "pass"


@pytest.mark.parametrize("order", [1, -1])
def test_a_write_by_one_name_that_a_read_by_the_other_misses_is_no_pass(project, order):
    written, read = ["result", write(project.folder / "result", "old")][::order]
    probe = project(f"open('{written}', 'w').write('new')\nassert open('{read}').read() == 'old'")
    assert probe.outcome == "skip" and "name the file in one way" in probe.error
    assert project(f"open('{read}').read()\nopen('{written}', 'w')").outcome == "pass"


def test_a_new_folder_or_mode_makes_a_stored_failure_stale(lab, project):
    tool = write(lab.folder / "tool", "#!/bin/sh\n")
    code = f"open('{lab.folder}/out/a', 'w')\nsubprocess.run('{tool}')"
    assert "FileNotFoundError" in project(code).error
    (lab.folder / "out").mkdir()
    assert "PermissionError" in project(code).error
    tool.chmod(0o755)
    assert project(code).outcome == "pass" and project(code).cached


def test_writable_holds_behind_a_link_and_in_the_home(lab, project, monkeypatch):
    home, disk = lab.folder / "me", lab.folder / "disk"
    for folder in (home, disk):
        folder.mkdir()
    monkeypatch.setenv("HOME", str(home))
    (project.folder / "out").symlink_to(disk)
    code = "for name in %r: open(os.path.expanduser(name), 'w')"
    project(code % ["out/a", "~/.cache/my/b", "~/c"], writable=["out", "~/.cache/my"])
    assert (disk / "a").exists() and (home / ".cache/my/b").exists() and not (home / "c").exists()
    project(code % ["~/c"], writable="~")
    assert (home / "c").exists()


def test_a_login_that_is_sought_in_the_home_is_a_skip(lab, project, monkeypatch):
    monkeypatch.setenv("HOME", str(write(lab.folder / "me/.netrc").parent))
    probe = project("open(os.path.expanduser('~/.netrc'))")
    assert probe.outcome == "skip" and "saved login" in probe.error
    assert project("open(os.path.expanduser('~/.pgpass'))").outcome == "fail"
