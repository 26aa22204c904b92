"""qualify is green only for what was tested. Release 1.0.1 breaks `lib.work()`."""

import pytest

import firstbad
from support.lab import BEHAVIOURS
from support.suites import PYTEST, UNITTEST, XDIST, add_pytest, suite, write

slow, soak = pytest.mark.slow, pytest.mark.soak
CHECK = "import lib\nlib.work()"
FILES = {
    "check.py": CHECK,
    "fine.py": "import lib",
    "lint.py": "raise ValueError('an old complaint')",
    "test_old.py": suite(a="pass", b="pass", old="self.fail('old')"),
    "test_new.py": suite(new="lib.work()"),
    "loop.sh": 'set -e\nfor name in old new; do\n  python -m unittest "test_$name"\ndone\n',
    "ci.py": "import subprocess, sys\nfor name in 'test_old', 'test_new':\n"
    "    subprocess.check_call([sys.executable, '-m', 'unittest', name])",
    "Makefile": f"all: old new\nold:\n\t{UNITTEST} test_old\nnew:\n\t{UNITTEST} test_new\n",
}


@pytest.fixture
def qualify(lab, monkeypatch):
    lab.history(".B")
    monkeypatch.chdir(write(lab.folder / "app", FILES))

    def qualify(*scripts, **options):
        return firstbad.qualify("lib==1.0.1", *scripts, **lab.options | options)

    return qualify


@slow
@pytest.mark.parametrize(
    ("body", "keys", "why"),
    [
        (f"import plotter\n{CHECK}", {}, "before it imports lib: ModuleNotFoundError"),
        ("import lib\nopen('data')\nlib.work()", {}, "before the rest: FileNotFoundError"),
        ("import lib\nlib.work(open('data'))", {}, "fails on both sides: FileNotFoundError"),
        ("import lib\nfor n in 0, 1:\n    assert n\n    lib.work()", {}, "before the rest"),
        (f"import plotter\n{CHECK}", {"expect": "the bug"}, "before it imports lib"),
        (
            "import lib, sys\nlib.work() if sys.argv[1] == 'b' else lib.VERSION.x",
            {"steps": [["a"], ["b"]]},
            "stops before step 2",
        ),
    ],
)
def test_a_repro_that_dies_on_both_sides_is_inconclusive_beside_one_that_passes(
    lab, qualify, body, keys, why
):
    result = qualify(lab.script("import lib", name="fine"), lab.script(body, **keys))
    assert [row.change for row in result.rows] == ["unchanged", "untestable"]
    assert result.status == "inconclusive"
    assert "Not tested: 1 of 2 (bug)" in result.summary and why in result.summary


def test_an_untestable_repro_of_the_catalogue_is_counted_and_the_others_decide(lab, monkeypatch):
    lab.history("BB")
    lab.script(expect="the bug")
    lab.script(f"import plotter\n{CHECK}", name="stale", expect="the bug")
    monkeypatch.setattr("firstbad.commands.inputs.catalog.shipped", lambda _: lab.folder)
    result = firstbad.qualify("lib==1.0.1", **lab.options)
    assert [row.change for row in result.rows] == ["still-failing", "untestable"]
    assert result.status == "qualified" and "Not tested: 1 of 2 (stale)." in result.summary


def test_a_repro_that_steps_aside_on_both_sides_is_counted_and_the_others_decide(lab, qualify):
    result = qualify(lab.script("import lib"), lab.script("raise SystemExit(125)", name="gpu"))
    assert result.status == "qualified" and "Not tested: 1 of 2 (gpu)." in result.summary


def test_a_pass_that_never_imports_the_package_qualifies_nothing(lab, qualify):
    result = qualify(lab.script(f"try: import plotter\nexcept ImportError: exit()\n{CHECK}"))
    assert result.status == "inconclusive" and "bug: it never imports lib." in result.summary


def test_an_import_by_another_finder_counts(lab, qualify):
    finder = "import sys\nsys.meta_path.insert(0, sys.meta_path.pop())\nimport lib"
    assert qualify(lab.script(finder)).status == "qualified"


@slow
@pytest.mark.parametrize("leave", ["sys.exit()", "os._exit(0)", "raise SystemExit(0)"])
def test_a_candidate_that_exits_early_has_not_done_the_work(lab, leave):
    lab.history(".E", E=f"import os, sys\ndef work(): {leave}")
    scripts = lab.script(f"{CHECK}\nassert lib.VERSION == '1.0.0'"), lab.script(name="last")
    result = firstbad.qualify("lib==1.0.1", *scripts, **lab.options)
    assert result.rows[0].change == "untestable"
    assert result.rows[1].change == "unchanged" or leave.startswith("raise")
    assert result.status == "inconclusive" and "where the baseline goes on" in result.summary


