import pytest

from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.oracles.control import Controlled
from firstbad.oracles.oracle import Again, Checks
from firstbad.oracles.signature import Signature

RUNS = {
    ".": Evidence((RankEvidence(0, Ending.OK),)),
    "B": Evidence((RankEvidence(0, Ending.EXCEPTION, "ValueError", "the bug"),)),
    "x": Evidence((RankEvidence(0, Ending.EXCEPTION, "KeyError", "other"),)),
}
ORACLE = Controlled(Signature(("the bug",)))


def runs(letters):
    return [RUNS[letter] for letter in letters]


@pytest.mark.parametrize(
    ("own", "controls", "checks", "again"),
    [
        (".", "", Checks(), None),
        (".", "", Checks(passes=3), Again(2)),
        ("B", "", Checks(passes=3), None),
        ("x", "", Checks(failures=2), Again(1)),
        (".B", "", Checks(9, 9), None),
        (".", "", Checks(control=True), None),
        ("B", "", Checks(control=True), Again(1, control=True)),
        ("B", ".", Checks(3, control=True), Again(2, control=True)),
        ("B", ".B", Checks(3, control=True), None),
    ],
)
def test_it_asks_for_the_runs_that_are_missing(own, controls, checks, again):
    assert ORACLE.again(runs(own), runs(controls), checks) == again


@pytest.mark.parametrize(
    ("own", "controls", "outcome"),
    [("B", "", "fail"), ("B", ".x", "fail"), ("B", ".B", "other"), (".", "B", "pass")],
)
def test_only_a_control_that_fails_the_same_way_clears_a_failure(own, controls, outcome):
    assert ORACLE.judge(RUNS[own], runs(controls)).outcome == outcome


def test_learning_gives_a_new_oracle_and_leaves_the_old_one():
    before = Controlled(Signature(learns=True))
    after = before.learn(RUNS["B"])
    assert (before.learning, before.judge(RUNS["x"]).outcome) == (True, "fail")
    assert (after.learning, after.judge(RUNS["x"]).outcome) == (False, "other")
