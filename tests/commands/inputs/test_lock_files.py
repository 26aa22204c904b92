"""Locks as their own tools write them."""

import subprocess

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from firstbad import BadInput
from firstbad.commands.inputs.lists.requirements import read_listed, read_requirements
from support.repository import Repository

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

LOCKS = {
    "poetry.lock": (
        """
[[package]]
name = "A"
version = "1"
groups = ["main", "dev"]
markers = { main = 'sys_platform == "win32"', dev = 'extra == "more"' }
[[package]]
name = "a"
version = "2"
groups = ["main"]
markers = 'python_version < "3.9"'
[[package]]
name = "b"
version = "1"
[package.source]
type = "git"
url = "https://127.0.0.1/b"
reference = "HEAD"
resolved_reference = "abc"
subdirectory = "inner"
[[package]]
name = "mine"
version = "0"
source = { type = "directory", url = "../mine" }
[metadata]
lock-version = "2.1"
python-versions = ">=3.8,<4"
""",
        "<4,>=3.8",
    ),
    "pdm.lock": (
        """
[metadata]
lock_version = "4.5.0"
[[metadata.targets]]
requires_python = "==3.11.*"
[[package]]
name = "a"
version = "1"
[[package]]
name = "a"
version = "1"
extras = ["more"]
[[package]]
name = "b"
version = "1"
git = "https://127.0.0.1/b"
ref = "main"
revision = "abc"
subdirectory = "inner"
[[package]]
name = "colorama"
version = "1"
marker = 'sys_platform == "win32"'
[[package]]
name = "mine"
version = "0"
editable = true
path = "./mine"
""",
        "==3.11.*",
    ),
    "Pipfile.lock": (
        """
{"_meta": {"requires": {"python_version": "3.11"}},
 "default": {"a": {"version": "==1"}, "mine": {"editable": true, "path": "."},
  "colorama": {"version": "==1", "markers": "sys_platform == 'win32'"}},
 "develop": {"a": {"version": "==1"},
  "b": {"git": "https://127.0.0.1/b", "ref": "abc", "subdirectory": "inner"}}}
""",
        "==3.11",
    ),
    "environment.yml": (
        """
name: demo
dependencies:
  - python=3.11
  - pip
  - pip:
      - a==1
      - b @ git+https://127.0.0.1/b@abc#subdirectory=inner
      - -e ./mine
""",
        "==3.11.*",
    ),
    "requirements.lock": (
        """
# as Rye writes it
a==1
b @ git+https://127.0.0.1/b@abc#subdirectory=inner
-e file:mine
""",
        "",
    ),
}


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
    assert {"lib==1", "torch==1", "sphinx==1", *ON_WINDOWS} == set(pins)
    listed = read_requirements(lab.folder / "uv.lock", chosen=["gpu"])
    assert [pin for pin in listed.requirements if pin.startswith("torch")] == ["torch==2"]
    assert listed.unusable == ("the extra cpu (it conflicts with an earlier one)",)


def here(listed):
    """The requirements that apply on this machine, without their markers."""
    parsed = map(Requirement, listed.requirements)
    return [
        f"{one.name}@{one.url}" if one.url else f"{one.name}{one.specifier}"
        for one in parsed
        if not one.marker or one.marker.evaluate()
    ]


def test_a_uv_lock_that_forks_gives_this_pythons_pin(lab, uv):
    forks = '''"torch==1; python_version < '3.10'", "torch==2; python_version >= '3.10'"'''
    text = '[project]\nname = "app"\nversion = "0"\nrequires-python = ">=3.9"\n'
    (lab.folder / "pyproject.toml").write_text(f"{text}dependencies = [{forks}]")
    uv("lock")
    listed = read_requirements(lab.folder / "uv.lock")
    assert (here(listed), listed.python) == (["torch==2"], ">=3.9")