def test_the_expected_bug_at_an_earlier_line_is_not_the_old_one(lab):
    lab.history("ab", a=f"{BEHAVIOURS['B']}\nload = int", b=f"{BEHAVIOURS['B']}\nload = work")
    script = lab.script("import lib\nlib.load()\nlib.work()", expect="the bug")
    result = firstbad.qualify("lib==1.0.1", script, **lab.options)
    assert result.status == "inconclusive" and "at an earlier line" in result.summary


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("python lint.py && python check.py", "stops before `python check.py`"),
        (f"{UNITTEST} test_old && {UNITTEST} test_new", f"stops before `{UNITTEST} test_new`"),
        ("python check.py || true", "goes on after a failure that is new: ValueError: the bug"),
        *(
            pytest.param(*one, marks=slow)
            for one in [
                ("python fine.py && false && python check.py", "before `python check.py`"),
                ("python fine.py; python lint.py && python check.py || true", "never gets to"),
                ("bash loop.sh", "the rest of a loop"),
                ("python ci.py", "at ci.py:3, before the rest"),
                ("make", f"stops before `{UNITTEST} test_new`"),
            ]
        ),
    ],
)
def test_a_line_that_stops_halfway_is_inconclusive(qualify, command, why):
    result = qualify(command=command)
    assert result.status == "inconclusive" and why in result.rows[0].detail


@slow
@pytest.mark.parametrize(
    "command",
    [
        f"cd . && python fine.py && timeout 60 {UNITTEST} test_old && echo python is done",
        "python lint.py; python fine.py",
        "make old",
    ],
)
def test_a_line_that_runs_to_its_end_qualifies_despite_an_old_failure(qualify, command):
    result = qualify(command=command)
    assert (result.status, result.rows[0].change) == ("qualified", "still-failing")


def test_a_file_of_tests_that_neither_side_can_import_hides_its_tests(lab, qualify):
    write(lab.folder / "app", {"test_new.py": "import plotter\n" + FILES["test_new.py"]})
    result = qualify(command=UNITTEST)
    assert result.status == "inconclusive" and "no test in test_new runs" in result.summary


SUBTESTS = """\
for name in ("old", "new", "fine"):
    with self.subTest(name, at=object()):
        self.assertFalse({"old": True, "new": %s, "fine": False}[name])"""
# Takes from pytest 9 what the releases before it lack.
BEFORE_9 = "from _pytest.unittest import TestCaseFunction as T\ndel T.addSubTest, T.failfast"


@pytest.mark.parametrize(
    ("command", "conftest"),
    [
        pytest.param(UNITTEST, "", marks=slow),
        pytest.param(PYTEST, "", marks=slow),
        pytest.param(PYTEST, BEFORE_9, marks=[slow, soak]),
        pytest.param(XDIST, "", marks=[slow, soak]),
    ],
)
def test_an_old_failing_subtest_hides_no_new_one(lab, qualify, command, conftest):
    add_pytest(lab.index)
    tests = suite(a="pass", same=SUBTESTS % "False", worse=SUBTESTS % "NEW")
    write(lab.folder / "app", {"test_it.py": tests, "conftest.py": conftest})
    result = qualify(command=f"{command} test_it.py")
    changes = [(test.id.rpartition("test_")[2][:13], test.change) for test in result.rows[0].tests]
    assert sorted(changes) == [
        ("a", "unchanged"),
        ("same", "still-failing"),
        ("worse", "still-failing"),
        ("worse > [new]", "regressed"),
    ]
    assert result.status == "regressed"


@slow
@soak
@pytest.mark.parametrize(
    ("body", "command"),
    [
        (SUBTESTS % "False" + "\nself.assertFalse(NEW)", "{}"),
        ("self.assertFalse(NEW)\nself.assertFalse(True)", "{}"),
        ("for bad in True, NEW:\n  with self.subTest(os.urandom(9)): assert not bad", "{}"),
        ("assert 'AGAIN' in os.environ and not NEW", "{0}; AGAIN=1 {0}"),
    ],
    ids=["after the subtests", "at an earlier line", "with drawn labels", "in a second run"],
)
def test_an_old_failure_of_a_test_hides_no_new_one_in_it(lab, qualify, body, command):
    write(lab.folder / "app", {"test_it.py": suite(a="pass", b=body)})
    assert qualify(command=command.format(f"{UNITTEST} test_it")).status == "regressed"
