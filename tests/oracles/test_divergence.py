"""What `diff` says of the tensors that it traced."""

import pytest

from firstbad.model.answers.diff import Diff, DiffStatus
from firstbad.oracles import divergence
from firstbad.oracles.divergence import Place, Summary, first_divergence, tensors_of
from firstbad.reports import diff


def trace(steps=3, norm=1.0, module="head"):
    summary = Summary(4, "float32", 0, norm, (norm,) * 6)
    return {
        Place(0, step, 0, 1, 1, phase, 0, name, "output"): summary
        for step in range(1, steps + 1)
        for phase, name in (("forward", module), ("loss", None))
    }


def traced(bad, again=None):
    good, again = trace(), again or trace()
    noise = first_divergence(good, again, {}, None)
    return tensors_of(good, bad, first_divergence(good, bad, again, None), noise)


@pytest.mark.parametrize(
    ("bad", "again", "matched", "words"),
    [
        (trace(), None, True, "they match: 6 over 3 steps (forward, loss)."),
        (trace(norm=2.0), None, False, "they differ: 6 over 3 steps"),
        (trace(steps=2), None, None, "end at different steps, 3 and 2"),
        (trace(module="other"), None, None, "no module in common"),
        (trace(), trace(norm=2.0), None, "Set a seed"),
        ({}, None, None, "not compared"),
    ],
)
def test_diff_says_whether_the_traced_tensors_matched(bad, again, matched, words):
    result = Diff("train", DiffStatus.SAME, "", ("1", "2"), tensors=traced(bad, again))
    assert result.to_dict()["tensors"]["matched"] is matched
    assert words in {fact.label: fact.text for fact in diff.said(result)}["tensors"]
    assert words in diff.page(result)


def test_a_trace_that_stopped_at_its_limit_is_no_match(monkeypatch):
    monkeypatch.setattr(divergence, "_MOST", 6)
    assert traced(trace()).matched is None