@pytest.mark.parametrize("name", LOCKS)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_each_tools_lock_gives_what_it_would_install_here(tmp_path, name, encoding, end):
    text, python = LOCKS[name]
    (tmp_path / name).write_bytes(text.lstrip().replace("\n", end).encode(encoding))
    listed = read_requirements(tmp_path / name)
    assert here(listed) == ["a==1", "b@git+https://127.0.0.1/b@abc#subdirectory=inner"]
    assert (listed.python, "mine" in listed.unusable[0]) == (python, True)


@pytest.mark.parametrize(("chosen", "pin"), [((), "torch==1"), (("gpu",), "torch==2")])
def test_poetrys_extras_that_exclude_each_other_give_one_pin(tmp_path, chosen, pin):
    text = "".join(
        f"[[package]]\nname = 'torch'\nversion = '{version}'\n"
        f'markers = \'extra == "{one}" and extra != "{other}"\'\n'
        for version, one, other in [(1, "cpu", "gpu"), (2, "gpu", "cpu")]
    )
    (tmp_path / "poetry.lock").write_text(text)
    assert here(read_requirements(tmp_path / "poetry.lock", chosen)) == [pin]


@pytest.mark.parametrize(
    ("entry", "pin"),
    [
        ("numpy", "numpy"),
        ("numpy=1.26", "numpy==1.26.*"),
        ("numpy=1.26.4", "numpy==1.26.4"),
        ("numpy==1.26", "numpy==1.26"),
        ("numpy >=1.20,<2", "numpy<2,>=1.20"),
        ("numpy=1.26.4=py311h64a7726_0", "numpy==1.26.4"),
        ("numpy 1.26.4 py311h64a7726_0", "numpy==1.26.4"),
        ("pytorch::pytorch=2.1.*=*cuda*", "torch==2.1.*"),
        ("pytorch=*=*cuda*", "torch"),
        ("tzdata=2024a", None),
        ("libzlib=1.2.13", None),
        ("_openmp_mutex=4.5", None),
        ("zlib=1.2.13=h5eee18b_1", None),
    ],
)
def test_an_entry_of_a_conda_environment(tmp_path, entry, pin):
    (tmp_path / "environment.yml").write_text(f"dependencies:\n  - {entry}\n")
    listed = read_requirements(tmp_path / "environment.yml")
    assert (listed.requirements, len(listed.unusable)) == (((pin,), 0) if pin else ((), 1))


@pytest.mark.parametrize("root", ["", '[project]\nname = "top"\nversion = "0"\n'])
def test_a_workspaces_lock_names_its_members(lab, uv, root):
    (lab.folder / "pyproject.toml").write_text(f'{root}[tool.uv.workspace]\nmembers = ["app"]')
    (lab.folder / "app").mkdir()
    (lab.folder / "app" / "pyproject.toml").write_text(PROJECT % 1 + "[tool.uv]\npackage = true")
    uv("lock")
    listed = read_requirements(lab.folder / "uv.lock")
    assert {"lib==1", "app"} <= {*listed.requirements} and not listed.unusable
    assert str(lab.folder / "app") in [route.folder for route in listed.sources.routes]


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


@pytest.mark.parametrize(
    ("text", "said"), [("", "no list of dependencies"), ("name: a\ndependencies: b: c", "line 2")]
)
def test_a_damaged_conda_environment_is_refused_with_the_cause(tmp_path, text, said):
    (tmp_path / "environment.yml").write_text(text)
    with pytest.raises(BadInput, match=said):
        read_requirements(tmp_path / "environment.yml")


def test_a_uv_lock_at_a_revision(lab, uv, monkeypatch):
    repository = Repository(lab.folder / "app")
    monkeypatch.chdir(repository.folder)
    for version in (1, 2):
        (repository.folder / "pyproject.toml").write_text(PROJECT % version + CONFLICT)
        uv("lock")
        repository.commit(f"Take torch {version}")
    assert "torch==1" in read_listed("HEAD~1:uv.lock", ["gpu"]).requirements
    assert "torch==2" in read_listed("HEAD:uv.lock", ["gpu"]).requirements
    with pytest.raises(BadInput, match=r"v9:uv\.lock is no file, and git does not have it"):
        read_listed("v9:uv.lock")
