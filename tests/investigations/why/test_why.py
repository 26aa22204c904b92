import shlex
import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from firstbad import BadInput
from firstbad.environments.pythons import OWN
from firstbad.investigations.why import sizes

USES_DEP = "import dep\ndef work(): dep.work()"
FINE, BROKEN = "def work(): pass", "def work():\n    raise ValueError('the bug')"


def why(lab, script, **options):
    return firstbad.why(script, **lab.options | options)


def named(result):
    return [(one.package, one.last_good, one.first_bad) for one in result.culprits]


@pytest.fixture
def dep_broke_it(lab):
    """On day 100, long after lib 1.0.1. lib 1.0.2 of day 110 does without it."""
    lab.index.add("lib", "1.0.0", USES_DEP, requires=["dep"])
    lab.index.add("lib", "1.0.1", USES_DEP, day=10, requires=["dep"])
    lab.index.add("lib", "1.0.2", FINE, day=110)
    for version, day, code in [("1", 0, FINE), ("2", 50, FINE), ("3", 100, BROKEN)]:
        lab.index.add("dep", version, code, day=day)
    return lab.script()


@pytest.mark.slow
def test_the_user_names_the_wrong_package(lab, dep_broke_it):
    result = why(lab, dep_broke_it, good="1.0.0", bad="1.0.1", as_of="2024-04-15")
    assert (result.status, named(result)) == ("found", [("dep", "2", "3")])
    assert [(one.file, one.function) for one in result.suspects[:1]] == [
        ("dep/__init__.py", "work")
    ]
    assert [one.requirement for one in result.cures] == ["lib>=1.0.2", "dep==2"]
    assert {"status", "message", "culprits", "probes", "suspects"} <= result.to_dict().keys()
    text = firstbad.report(dep_broke_it, home=lab.home)
    assert text.startswith("# work raises ValueError: the bug (regression in dep 3)")


@pytest.mark.slow
@pytest.mark.soak
def test_with_only_a_date_it_goes_back_in_time(lab, dep_broke_it):
    assert named(why(lab, dep_broke_it, as_of="2024-04-15")) == [("dep", "2", "3")]


def test_a_pin_does_not_keep_it_from_going_back_and_nothing_goes_forward(lab):
    lab.history("..B.")
    result = why(lab, lab.script(dependencies=["lib==1.0.2"]))
    assert named(result) == [("lib", "1.0.1", "1.0.2")]
    assert [one.requirement for one in result.cures] == ["lib>=1.0.3", "lib==1.0.1"]


@pytest.mark.slow
@pytest.mark.soak
def test_a_program_without_a_header_is_run_in_the_environment_beside_it(lab, dep_broke_it):
    uv = find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, ".venv"], check=True)
    install = [uv, "pip", "install", "-q", "-p", ".venv", "--index-url", lab.index.url]
    dep_broke_it.write_text("import lib\nlib.work()\n")
    subprocess.run([*install, "lib==1.0.1"], check=True)
    assert named(why(lab, dep_broke_it)) == [("dep", "2", "3")]


