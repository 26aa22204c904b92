"""The table and the answer come from the same verdicts."""

import sys

import pytest

import firstbad

ALWAYS = "def work(on): raise ValueError('the bug')"
CONTROLLED = "import lib, sys; lib.work('--off' not in sys.argv)"


def assert_table_agrees(lab, probes):
    rows = lab.results()[["version", "role", "outcome"]].itertuples(index=False, name=None)
    assert sorted(rows) == sorted((p.version, p.role, p.outcome) for p in probes)


@pytest.mark.parametrize("command", ["bisect", "sweep", "qualify", "culprit"])
def test_a_failure_that_the_control_shares_is_other_in_the_table_too(lab, command):
    lab.history(".A", A=ALWAYS, **{".": "def work(on): pass"})
    script = lab.script(CONTROLLED, control=["--off"])
    result = {
        "bisect": lambda: lab.bisect(script, good="1.0.0"),
        "sweep": lambda: lab.sweep(script),
        "qualify": lambda: firstbad.qualify("lib==1.0.1", script, **lab.options),
        "culprit": lambda: firstbad.culprit(script, good="2024-01-02", bad="today", **lab.options),
    }[command]()
    assert {probe.role for probe in result.probes if probe.outcome == "fail"} == {"control"}
    assert_table_agrees(lab, result.probes)


def test_the_table_follows_a_control_that_is_added_and_taken_away(lab):
    lab.history("A", A=ALWAYS)
    script = lab.script(CONTROLLED)
    for control, outcome in [([], "fail"), (["--off"], "other"), ([], "fail")]:
        assert lab.run(script, control=control).outcome == lab.results()["outcome"][0] == outcome


def test_the_control_runs_in_the_users_environment_too(lab):
    script = lab.script("raise ValueError('always')", package="pytest", control=["--off"])
    assert firstbad.run(script, in_env=sys.executable, **lab.options).outcome == "other"
    assert lab.results()["role"].tolist() == ["search", "control"]


def test_what_ran_before_the_signature_was_learned_is_judged_by_it(lab):
    lab.index.add("dep", "1")
    lab.index.add("dep", "2", "NEW = 1")
    lab.history(".M", M="from dep import NEW\ndef work(): raise ValueError('the bug')")
    result = lab.bisect(lab.script(dependencies=["lib", "dep"], hold=["dep==1"]))
    assert (result.probes[0].outcome, result.probes[0].error[:11]) == ("other", "ImportError")
    assert set(lab.results()["signature"]) == {result.signature}
    assert_table_agrees(lab, result.probes)


@pytest.mark.slow
@pytest.mark.soak
def test_a_timeout_that_proved_too_short_is_no_failure(lab):
    lab.history(".S", S="import time\ndef work(): time.sleep(2.5)")
    result = lab.bisect(lab.script(good="1.0.0", bad="1.0.1", timeout=1.5))
    assert (result.probes[0].error, result.probes[0].outcome) == ("Timeout", "other")
    assert_table_agrees(lab, result.probes)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.usefixtures("writable")
def test_a_package_is_no_culprit_of_a_flaky_bug_that_it_has_no_part_in(lab):
    code = f"""
def work():
    with open("{lab.folder}/runs", "a") as runs:
        runs.write(".")
        if runs.tell() % 2: raise ValueError("the bug")
"""
    lab.history(".F", F=code)
    lab.index.add("zed", "1")
    (lab.folder / "good.txt").write_text("lib==1.0.0")
    (lab.folder / "bad.txt").write_text("lib==1.0.1\nzed==1")
    result = firstbad.culprit(lab.script(), good="good.txt", bad="bad.txt", **lab.options)
    assert [(one.package, one.first_bad) for one in result.culprits] == [("lib", "1.0.1")]
    assert_table_agrees(lab, result.probes)
