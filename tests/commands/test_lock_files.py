"""Locks as their own tools write them."""

import subprocess

import pytest
from uv import find_uv_bin

from firstbad import BadInput
from firstbad.commands.inputs.requirements import read_requirements

PROJECT = """
[project]
name = "app"
version = "0"
requires-python = ">=3.9"
dependencies = ["lib", "windows; sys_platform == 'win32'"]
optional-dependencies = { cpu = ["torch==1"], gpu = ["torch==%s"] }
[dependency-groups]
docs = ["sphinx"]
"""
CONFLICT = '[tool.uv]\nconflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]\n'
ON_WINDOWS = ('kernel==1; sys_platform == "win32"', 'windows==1; sys_platform == "win32"')


@pytest.fixture
def uv(lab):
    for name, version in [("lib", "1"), ("torch", "1"), ("torch", "2"), ("sphinx", "1")]:
        lab.index.add(name, version)
    lab.index.add("windows", "1", requires=["kernel"])
    lab.index.add("kernel", "1")
    return lambda *words: subprocess.check_call([find_uv_bin(), *words, "-qi", lab.index.url])


def test_a_uv_lock_gives_its_extras_and_groups_and_carries_markers_down(lab, uv):
    (lab.folder / "pyproject.toml").write_text(PROJECT % 1)
    uv("lock")
    uv("export", "--all-extras", "--all-groups", "-o", "pylock.toml")
    (lab.folder / "pyproject.toml").unlink()
    lab.index.close()
    for name in ("uv.lock", "pylock.toml"):
        listed = read_requirements(lab.folder / name)
        assert set(listed.requirements) == {"lib==1", "torch==1", "sphinx==1", *ON_WINDOWS}


def test_extras_that_exclude_each_other_never_give_two_pins(lab, uv):
    (lab.folder / "pyproject.toml").write_text(PROJECT % 2 + CONFLICT)
    uv("lock")
    pins = read_requirements(lab.folder / "uv.lock").requirements
    assert "lib==1" in pins and len([pin for pin in pins if pin.startswith("torch")]) < 2


@pytest.mark.parametrize("root", ["", '[project]\nname = "top"\nversion = "0"\n'])
def test_a_workspaces_lock_names_its_members(lab, uv, root):
    (lab.folder / "pyproject.toml").write_text(f'{root}[tool.uv.workspace]\nmembers = ["app"]')
    (lab.folder / "app").mkdir()
    (lab.folder / "app" / "pyproject.toml").write_text(PROJECT % 1 + "[tool.uv]\npackage = true")
    uv("lock")
    listed = read_requirements(lab.folder / "uv.lock")
    assert "lib==1" in listed.requirements and listed.unusable == ("app (a local project)",)


def test_a_pylocks_groups_are_kept(tmp_path):
    (tmp_path / "pylock.toml").write_text(
        'lock-version = "1.0"\ncreated-by = "pdm"\ndependency-groups = ["dev"]\n'
        '[[packages]]\nname = "a"\nversion = "1"\nmarker = "\'dev\' in dependency_groups"\n'
        'wheels = [{ path = "a-1-py3-none-any.whl", hashes = { sha256 = "ab" } }]\n'
    )
    assert read_requirements(tmp_path / "pylock.toml").requirements == ("a==1",)


def test_a_poetry_lock_gives_its_commits(tmp_path):
    (tmp_path / "poetry.lock").write_text(
        '[[package]]\nname = "a"\nversion = "1"\n[[package]]\nname = "b"\nversion = "2"\n'
        'source = { type = "git", url = "https://127.0.0.1/b", resolved_reference = "abc" }\n'
    )
    requirements = read_requirements(tmp_path / "poetry.lock").requirements
    assert [line.replace(" ", "") for line in requirements] == [
        "a==1",
        "b@git+https://127.0.0.1/b@abc",
    ]


@pytest.mark.parametrize(
    "text", ["version = 1\npackage = []\nrequires-python = 3", "lock-version = 1"]
)
def test_a_damaged_lock_is_bad_input(tmp_path, text):
    (tmp_path / "a.lock").write_text(text)
    with pytest.raises(BadInput, match=r"a\.lock is not a valid"):
        read_requirements(tmp_path / "a.lock")
