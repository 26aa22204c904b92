import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.model.evidence import Ending, Evidence, Frame, RankEvidence
from firstbad.model.probe import Outcome
from firstbad.oracles.fingerprint import Fingerprint
from firstbad.oracles.signature import Signature


def judge(evidence, signature):
    return signature.judge(evidence)


LIBRARY = (Frame("bug.py", 9, "<module>"), Frame("site-packages/lib/a.py", 40, "Model.forward"))


def raised(error, rank=0, frames=LIBRARY, **more):
    kind, _, message = error.partition(": ")
    return RankEvidence(rank, Ending.EXCEPTION, kind, message, frames, **more)


def asserted(message, *lines):
    frames = tuple(Frame("bug.py", line, "<module>", "assert ok") for line in lines)
    return raised(f"AssertionError: {message}", frames=frames)


@pytest.mark.parametrize(
    ("signature", "outcome"),
    [
        (Signature(), Outcome.FAIL),
        (Signature(("nope", r"^lib\.errors\.Oops: went")), Outcome.FAIL),
        (Signature(("^Oops: went",)), Outcome.FAIL),
        (Signature(("nope",)), Outcome.OTHER),
        (Signature(("went",), "forward"), Outcome.FAIL),
        (Signature(("went",), "Model.forward"), Outcome.FAIL),
        (Signature(("went",), "Other.forward"), Outcome.OTHER),
        (Signature(("went",), "ward"), Outcome.OTHER),
    ],
)
def test_expect(signature, outcome):
    assert judge(Evidence((raised("lib.errors.Oops: went wrong"),)), signature).outcome is outcome


def test_any_rank_may_show_the_signature():
    evidence = Evidence((raised("KeyError: None", 0, time=1), raised("ValueError: it", 1, time=2)))
    assert judge(evidence, Signature(("ValueError",))).witness.rank == 1
    assert judge(evidence, Signature(("nope",))).witness.rank == 0


def test_an_echo_is_not_the_cause_even_if_it_came_first():
    echo = raised("RuntimeError: Connection closed by peer [127.0.0.1]:5", 0, time=1)
    assert judge(Evidence((echo, raised("KeyError: 1", 1, time=2))), Signature()).witness.rank == 1


def test_the_peers_of_a_rank_that_skips_are_no_failure():
    evidence = Evidence((RankEvidence(0, Ending.SKIP), raised("RuntimeError: lost rank 0", 1)))
    assert judge(evidence, Signature()).outcome is Outcome.SKIP


@pytest.mark.parametrize(
    "error",
    [
        "MemoryError",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB",
        "Signal: SIGKILL",
        "OSError: [Errno 28] No space left on device",
        "RuntimeError: The server socket has failed to bind (errno: 98 - Address already in use)",
    ],
)
def test_a_fault_of_the_machine_is_an_outcome_only_where_expected(error):
    evidence = Evidence((raised(error),))
    assert Signature().fault(evidence)
    assert Signature(("something else",)).fault(evidence)
    assert not Signature((error[:6],)).fault(evidence)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("RuntimeError: size a (5) must match b (8)", "RuntimeError: size a (12) must match b (4)"),
        ("ValueError: shape [2, 3] is bad", "ValueError: shape [7, 16, 32] is bad"),
        ("ValueError: shapes (2x3 and 4x5)", "ValueError: shapes (16x8 and 1x32)"),
        ("ValueError: off by 1.5e-3", "ValueError: off by -20"),
        ("ValueError: took 2.00 GiB in 3s", "ValueError: took 512 GiB in 0.25s"),
        ("TypeError: <X at 0x7f3a2c> is odd", "TypeError: <X at 0x55d0ff10> is odd"),
        ("OSError: no file '/tmp/a b/x.bin'", "OSError: no file '/var/tmp9/y.bin'"),
        ("OSError: cannot open /tmp/tmpab/x.bin, sorry", "OSError: cannot open /t/y.bin, sorry"),
        (
            "ImportError: cannot import name 'a' from 'b' (site-packages/b.py)",
            "ImportError: cannot import name 'a' from 'b' (site-packages/b/__init__.py)",
        ),
        ("lib.errors.Oops: it broke", "lib._core.exceptions.Oops: it broke"),
        ("TypeError: <class 'lib.a.Thing'> is odd", "TypeError: <class 'lib.b.c.Thing'> is odd"),
        ("TypeError: fit() takes 2 arguments", "TypeError: Model.fit() takes 3 arguments"),
        ("RuntimeError: it broke\nSee the docs.", "RuntimeError: it broke\nSee the new docs."),
    ],
)
def test_a_learned_signature_survives_drift(one, other):
    moved = (Frame("bug.py", 9, "<module>"), Frame("site-packages/lib/b.py", 7, "_renamed"))
    assert Fingerprint.of(raised(one)).matches(raised(other, frames=moved))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("KeyError: 'a'", "KeyError: 'b'"),
        ("KeyError: 'layer1'", "KeyError: 'layer2'"),
        ("KeyError: 'lm_head.weight'", "KeyError: 'embed.weight'"),
        ("KeyError: it", "ValueError: it"),
        ("TypeError: expected float16", "TypeError: expected float32"),
        ("AttributeError: 'X' has no attribute 'a'", "AttributeError: 'X' has no attribute 'b'"),
        ("ModuleNotFoundError: No module 'a.b'", "ModuleNotFoundError: No module 'c.b'"),
        ("RuntimeError: Failed to import:\nno x", "RuntimeError: Failed to import:\nbad y"),
    ],
)
def test_a_learned_signature_tells_errors_apart(one, other):
    assert not Fingerprint.of(raised(one)).matches(raised(other))


def test_a_learned_assertion_is_known_by_its_place_and_words_not_its_values():
    learned = Fingerprint.of(asserted("wrong: ['a', 'b'] and 0.5", 12))
    assert learned.matches(asserted("wrong: [] and nan", 12))
    assert not learned.matches(asserted("wrong: ['a', 'b'] and 0.5", 13))
    assert not learned.matches(asserted("missing: ['a', 'b'] and 0.5", 12))


def test_two_calls_of_one_checking_helper_are_two_bugs():
    assert not Fingerprint.of(asserted("", 20, 5)).matches(asserted("", 21, 5))


def test_exit_codes_are_not_drift():
    three, four = (RankEvidence(0, Ending.EXIT, "Exit", code) for code in "34")
    assert not Fingerprint.of(three).matches(four)


@given(st.text())
def test_any_failure_matches_what_was_learned_from_it(message):
    for rank in (raised(f"ValueError: {message}"), asserted(message, 3)):
        assert judge(Evidence((rank,)), Signature(learned=Fingerprint.of(rank))).outcome == "fail"