def test_without_any_packages_it_asks_for_them(lab, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    (lab.folder / "bug.py").write_text("import lib")
    with pytest.raises(BadInput, match="--in-env"):
        why(lab, "bug.py")
    with pytest.raises(BadInput, match="--in-env: gone is not"):
        why(lab, "bug.py", in_env="gone")


@pytest.mark.slow
@pytest.mark.soak
def test_another_failure_of_today_does_not_take_the_place_of_the_users(lab):
    lab.index.add("lib", "1.0.0", f"import dep\n{FINE}", requires=["dep"])
    lab.index.add("lib", "1.0.1", f"import dep\n{BROKEN}", day=10, requires=["dep"])
    lab.index.add("dep", "1")
    lab.index.add("dep", "2", "raise ImportError('too new')", day=300)
    result = why(lab, lab.script(), good="1.0.0", bad="1.0.1")
    assert named(result) == [("lib", "1.0.0", "1.0.1")]
    assert any("too new" in warning for warning in result.warnings)


@pytest.mark.slow
@pytest.mark.soak
def test_a_release_that_has_been_yanked_since_is_tried_and_none_such_is_advised(lab):
    lab.index.add("lib", "1", FINE)
    lab.index.add("lib", "2", FINE, day=10, yanked=True)
    lab.index.add("lib", "3", BROKEN, day=20, yanked=True)
    result = why(lab, lab.script(), as_of="2024-01-25")
    assert named(result) == [("lib", "2", "3")]
    assert [one.requirement for one in result.cures] == ["lib==1"]


def other_python(lab):
    lab.history(".")
    for minor in (OWN.minor + 1, OWN.minor - 1):
        try:
            lab.run(lab.script("pass"), python=f"3.{minor}")
        except BadInput:
            continue
        return minor
    pytest.skip("this machine has one Python only")


@pytest.mark.slow
@pytest.mark.soak
def test_it_tries_other_pythons(lab):
    minor = other_python(lab)
    lab.history("..P", P=f"import sys\ndef work(): assert sys.version_info[1] != {minor}")
    result = why(lab, lab.script())
    assert named(result) == [("lib", "1.0.1", "1.0.2")]
    assert f"on Python 3.{minor}" in result.message


@pytest.mark.slow
@pytest.mark.soak
def test_a_python_on_which_it_never_worked_is_not_blamed(lab):
    minor = other_python(lab)
    lab.history("..")
    result = why(lab, lab.script(f"import lib, sys\nassert sys.version_info[1] != {minor}"))
    assert (result.status, result.culprits) == ("not-reproduced", ())
    assert f"3.{minor}." in result.hint.tried


@pytest.mark.slow
def test_the_users_python_is_blamed_where_no_package_is(lab):
    other_python(lab)
    result = why(lab, lab.script(f"import lib, sys\nassert sys.version_info[1] != {OWN.minor}"))
    assert [one.package for one in result.culprits] == ["python"]


@pytest.mark.slow
@pytest.mark.soak
def test_where_nothing_fails_it_follows_a_difference(lab):
    lab.history("aabb", a="def work(): print('loss=0.5')", b="def work(): print('loss=0.7')")
    result = why(lab, lab.script(), good="1.0.0")
    assert named(result) == [("lib", "1.0.1", "1.0.2")]
    assert (result.measure.name, result.measure.bad) == ("loss", 0.7)
    assert [one.function for one in result.suspects[:1]] == ["work"]
    assert [one.requirement for one in result.cures] == ["lib==1.0.1"]


@pytest.mark.slow
@pytest.mark.soak
def test_a_mistake_in_the_program_blames_nothing(lab):
    lab.history("...")
    result = why(lab, lab.script("import lib\nlib.wrok()"))
    assert (result.status, result.culprits, result.cures) == ("no-good", (), ())
    assert "--good" in result.hint.next


@pytest.mark.slow
@pytest.mark.soak
def test_a_suite_with_an_old_failure(lab):
    lab.history("..B")
    (lab.folder / "test_it.py").write_text(
        "import lib, unittest\nclass T(unittest.TestCase):\n"
        "    def test_old(self): assert False\n    def test_new(self): lib.work()\n"
    )
    result = why(lab, None, command="python -m unittest", dependencies=["lib"])
    assert named(result) == [("lib", "1.0.1", "1.0.2")]
    assert result.culprits[0].tests == ("test_it.T.test_new",)
    assert [one.requirement for one in result.cures] == ["lib==1.0.1"]


@pytest.mark.slow
@pytest.mark.soak
def test_a_dead_end_says_what_was_tried_and_its_next_command_finds_the_cause(
    lab, cli, dep_broke_it
):
    ends = ["--good", "1.0.0", "--bad", "1.0.1", "--as-of", "2024-04-15"]
    code, out, _ = cli("bisect", dep_broke_it, *ends, *lab.flags)
    said = dict(line.split(maxsplit=1) for line in out.splitlines()[1:])
    assert code == 3
    assert said["tried"] == f"Python {OWN.version}; packages as of 2024-04-15; on cpu"
    code, out, _ = cli(*shlex.split(said["next"])[1:])
    assert code == 0 and "dep 3 is the first bad one" in out


@pytest.mark.slow
@pytest.mark.soak
def test_the_other_commands_name_their_next_step_too(lab):
    lab.history("su")
    script = lab.script(args=["--api_key", "s3cr3t-value"])
    results = [
        lab.run(script),
        lab.sweep(script),
        firstbad.culprit(script, good="2024-01-02", bad="2024-01-03", **lab.options),
        firstbad.diff(script, good="1.0.0", bad="1.0.1", **lab.options),
        firstbad.qualify("lib==1.0.1", script, **lab.options),
        lab.run(script, args="--api_key 0th3r-value"),
    ]
    for hint in (result.to_dict()["hint"] for result in results):
        assert hint["next"].startswith(f"firstbad why {script} ") and OWN.version in hint["tried"]
        assert "-value" not in hint["next"]


def test_latest_is_the_newest_release_that_an_installer_would_take(lab):
    lab.history("..")
    lab.index.add("lib", "1.0.2", day=20, yanked=True)
    lab.index.add("lib", "2.0rc1", day=30)
    assert lab.run(lab.script(), "latest").version == "1.0.1"


@pytest.mark.parametrize(
    ("body", "flag"),
    [
        ("import os\nos.environ['MY_DATA']", "--pass-env MY_DATA"),
        ("import os\nplace = os.getenv('MY_DATA')\nplace + '/x'", "--pass-env MY_DATA"),
        ("open('beside.txt')", "--files beside.txt"),
        ("import helper", "--files helper.py"),
        ("import os\nopen(os.path.expanduser('~/.settings'))", "--pass-env HOME"),
    ],
)
def test_an_error_of_the_isolation_names_the_flag_that_ends_it(lab, cli, monkeypatch, body, flag):
    monkeypatch.setenv("MY_DATA", "/data")
    monkeypatch.setenv("HOME", str(lab.folder))
    (lab.folder / "beside.txt").touch()
    (lab.folder / "helper.py").touch()
    (lab.folder / ".settings").touch()
    (warning,) = lab.probe(body).warnings
    assert flag in warning
    assert cli("run", "bug.py", "--version", "latest", *shlex.split(flag), *lab.flags)[0] == 0


def test_an_error_of_the_programs_own_names_no_flag(lab):
    probe = lab.probe("import os\nos.getenv('NOT_SET_ANYWHERE')\nopen('nowhere.txt')")
    assert (probe.outcome, probe.warnings) == ("fail", ())


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("name = 'org/big'\nTrainer(model=Auto.from_pretrained(name)).train()", ["org/big"]),
        ("name = 'org/big'\nname = choose()\nAuto.from_pretrained(name)", []),
        ("name = 'org'\nname += 'x/big'\nAuto.from_pretrained(name)", []),
        ("if big:\n    Auto.from_pretrained('org/big')", []),
        ("model = big and Auto.from_pretrained('org/big')", []),
        ("model.save_pretrained('out/last')\nAuto.from_pretrained('out/last')", []),
    ],
)
def test_only_a_model_that_is_sure_to_be_loaded_is_asked_about_before_a_run(code, names):
    assert [*sizes._loaded_by(code)] == names
