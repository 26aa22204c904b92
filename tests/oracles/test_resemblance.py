import pytest

from firstbad.model.evidence import Cause, Ending, Frame, RankEvidence, Via
from firstbad.oracles.fingerprint import Fingerprint
from firstbad.oracles.resemblance import Likeness, likeness

SAME, DOUBTFUL, DIFFERENT = Likeness
SCRIPT = Frame("bug.py", 9, "<module>", "lib.run()")


def failure(error, function="train", code=None, causes=()):
    kind, _, message = error.partition(": ")
    frame = Frame("site-packages/lib/a.py", 4, function, code or f"raise {kind}({function}_text)")
    return RankEvidence(0, Ending.EXCEPTION, kind, message, (SCRIPT, frame), causes=causes)


@pytest.mark.parametrize(
    ("one", "other", "same_function", "another"),
    [
        ("OSError: exited with code 2", "OSError: exited with code 139", DIFFERENT, DIFFERENT),
        ("OSError: HTTP 404 for it", "OSError: HTTP 500 for it", DIFFERENT, DIFFERENT),
        ("OSError: no 'a/conf.json'", "OSError: no 'b/model.bin'", DOUBTFUL, DIFFERENT),
        ("OSError: no '/a/conf.json'", "OSError: no '/a/vocab.json'", DOUBTFUL, DOUBTFUL),
        ("OSError: no '/a/ckpt-1.bin'", "OSError: no '/b/c/ckpt-20.bin'", SAME, SAME),
        ("ValueError: size 5 is not 8", "ValueError: size 12 is not 4", SAME, DOUBTFUL),
        ("ValueError: it is torn", "ValueError: it is torn", SAME, SAME),
        ("AssertionError", "AssertionError", SAME, DOUBTFUL),
        ("ValueError: it is torn", "ValueError: it was torn up", DOUBTFUL, DIFFERENT),
    ],
)
def test_values_weigh_more_where_the_function_differs_too(one, other, same_function, another):
    assert likeness(failure(one), failure(other)) is same_function
    assert likeness(failure(one), failure(other, "setup")) is another


def test_a_renamed_function_is_known_by_its_line():
    error, line = "ZeroDivisionError: division by zero", "return total / count"
    assert likeness(failure(error, "mean", line), failure(error, "average", line)) is SAME
    assert likeness(failure(error, "mean", line), failure(error, "scale", "x / y")) is DOUBTFUL


def test_a_librarys_one_error_for_two_causes_is_two_bugs():
    def handling(kind):
        return failure("lib.LoadError: failed", causes=(Cause(kind, "x", via=Via.HANDLING),))

    assert likeness(handling("KeyError"), handling("OSError")) is DIFFERENT
    assert likeness(handling("KeyError"), failure("lib.LoadError: failed")) is SAME


def test_a_library_may_gain_a_wrapper_or_a_from():
    real = Cause("KeyError", "'a'", (Frame("site-packages/lib/b.py", 1, "get"),), direct=True)
    wrapped = failure("lib.LoadError: failed", causes=(real,))
    for other in (failure("KeyError: 'a'"), failure("lib.LoadError: failed")):
        assert Fingerprint.of(wrapped).matches(other) and Fingerprint.of(other).matches(wrapped)
        assert likeness(wrapped, other) is not DIFFERENT
    assert not Fingerprint.of(wrapped).matches(failure("KeyError: 'b'"))


def test_bare_exits_are_told_apart_by_their_last_lines():
    def exited(line):
        causes = (Cause("", line, via=Via.OUTPUT),)
        return RankEvidence(0, Ending.EXIT, "Exit", "1", (SCRIPT,), causes=causes)

    assert likeness(exited("3 rows differ"), exited("14 rows differ")) is SAME
    assert likeness(exited("3 rows differ"), exited("cannot load the model")) is DOUBTFUL


def test_the_scripts_own_check_is_in_doubt_if_it_saw_another_value():
    def got(value):
        frame = Frame("bug.py", 9, "<module>", "assert x == 3, x")
        return RankEvidence(0, Ending.EXCEPTION, "AssertionError", f"got {value}", (frame,))

    assert likeness(got(0.51234), got(0.51239)) is SAME
    assert likeness(got(4), got(None)) is DOUBTFUL
    assert likeness(got(4), got(None), learned=False) is SAME
