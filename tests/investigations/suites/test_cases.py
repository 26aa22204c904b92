"""qualify on a suite, test by test."""

import json
import os
from xml.etree import ElementTree

import pytest

import firstbad
from support.suites import PYTEST, UNITTEST, XDIST, add_pytest, short, suite, write

slow, soak = pytest.mark.slow, pytest.mark.soak
OLD, CRASH = "raise OSError('old')", "os.abort()"


@pytest.fixture
def qualify(lab, monkeypatch):
    """Qualifies a release whose `work` raises, by the given files."""
    lab.history(".B")
    add_pytest(lab.index)
    monkeypatch.chdir(write(lab.folder / "app", {"README": ""}))

    def qualify(files, command=UNITTEST, **options):
        write(lab.folder / "app", files if isinstance(files, dict) else {"test_it.py": files})
        return firstbad.qualify("lib==1.0.1", command=command, **lab.options | options)

    return qualify


def changes(result):
    return {short(test.id): test.change for test in result.rows[0].tests}


def failing_when(lab, condition):
    """A test's body in which `n` counts its runs on this release, from 1."""
    lab.rights = {"writable": lab.folder}
    log = f"{str(lab.folder / 'runs')!r} + lib.VERSION"
    count = f"with open({log}, 'a') as log: log.write('x'); n = log.tell()"
    return f"{count}\nassert not ({condition})"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [pytest.param(UNITTEST, marks=soak), pytest.param(PYTEST, marks=soak), XDIST]
)
def test_each_test_has_its_change_and_its_case_in_junit(lab, qualify, command):
    tests = suite(
        a="lib.work()",
        b="with self.subTest(): lib.work()" if command == UNITTEST else "lib.work()",
        c="if NEW: {}['key']",
        fine="pass",
        fixed="assert NEW",
        flaky=failing_when(lab, "n == 2 or NEW"),
        gone="pass",
        old=OLD,
        skipped="if NEW: self.skipTest('')",
    )
    tests += "if NEW: del T.test_gone; T.test_added = lambda self: 1 / 0\n"
    files = {name: lab.folder / name for name in ("junit", "markdown", "html")}
    result = qualify(tests, command, **files)
    assert changes(result) == {
        **dict.fromkeys("abc", "regressed"),
        "added": "broke",
        "fine": "unchanged",
        "fixed": "fixed",
        "flaky": "flaky",
        "gone": "vanished",
        "old": "still-failing",
        "skipped": "newly-skipped",
    }
    causes = {cause.error: sorted(map(short, cause.tests)) for cause in result.rows[0].causes}
    assert causes == {
        "ValueError: the bug": ["a", "b"],
        "KeyError: 'key'": ["c"],
        "ZeroDivisionError: division by zero": ["added"],
    }
    assert (result.status, result.rows[0].caveat) == ("regressed", None)
    junit = ElementTree.parse(files["junit"]).find("testsuite")
    assert [junit.get(name) for name in ("tests", "failures", "skipped")] == ["10", "4", "4"]
    red = {short(case.get("name")): case.findtext("failure") for case in junit}
    assert "ValueError: the bug" in red["a"] and red["old"] is None
    for name in ("markdown", "html"):
        assert all(word in files[name].read_text() for word in ("test_c", "vanished", "test_gone"))


@pytest.mark.parametrize(
    ("old", "status", "is_said"),
    [(1, "qualified", False), (2, "qualified", True), (19, "inconclusive", True)],
)
def test_a_suite_that_mostly_fails_on_the_baseline_too_says_so(lab, qualify, old, status, is_said):
    tests = suite(fine="pass", **{f"old{n}": OLD for n in range(old)})
    result = qualify(tests, junit=lab.folder / "q.xml", markdown=lab.folder / "q.md")
    said = f"fails on the baseline too: {old} tests, against 1 passing"
    assert (result.status, said in result.summary) == (status, is_said)
    assert (said in (lab.folder / "q.md").read_text()) == is_said
    assert (result.rows[0].detail or "").endswith("most often with OSError: old") == is_said
    errors = ElementTree.parse(lab.folder / "q.xml").find("testsuite").get("errors")
    assert errors == str(int(status == "inconclusive"))


def test_a_file_that_cannot_be_imported_counts_for_as_many_tests_as_the_others_have(qualify):
    files = {f"test_{n}.py": "import missing" for n in range(5)}
    result = qualify(files | {"test_it.py": suite(**dict.fromkeys("abcdef", "pass"))})
    assert result.status == "inconclusive"
    assert "5 whole files, against 6 passing" in result.summary


def test_tests_that_all_show_the_expected_bug_are_still_failing(qualify):
    result = qualify(suite(a=OLD, b=OLD), expect="old")
    assert (result.status, result.rows[0].change) == ("qualified", "still-failing")


@pytest.mark.parametrize("command", [UNITTEST, pytest.param(PYTEST, marks=slow)])
def test_an_old_crash_does_not_clear_the_tests_after_it(qualify, command):
    result = qualify(suite(a="pass", b="pass", crash=CRASH, z="lib.work()"), command)
    assert (result.status, changes(result)["z"]) == ("inconclusive", "not-reached")
    assert result.rows[0].detail == "the baseline's run ends early, with 1 test still to run"


@slow
@pytest.mark.soak
def test_an_old_hang_does_not_clear_the_tests_after_it(qualify):
    result = qualify(suite(a="pass", hang="__import__('time').sleep(60)", z="pass"), timeout=3)
    assert (result.status, changes(result)["z"]) == ("inconclusive", "not-reached")


