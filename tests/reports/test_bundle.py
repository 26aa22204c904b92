import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from firstbad import BadInput
from firstbad.commands.parts.claim import claimed
from firstbad.oracles.printed import shows
from support.repository import Repository

TOKEN = "hf_" + "a1" * 17
TRAIN = """
import helper, lib, os, subprocess
assert open("data/rows.txt").read() == "rows"
assert subprocess.check_output(["cat", "native.txt"]) == b"native"
lib.work()
"""


@pytest.fixture
def project(lab, monkeypatch):
    lab.history(".B")
    folder = lab.folder / "my project"
    (folder / "data").mkdir(parents=True)
    files = {"train.py": TRAIN, "helper.py": "", "data/rows.txt": "rows", "native.txt": "native"}
    for name, text in (files | {"notes.md": "unused", "data/old.txt": "unused"}).items():
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    return folder


def bundled(lab, command="python train.py", name="train.py", **options):
    result = lab.bisect(None, command=command, dependencies=["lib"], good="1.0.0", **options)
    assert result.status == "found"
    return firstbad.bundle(name, lab.folder / "bundle", **lab.options)


def run(lab, side):
    """As a maintainer would: elsewhere, and with nothing but uv."""
    tools, copy = lab.folder / "tools", lab.folder / "from the issue"
    if not tools.exists():
        tools.mkdir()
        (tools / "uv").symlink_to(find_uv_bin())
        shutil.copytree(lab.folder / "bundle", copy)
    kept = {name: os.environ[name] for name in os.environ if name.startswith(("UV_", "PYENV"))}
    path = os.pathsep.join(
        [str(tools), os.path.dirname(os.path.realpath(sys.executable)), os.defpath]
    )
    variables = kept | {"PATH": path, "UV_DEFAULT_INDEX": lab.index.url, "HOME": str(tools)}
    done = subprocess.run(
        ["sh", copy / "run.sh", side], env=variables, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.slow
def test_it_holds_what_the_runs_needed_and_shows_both_sides_with_uv_alone(lab, project):
    made = bundled(lab, ranks=2, env={"A": "x y"})
    needed = ["data/rows.txt", "helper.py", "native.txt", "train.py"]
    assert (made.verified, sorted(made.files)) == (True, [f"repro/{name}" for name in needed])
    assert all(f"`{name}`" in made.report for name in needed) and "notes.md" not in made.report
    shutil.rmtree(project)
    os.chdir(lab.folder)
    assert run(lab, "good")[0] == 0
    code, output = run(lab, "bad")
    assert code and "ValueError: the bug" in output
    assert run(lab, "other")[0] == 2


def test_what_is_large_private_or_outside_is_listed_and_never_packed(lab, project):
    (lab.folder / "outside.txt").write_text("x")
    (project / "weights.bin").write_bytes(bytes(11_000_000))
    (project / ".env").write_text("PASSWORD=hunter2")
    (project / "helper.py").write_text(f"token = {TOKEN!r}")
    opened = ["weights.bin", ".env", str(lab.folder / "outside.txt")]
    (project / "train.py").write_text(f"[open(n).close() for n in {opened[:2]}]{TRAIN}")
    (project / "train.py").write_text((project / "train.py").read_text() + "open(os.environ['X'])")
    made = bundled(lab, env={"X": opened[2]})
    left_out = {os.path.basename(one.name): one.reason for one in made.left_out}
    assert left_out.keys() == {"weights.bin", ".env", "outside.txt"}
    assert "large" in left_out["weights.bin"] and "outside" in left_out["outside.txt"]
    packed = b"".join(path.read_bytes() for path in made.path.rglob("*") if path.is_file())
    assert len(packed) < 100_000 and b"hunter2" not in packed and TOKEN.encode() not in packed
    assert all(name in made.report for name in left_out)
    assert made.variables == ("PASSWORD", "TOKEN")


@pytest.mark.slow
def test_one_that_does_not_show_the_bug_is_not_verified(lab, project, cli):
    (project / "big.txt").write_text("x" * 30_000)
    (project / "train.py").write_text("import lib\nif open('big.txt').read(): lib.work()")
    lab.bisect(None, command="python train.py", dependencies=["lib"])
    (project / "big.txt").write_text("")
    code, out, _ = cli("report", "train.py", "--bundle", lab.folder / "bundle", *lab.flags)
    assert code == 3 and "not verified. `sh run.sh bad` exited 0 without the bug" in out
    with pytest.raises(BadInput, match="not empty"):
        firstbad.bundle("train.py", lab.folder / "bundle", **lab.options)


@pytest.mark.slow
@pytest.mark.soak
def test_a_shell_script_with_a_runner(lab, project):
    (project / "go.sh").write_text("set -e\nuv run python train.py\n")
    assert bundled(lab, "bash go.sh", "bash").verified


@pytest.mark.slow
def test_of_a_suite_only_the_new_failure_is_run(lab, project):
    (project / "test_it.py").write_text(
        "import lib, unittest\nclass T(unittest.TestCase):\n"
        "    def test_old(self): assert False\n    def test_new(self): lib.work()\n"
    )
    assert bundled(lab, "python -m unittest", "python").verified


@pytest.mark.slow
def test_the_wheels_of_two_commits_come_along(lab):
    repository = Repository(lab.folder / "repository")
    good = repository.commit("Begin", "def work(): pass")
    repository.commit("Break it", "def work(): raise ValueError('the bug')")
    lab.bisect(lab.script(), repo=repository.folder, good=good)
    made = firstbad.bundle("bug.py", "bundle", **lab.options)
    assert made.verified and sum(name.startswith("wheels/") for name in made.files) == 2
    assert "Break it" in made.report.partition("## Reproduction")[0]


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("bad", "title"),
    [
        ("import os\ndef work(): os.abort()", "# work crashes with SIGABRT"),
        ("def work(): _inner()\ndef _inner(): {}['a']", "# work raises KeyError: 'a'"),
        ("def work(n=30): work(n - 1) if n else 1 / 0", "# work raises ZeroDivisionError"),
    ],
)
def test_the_report_says_what_breaks_where_and_is_short(lab, bad, title):
    lab.history(".B", B=bad)
    lab.bisect(lab.script(), suspects=True)
    text = firstbad.report("bug.py", home=lab.home)
    opening = text.partition("<details>")[0]
    assert text.startswith(title) and opening.count("\n") < 60
    assert opening.index("```python") < opening.index("The failure") < opening.index("```diff")


@pytest.mark.parametrize(
    ("error", "output", "code", "expected"),
    [
        ("ValueError: bad size 12 in /a/b/c.py", "ValueError: bad size 7 in /x/y/z.py", 1, True),
        ("ValueError: the bug", "    raise ValueError('the bug')\nKeyError: 'a'", 1, False),
        ("ValueError: the bug", "ModuleNotFoundError: No module named 'lib'", 1, False),
        ("AssertionError", "AssertionError", 1, True),
        ("Timeout", "", 1, False),
        ("Timeout", "", 124, True),
        ("Signal: SIGSEGV", "", 139, True),
        ("Signal: SIGSEGV", "", 134, False),
    ],
)
def test_a_failure_is_known_by_what_is_printed(error, output, code, expected):
    assert shows(error, output, code) == expected


def test_a_folder_that_another_firstbad_writes_to_is_refused_in_words(lab):
    lab.history(".B")
    lab.bisect(script := lab.script(good="1.0.0", bad="1.0.1"))
    with claimed("new/bundle", "--bundle"), pytest.raises(BadInput, match="another firstbad"):
        firstbad.bundle(script, "new/bundle", **lab.options)
    assert not (lab.folder / "new").exists()
