"""A mismatch of collectives always fails, and what follows it is shown but decides nothing."""

import pytest

from support import virtual
from support.suites import PYTEST, UNITTEST, add_pytest, short, suite, write

DISAGREES = """
from _firstbad.virtual.distributed import mismatch

def disagree():
    frames = [["site-packages/lib.py", 1, "work", "all_reduce(x)"]]
    shared = {"channel": "0", "members": [[0, os.getpid()]], "frames": frames, "what": ""}
    calls = [{**shared, "rank": 0, "name": "barrier"}, {**shared, "rank": 1, "name": "gather"}]
    mismatch.carry_on(calls[0], calls)
"""
SAID = "Collective mismatch: rank 0 called barrier, but rank 1 called gather"


def then(statement):
    return virtual.working(f"torch.disagree(); {statement}")


@pytest.fixture
def probe(lab):
    def probe(statement, **keys):
        virtual.add_torch(lab.index, code=DISAGREES)
        lab.history("L", L=then(statement))
        return lab.run(virtual.script(lab, **keys))

    return probe


@pytest.mark.parametrize(
    "statement",
    [
        "pass",
        "torch.os._exit(0)",
        "torch.os._exit(125)",
        "torch.os.abort()",
        "torch.fault()",
        "torch.gaps.refuse('A graph')",
        pytest.param("[0 for _ in iter(int, 1) if False]", marks=pytest.mark.slow),
    ],
)
def test_it_fails_for_the_mismatch_however_it_goes_on(probe, statement):
    result = probe(statement)
    assert (result.outcome, result.timed_out) == ("fail", False)
    assert result.error.startswith(SAID) and "Then:" not in result.error


@pytest.mark.parametrize(
    ("expect", "outcome", "first"),
    [
        ("^Collective", "fail", SAID),
        ("^MemoryError", "fail", "MemoryError"),
        ("Watchdog caught collective", "fail", SAID),
        ("^Key", "other", SAID),
    ],
)
def test_expect_matches_either_and_both_show(probe, expect, outcome, first):
    result = probe("raise MemoryError('of garbage')", expect=expect)
    assert result.outcome == outcome and result.error.startswith(first)
    for text in (result.error, result.traceback):
        assert SAID in text and "MemoryError: of garbage" in text


@pytest.mark.slow
def test_other_errors_after_one_mismatch_are_one_bug(lab):
    virtual.add_torch(lab.index, code=DISAGREES)
    codes = {"a": then("pass"), "b": then("{}[1]"), "c": then("1 / 0")}
    lab.history("..abc", **codes, **{".": virtual.working("pass")})
    result = lab.bisect(virtual.script(lab), good="1.0.0", bad="1.0.4")
    assert (result.status, result.first_bad) == ("found", "1.0.2")


@pytest.mark.slow
@pytest.mark.parametrize("command", [UNITTEST, PYTEST])
@pytest.mark.parametrize("rest", ["pass", "{}['later']"])
def test_in_a_suite_it_fails_its_own_test_and_no_other(lab, command, rest):
    virtual.add_torch(lab.index, code=DISAGREES)
    add_pytest(lab.index)
    lab.history(".")
    tests = suite(a="pass", b=f"import torch; torch.disagree(); {rest}", c="pass")
    write(lab.folder, {"test_it.py": tests})
    options = {"command": command, "package": "lib", "dependencies": ["lib", "torch", "pytest"]}
    result = lab.run(None, gpus=1, **options)
    assert result.outcome == "fail" and result.error.startswith(SAID)
    assert ("Then: KeyError: 'later'" in result.error) == (rest != "pass")
    endings = {short(case.id): case.ending for case in result.evidence.cases}
    assert endings == {"a": "ok", "b": "exception", "c": "stopped"}
