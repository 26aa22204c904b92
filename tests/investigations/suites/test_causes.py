"""bisect and culprit on a suite: one answer for each cause."""

import pytest

import firstbad
from support.suites import PYTEST, UNITTEST, add_pytest, short, suite, write

slow = pytest.mark.slow
OLD = "raise OSError('old')"


@pytest.fixture
def app(lab, monkeypatch):
    monkeypatch.chdir(write(lab.folder / "app", {"README": ""}))
    return lambda **bodies: write(lab.folder / "app", {"test_it.py": suite(**bodies)})


def bisect(lab, command=UNITTEST, **options):
    return lab.bisect(None, command=command, package="lib", **{"good": "1.0.0"} | options)


def answers(result):
    return [(sorted(map(short, one.tests)), one.first_bad) for one in result.causes]


@pytest.mark.slow
@pytest.mark.soak
def test_each_cause_gets_its_release_and_only_its_tests_run_again(lab, app, writable):
    lab.history("...B")
    log = lab.folder / "old.log"
    app(
        a="lib.work()",
        b="lib.work()",
        c="if NEW: raise KeyError",
        old=f"print(lib.VERSION, file=open({str(log)!r}, 'a')); {OLD}",
        skipped="if NEW: self.skipTest('')",
    )
    result = bisect(lab)
    assert answers(result) == [(["c"], "1.0.1"), (["a", "b"], "1.0.3")]
    assert (result.status, result.first_bad, result.requirement) == ("found", "1.0.1", "lib<1.0.1")
    assert log.read_text().split() == ["1.0.3", "1.0.0"]
    named = [warning.partition(": ")[2].split()[0] for warning in result.warnings]
    assert [*map(short, named)] == ["old", "skipped"]

    table = lab.results()
    assert (table["run"].nunique(), set(table["command"])) == (1, {"bisect"})
    assert "dated" in set(table["environment"]) and table["position"].isna().all()
    matrix = lab.results(tests=True, matrix=True).loc["lib"]
    assert matrix["test_it.T.test_a"][["1.0.0", "1.0.2", "1.0.3"]].tolist() == [
        "pass",
        "pass",
        "fail",
    ]
    old = lab.results(tests=True, outcome="fail").query("test == 'test_it.T.test_old'")
    assert old["error"].tolist() == ["OSError: old"] * 2


@slow
@pytest.mark.soak
def test_one_error_that_two_releases_bring_gets_two_answers(lab, app):
    lab.history("WWWW", W="def work(since):\n    if VERSION >= since: raise ValueError('the bug')")
    app(a="lib.work('1.0.1')", b="lib.work('1.0.3')")
    assert answers(bisect(lab)) == [(["a"], "1.0.1"), (["b"], "1.0.3")]


@slow
def test_a_test_that_needs_another_is_followed_among_all(lab, app):
    lab.history("..B")
    app(a="lib.used = 1", b="hasattr(lib, 'used') and lib.work()")
    assert answers(bisect(lab)) == [(["b"], "1.0.2")]


@slow
def test_a_test_that_passes_only_after_another_is_followed_among_all(lab, app):
    lab.history("..B")
    app(a="lib.used = 1", b="lib.used; lib.work()")
    assert answers(bisect(lab)) == [(["b"], "1.0.2")]


@slow
def test_a_test_that_failed_once_by_chance_blames_no_release(lab, app):
    lab.history(".B.")
    once = str(lab.folder / "once")
    app(a="pass", b=f"os.path.exists({once!r}) or os.mkdir({once!r}) or 1 / 0")
    result = bisect(lab, max_runs=12)
    assert (result.first_bad, result.requirement) == (None, None)


@slow
def test_a_test_that_is_skipped_in_between_gives_a_range(lab, app):
    lab.history(".BB")
    app(a="pass", b="lib.VERSION == '1.0.1' and self.skipTest(''); lib.work()")
    result = bisect(lab)
    assert (result.status, result.candidates) == ("range", ("1.0.1", "1.0.2"))


def test_nothing_is_blamed_for_an_old_failure(lab, app):
    lab.history("..")
    app(a="pass", b=OLD)
    assert bisect(lab).status == "not-reproduced"


@slow
def test_the_fix_alone_of_a_suite_with_an_old_failure(lab, app):
    lab.history("BB.")
    app(a=OLD, b="lib.work()")
    result = bisect(lab, good=None, bad="1.0.0", fix_only=True, expect="the bug")
    assert result.first_fixed == "1.0.2"


def culprit(lab, command=UNITTEST):
    write(lab.folder, {"good.txt": "lib==1.0.0\ndep==1", "bad.txt": "lib==1.0.2\ndep==2"})
    lab.history(".BB")
    lab.index.add("dep", "1")
    lab.index.add("dep", "2", "raise KeyError('of dep')")
    ends = {name: lab.folder / f"{name}.txt" for name in ("good", "bad")}
    return firstbad.culprit(command=command, **ends, **lab.options)


@slow
def test_each_culprit_comes_with_the_tests_that_it_breaks(lab, app):
    app(a="lib.work()", b="import dep", fine="pass", old=OLD)
    result = culprit(lab)
    found = {one.package: (one.first_bad, *map(short, one.tests)) for one in result.culprits}
    assert (result.status, found) == ("found", {"lib": ("1.0.1", "a"), "dep": ("2", "b")})


@slow
def test_a_conftest_that_cannot_be_imported_is_untestable_with_its_error(lab, app):
    add_pytest(lab.index)
    write(app(a="pass"), {"conftest.py": "import myproject"})
    result = culprit(lab, PYTEST)
    assert result.status == "untestable" and "No module named 'myproject'" in result.message


@slow
@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("T.tearDownClass = lib.work", "test_it.T failed at the bad end"),
        ("NEW and __import__('atexit').register(os.abort)", "fails outside its tests"),
    ],
)
def test_a_new_failure_that_is_no_tests_is_named(lab, app, ending, said):
    lab.history(".B")
    write(app(), {"test_it.py": suite(a="pass", old=OLD) + ending})
    assert any(said in warning for warning in bisect(lab).warnings)