@slow
def test_a_mended_crash_is_not_blamed_for_an_old_failure_behind_it(qualify):
    result = qualify(suite(a="pass", crash=f"NEW or {CRASH}", z=OLD))
    assert changes(result) == {"a": "unchanged", "crash": "fixed", "z": "not-reached"}


@slow
def test_a_new_crash_is_the_failure_of_its_test(qualify):
    result = qualify(suite(a="pass", crash=f"NEW and {CRASH}", z="pass"))
    assert changes(result) == {"a": "unchanged", "crash": "regressed", "z": "vanished"}
    assert "SIGABRT" in result.rows[0].causes[0].error


@slow
@pytest.mark.soak
@pytest.mark.parametrize("command", [f"{UNITTEST} -f", f"{PYTEST} -x"])
def test_stopping_at_the_first_failure_hides_nothing(qualify, command):
    result = qualify(suite(a=OLD, b="lib.work()"), command)
    assert changes(result) == {"a": "still-failing", "b": "regressed"}
    assert any("every test runs" in warning for warning in result.warnings)


@slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("condition", "status"), [("NEW and n == 1", "qualified"), ("NEW and n % 2", "inconclusive")]
)
def test_a_flaky_test_leaves_it_open_if_only_the_candidate_fails_it_again(
    lab, qualify, condition, status
):
    result = qualify(suite(a="pass", flaky=failing_when(lab, condition)))
    assert (result.status, changes(result)["flaky"]) == (status, "flaky")


@slow
def test_an_old_failure_breaks_by_another_type_of_error_and_not_by_other_words(qualify):
    result = qualify(suite(a="pass", kind=f"lib.work(); {OLD}", words="raise OSError(NEW)"))
    assert changes(result) == {"a": "unchanged", "kind": "broke", "words": "still-failing"}
    assert "test_words failed before too, but otherwise" in result.warnings[0]


@slow
@pytest.mark.soak
def test_a_test_that_fails_only_after_another_is_not_taken_for_flaky(qualify):
    result = qualify(suite(a="lib.used = 1", b="hasattr(lib, 'used') and lib.work()"))
    assert changes(result) == {"a": "unchanged", "b": "regressed"}


@slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("command", "files"),
    [
        (UNITTEST, {"test_it.py": suite(a="pass", b="pass") + "lib.work()"}),
        (UNITTEST, {"test_it.py": suite(a="pass", b="pass") + "T.setUpClass = lib.work"}),
        (PYTEST, {"test_it.py": suite(a="pass", b="pass"), "conftest.py": "import lib;lib.work()"}),
    ],
)
def test_what_cannot_be_set_up_fails_each_of_its_tests(qualify, command, files):
    result = qualify(files, command)
    assert changes(result) == {"a": "regressed", "b": "regressed"}
    assert [cause.error for cause in result.rows[0].causes] == ["ValueError: the bug"]


@slow
def test_a_new_failure_after_the_tests_is_seen_beside_an_old_one_in_them(qualify):
    runner = "import lib, unittest\nunittest.main('test_it', exit=False)\nlib.work()"
    result = qualify({"test_it.py": suite(a="pass", b=OLD), "run.py": runner}, "python run.py")
    assert (result.status, result.rows[0].detail) == ("regressed", "ValueError: the bug")


@pytest.mark.parametrize(
    ("command", "files", "said"),
    [
        (UNITTEST, "import missing", "No module named 'missing'"),
        pytest.param(PYTEST, {"conftest.py": "import missing"}, "named 'missing'", marks=slow),
        pytest.param(PYTEST, {}, "no test ran", marks=slow),
        pytest.param(f"{PYTEST} --typo", suite(a="lib.work()"), "--typo", marks=slow),
        pytest.param(f"{PYTEST} test_it.py::typo", suite(a="pass"), "not found", marks=slow),
        pytest.param(f"{PYTEST} && true", {}, "no test ran", marks=slow),
        pytest.param(UNITTEST, suite(a="self.skipTest('')"), "no test ran", marks=slow),
    ],
)
def test_a_run_without_tests_qualifies_nothing(qualify, command, files, said):
    result = qualify(files, command)
    assert result.status == "inconclusive" and said in result.rows[0].detail


@slow
@pytest.mark.soak
def test_twenty_thousand_tests_fit_in_500_mb(lab, qualify):
    tests = """import lib, unittest
class T(unittest.TestCase): pass
def make(n):
    def test(self):
        if n % 20 == 0: raise OSError(f"old {n}")
        if n % 40 == 1: lib.work()
    return test
for n in range(20_000): setattr(T, f"test_{n}", make(n))
"""
    write(lab.folder / "app", {"test_it.py": tests})
    files = [f"--{name}={lab.folder / name}" for name in ("junit", "markdown", "html")]
    with lab.start("qualify", "lib==1.0.1", "--command", UNITTEST, *files) as process:
        (row,) = json.load(process.stdout)["rows"]
        usage = os.wait4(process.pid, 0)[2]  # of the largest among it and its descendants
    assert row["test_counts"] == {"regressed": 500, "still-failing": 1000, "unchanged": 18500}
    assert [cause["error"] for cause in row["causes"]] == ["ValueError: the bug"]
    assert usage.ru_maxrss * 1024 < 500e6
    assert (lab.folder / "markdown").stat().st_size < 65_000


def test_an_old_failure_does_not_hide_a_new_one_in_a_thread(qualify):
    threaded = "import threading\nt = threading.Thread(target=lib.work)\nt.start()\nt.join()"
    result = qualify(suite(old=OLD, threaded=threaded))
    assert (result.status, result.rows[0].detail) == ("regressed", "ValueError: the bug")
