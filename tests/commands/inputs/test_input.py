"""Input as people save and type it, through the command line to the answer."""

import json

import pytest

from firstbad import BadInput
from firstbad.commands.inputs.settings import home_folder
from firstbad.commands.sweep import MAX_RELEASES
from support.index import wheel

SCRIPT = """\
# /// script
# dependencies = ["{name}"]
# ///
import my_lib, dep
assert dep.VERSION == "1", "é"
my_lib.work()
"""


@pytest.fixture
def project(lab):
    for minor, code in enumerate(["pass", "pass", "raise ValueError('the bug')"]):
        lab.index.add("my-lib", f"4.{39 + minor}.0", f"def work(): {code}", day=minor)
    lab.index.add("dep", "1")
    lab.index.add("dep", "2")
    return lab


@pytest.mark.slow
@pytest.mark.soak
def test_every_spelling_gives_the_same_probes_as_the_clean_one(project, cli, monkeypatch):
    def bisect(folder, name, good, bad, freeze, encoding, end):
        folder = project.folder / folder
        (folder / "tmp").mkdir(parents=True)
        monkeypatch.setenv("TMPDIR", str(folder / "tmp"))
        for file, text in {"bug.py": SCRIPT.format(name=name), "freeze.txt": freeze}.items():
            (folder / file).write_bytes(text.replace("\n", end).encode(encoding))
        flags = ["--package", name, "--good", good, "--bad", bad, "--json", *project.flags]
        flags += [
            "--requirements",
            folder / "freeze.txt",
            "--home",
            folder,
            "--cache",
            folder / "c",
        ]
        code, out, _ = cli("bisect", folder / "bug.py", *flags)
        answer = json.loads(out)
        searched = [p for p in answer["probes"] if p["role"] == "search"]
        return code, answer["first_bad"], [(p["lock"], p["outcome"], p["error"]) for p in searched]

    clean = bisect("clean", "my-lib", "4.39.0", "4.41.0", "dep==1\n", "utf-8", "\n")
    assert clean[:2] == (0, "4.41.0")
    listing = "Package Version\n------- -------\nDep     1\nmy_lib  4.39.0\n"
    assert bisect("Zoë's bug", "My_Lib", "v4.39", "4.41", listing, "utf-16", "\r\n") == clean
    hashed = "# mine\ndep[x]==1 ; os_name != 'x' \\\n  --hash=sha256:00\n"
    assert bisect("a #b", "MY.LIB", " 4.39 ", "V4.41.0", hashed, "utf-8-sig", "\r\n") == clean


@pytest.mark.parametrize(
    ("arguments", "header", "said"),
    [
        (["bgu.py"], "", ["bgu.py", "Did you mean bug.py"]),
        (["bug.py"], 'godo = "1"', ["bug.py:4", "not a known key", "Did you mean good"]),
        (["bug.py", "--package", "my-lbi"], "", ["no package my-lbi", "Did you mean my-lib"]),
        (["bug.py"], 'bad = "4.40.7"', ["bad", "no release 4.40.7", "4.40.0 and 4.41.0"]),
        (["bug.py"], "good = 4.40", ["bug.py:4", "in quotes", '"4.40"']),
        (["bug.py", "--good", "4.41", "--bad", "4.39"], "", ["must come before", "Swap them"]),
        (["bug.py"], 'expect = "f(x"', ["bug.py:4", "not a valid regex", "backslash"]),
        (["bug.py"], 'good = "4.40', ["not valid TOML", "line 4"]),
        (["bug.py"], "ranks = 257", ["bug.py:4", "from 1 to 256"]),
        (["bug.py"], "#" * 2**20, ["over the limit of 1 MB"]),
    ],
    ids=lambda value: value[0][:20] if isinstance(value, list) else "",
)
def test_a_mistake_is_refused_before_any_work(project, cli, arguments, header, said):
    lines = ["/// script", 'dependencies = ["my-lib"]', "[tool.firstbad]", header, "///"]
    (project.folder / "bug.py").write_text("".join(f"# {line}\n" for line in lines))
    project.cache = project.folder / "own-cache"
    code, out, err = cli("bisect", *arguments, *project.flags)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert all(part in err for part in said), err
    assert not project.cache.exists() and not (project.home / "envs").exists()


def test_a_sweep_past_the_limit_is_refused_at_once(lab, cli):
    name, data = wheel("lib", "0")
    for number in range(MAX_RELEASES + 1):
        lab.index.upload("lib", (name.replace("-0-", f"-{number}-"), data))
    lab.index.sabotage = lambda path: path.startswith("/files/") and 403
    code, _, err = cli("sweep", lab.script(), "--versions", "all", *lab.flags)
    assert code == 2 and f"over the limit of {MAX_RELEASES}" in err


def test_a_wheel_is_a_dependency_by_its_path_and_a_missing_one_is_bad_input(lab):
    lab.history(".")
    name, data = wheel("my-dep", "1")
    script = lab.script("import my_dep")
    with pytest.raises(BadInput, match=f"{name}, which is not there"):
        lab.run(script, dependencies=name)
    (lab.folder / name).write_bytes(data)
    assert lab.run(script, dependencies=name).outcome == "pass"


def test_an_installed_firstbad_shares_a_clones_store_unless_it_has_its_own(lab, monkeypatch):
    monkeypatch.setattr("firstbad.commands.inputs.settings.clone", lambda: None)
    assert home_folder(None) == lab.folder / ".firstbad"
    for name in ("bisect/firstbad", "repros"):
        (lab.folder / name).mkdir(parents=True)
    assert home_folder(None) == lab.folder
    (lab.folder / ".firstbad").mkdir()
    assert home_folder(None) == lab.folder / ".firstbad"


def test_a_report_says_when_its_script_has_changed(lab, cli):
    lab.history(".B")
    script = lab.script()
    lab.sweep(script)
    assert cli("report", script, "--home", lab.home)[2] == ""
    lab.script("pass")
    assert "has changed since" in cli("report", script, "--home", lab.home)[2]


def test_the_home_that_it_makes_in_a_project_is_ignored_by_git(lab):
    lab.history(".")
    for name in (".firstbad", "mine"):
        lab.run(lab.script(), home=name)
    assert (lab.folder / ".firstbad" / ".gitignore").read_text() == "*\n"
    assert not (lab.folder / "mine" / ".gitignore").exists()


def test_with_nothing_to_run_it_says_what_to_give(lab, cli):
    assert "--command, to say what to run" in cli("why", *lab.flags)[2]
