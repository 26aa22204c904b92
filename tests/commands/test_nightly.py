"""qualify --new."""

import json

import pytest

import firstbad
from support.lab import BEHAVIOURS
from support.suites import short, suite

slow = pytest.mark.slow


def release(lab, version, letter):
    lab.index.add("lib", version, BEHAVIOURS[letter], day=int(version.rpartition(".")[2]) * 10)


@pytest.mark.slow
def test_each_release_is_judged_once_and_a_finding_is_bisected(lab, cli):
    script = lab.script(expect="the bug")

    def tonight():
        code, out, _ = cli("qualify", "lib", script, "--new", "--json", *lab.flags)
        answer = json.loads(out)
        rows = [(row["version"], row["change"]) for row in answer["rows"]]
        return code, rows, [one["first_bad"] for one in answer["bisections"]]

    lab.history("..")
    assert tonight() == (0, [("1.0.1", "unchanged")], [])
    assert tonight() == (0, [], [])
    release(lab, "1.0.2", "B")
    release(lab, "1.0.3", "B")
    assert tonight() == (1, [("1.0.2", "regressed"), ("1.0.3", "still-failing")], ["1.0.2"])
    assert tonight() == (0, [], [])
    assert "1.0.2" in firstbad.report(script, home=lab.home)


@slow
@pytest.mark.soak
def test_against_a_fixed_baseline_only_what_is_new_counts(lab):
    tests = suite(a="lib.work()", b="lib.VERSION == '1.0.3' and self.skipTest('')")
    script = lab.script(f"{tests}unittest.main()")

    def tonight():
        result = firstbad.qualify("lib", script, new=True, baseline="1.0.0", **lab.options)
        return result.status, {short(test.id): test.change for test in result.rows[0].tests}

    lab.history(".B")
    assert tonight() == ("regressed", {"a": "regressed", "b": "unchanged"})
    release(lab, "1.0.2", "B")
    assert tonight() == ("qualified", {"a": "reported", "b": "unchanged"})
    release(lab, "1.0.3", "B")
    assert tonight() == ("inconclusive", {"a": "reported", "b": "newly-skipped"})


@slow
def test_a_wider_range_does_not_make_old_releases_new(lab):
    lab.history("....")
    for wanted, judged in [("lib<1.0.2", "lib 1.0.1"), ("lib", "lib 1.0.3")]:
        assert firstbad.qualify(wanted, lab.script(), new=True, **lab.options).candidate == judged


@slow
def test_a_release_before_the_baseline_is_reported_without_a_bisection(lab):
    lab.history(".B.")
    result = firstbad.qualify("lib<1.0.2", lab.script(), new=True, baseline="1.0.2", **lab.options)
    assert (result.status, result.bisections) == ("regressed", ())
