import math
import random
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstbad.model.answers.bisection import FixStatus, Status
from firstbad.search.boundary import PATIENCE, Span, boundaries, next_step, upcoming
from firstbad.search.fix import next_fix_step
from firstbad.search.flaky import Goal, next_flaky_step
from firstbad.search.steps import Mark, Try

MARKS = {".": Mark.GOOD, "B": Mark.BAD, "x": Mark.UNTESTABLE}


def search(history, width=1, **span):
    """The answer, what was seen, and how many search probes that took."""
    seen, cost = {}, 0
    while isinstance(step := next_step(Span(len(history), **span), seen, width), Try):
        assert step.positions and seen.keys().isdisjoint(step.positions)
        seen |= {position: MARKS[history[position]] for position in step.positions}
        cost += 0 if step.line_check else len(step.positions)
    return step, seen, cost


@st.composite
def histories(draw):
    """One true boundary, and untestable stretches anywhere."""
    count = draw(st.integers(2, 120))
    boundary = draw(st.integers(1, count - 1))
    letters = ["."] * boundary + ["B"] * (count - boundary)
    stretches = st.tuples(st.integers(0, count - 1), st.integers(1, 12))
    for start, length in draw(st.lists(stretches, max_size=5)):
        letters[start : start + length] = "x" * len(letters[start : start + length])
    return "".join(letters), boundary


@pytest.mark.slow
@settings(max_examples=1500)
@given(histories(), st.integers(1, 4), st.booleans(), st.data())
def test_the_true_boundary_is_always_a_candidate(case, width, good_given, data):
    history, boundary = case
    line_start = data.draw(st.integers(0, len(history) - 1))
    answer, _, _ = search(history, width, good_given=good_given, line_start=line_start)
    assert boundary in answer.candidates
    if answer.status in (Status.FOUND, Status.RANGE):
        assert answer.candidates == range(history.rindex(".") + 1, history.index("B") + 1)
    if history[0] == "." and history[-1] == "B":
        assert answer.status in (Status.FOUND, Status.RANGE)


@pytest.mark.slow
def test_a_clean_history_costs_a_binary_search_and_its_two_ends():
    for count in range(2, 70):
        for boundary in range(1, count):
            for line_start in {0, 1, count // 3, count - 2, count - 1}:
                history = "." * boundary + "B" * (count - boundary)
                lines = frozenset({line_start, *range(count % 5, line_start, 7)})
                answer, _, cost = search(history, line_start=line_start, new_lines=lines)
                assert (answer.status, answer.candidates[0]) == (Status.FOUND, boundary)
                assert cost <= math.ceil(math.log2(count)) + 2


def test_the_first_release_of_a_line_is_found_in_fewer_probes():
    lines = frozenset(range(4, 24, 4))
    histories = ["." * start + "B" * (24 - start) for start in lines]
    costs = [sum(search(one, new_lines=known)[2] for one in histories) for known in (lines, ())]
    assert costs[0] < costs[1]


@settings(max_examples=1000)
@given(st.text(".Bx", min_size=2, max_size=40), st.booleans(), st.booleans(), st.data())
def test_any_history_ends_and_blames_only_neighbours_that_it_ran(history, good, bad, data):
    line_start = data.draw(st.integers(0, len(history) - 1))
    answer, seen, _ = search(history, good_given=good, bad_given=bad, line_start=line_start)
    if answer.status in (Status.FOUND, Status.RANGE):
        ran = [seen[position] for position in (answer.last_good, *answer.candidates)]
        assert ran == [Mark.GOOD, *[Mark.UNTESTABLE] * (len(ran) - 2), Mark.BAD]


@pytest.mark.parametrize(
    ("history", "span", "status", "candidates"),
    [
        ("....", {}, Status.NOT_REPRODUCED, []),
        ("BBBB", {}, Status.NO_GOOD, [0]),
        ("xxxx", {}, Status.UNTESTABLE, [1, 2, 3]),
        ("..xx", {}, Status.UNTESTABLE, [2, 3]),
        ("xx.Bxx", {}, Status.FOUND, [3]),
        ("..xxB", {}, Status.RANGE, [2, 3, 4]),
        (".B..B.......", {"bad_given": False}, Status.FOUND, [4]),
        ("." * 12, {"bad_given": False}, Status.NOT_REPRODUCED, []),
        ("x" * 60 + ".." + "B" * 20, {"good_given": False}, Status.FOUND, [62]),
        (".BBBBBBB.B", {"line_start": 8}, Status.FOUND, [9]),
        (".BBBBBBx.B", {"line_start": 7}, Status.FOUND, [9]),
    ],
)
def test_ends(history, span, status, candidates):
    answer, _, _ = search(history, **span)
    assert (answer.status, list(answer.candidates)) == (status, candidates)


def test_hopeless_histories_are_given_up_early():
    assert search("x" * 300)[2] == PATIENCE
    assert search("B" * 300, good_given=False)[2] <= 11


def test_without_a_good_end_a_recent_bug_costs_few_probes():
    assert search("." * 1000 + "BBB", good_given=False)[2] <= 5


def test_boundaries_ignore_the_untestable():
    assert boundaries(dict(enumerate(map(MARKS.get, ".xB.B")))) == [(0, 2), (2, 3), (3, 4)]


def fix(history):
    seen = {0: Mark.BAD}
    while isinstance(step := next_fix_step(len(history), seen), Try):
        (position,) = step.positions
        assert position not in seen
        seen[position] = MARKS[history[position]]
    return step, list(seen)[1:]


@pytest.mark.parametrize(
    ("history", "status", "first_fixed"),
    [
        ("B", FixStatus.NOT_FIXED, None),
        ("B" * 40, FixStatus.NOT_FIXED, None),
        ("BB.BBBBB", FixStatus.FOUND, 2),
        ("Bxxxxxx....", FixStatus.FOUND, 7),
        ("BBBBBB..xxxxxxxxxxxx", FixStatus.FOUND, 6),
        ("BBBxxxx", FixStatus.UNKNOWN, None),
    ],
)
def test_fix(history, status, first_fixed):
    answer, _ = fix(history)
    assert (answer.status, answer.first_fixed) == (status, first_fixed)


def test_the_fix_search_tries_three_releases_and_then_strides():
    assert fix("B" * 40)[1] == [1, 2, 3, 5, 9, 17, 33, 39]


@given(st.text(".Bx", max_size=40))
def test_a_fix_is_a_pass_whose_predecessor_ran_and_did_not_pass(tail):
    history = "B" + tail
    answer, ran = fix(history)
    if answer.status is FixStatus.FOUND:
        assert history[answer.first_fixed] == "." != history[answer.first_fixed - 1]
        assert {answer.first_fixed, answer.first_fixed - 1} <= {0, *ran}


def flaky(rng, boundary, rate, untestable=(), goal=None, count=64):
    runs = []
    while isinstance(step := next_flaky_step(Span(count), runs, goal or Goal()), Try):
        (position,) = step.positions
        shows = position >= boundary and rng.random() < rate
        letter = "x" if position in untestable else "B" if shows else "."
        runs.append((position, MARKS[letter]))
    return step, len(runs)


@pytest.mark.slow
@pytest.mark.parametrize("stretch", [False, True])
def test_a_bug_that_shows_half_the_time_is_found_in_few_runs(stretch):
    rng = random.Random(2024)
    right, costs = 0, []
    for _ in range(200):
        boundary = rng.randrange(1, 64)
        start = rng.choice([s for s in range(1, 55) if not s - 2 <= boundary <= s + 10])
        answer, cost = flaky(rng, boundary, 0.5, range(start, start + 8 * stretch))
        right += (answer.status, list(answer.candidates)) == (Status.FOUND, [boundary])
        costs.append(cost)
    print(f"{right} of 200 right, median {statistics.median(costs)} runs")
    assert right >= 190
    assert statistics.median(costs) < 42


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "confidence"),
    [(0.1, 0.95), (0.25, 0.8), (0.25, 0.95), (0.9, 0.99)],
)
@pytest.mark.soak
def test_the_stated_confidence_holds_at_any_rate(rate, confidence):
    rng = random.Random(7)
    answers = []
    for _ in range(200):
        boundary = rng.randrange(1, 64)
        answer, _ = flaky(rng, boundary, rate, goal=Goal(confidence, 400))
        if answer.status is Status.FOUND:
            assert answer.confidence >= confidence
            answers.append(boundary in answer.candidates)
    print(f"{sum(answers)} of {len(answers)} answers right")
    assert len(answers) >= 170
    assert sum(answers) / len(answers) >= confidence


def test_an_untestable_stretch_at_a_flaky_boundary_gives_a_range():
    answer, _ = flaky(random.Random(1), 30, 0.5, range(28, 33))
    assert (answer.status, answer.candidates) == (Status.RANGE, range(28, 34))


@pytest.mark.parametrize("budget", [1, 10, 120])
def test_a_repro_that_never_fails_ends_within_its_budget(budget):
    answer, cost = flaky(random.Random(1), 1, 0.0, goal=Goal(max_runs=budget))
    assert answer.status is Status.NOT_REPRODUCED
    assert cost <= budget


def test_a_spent_budget_blames_nothing():
    answer, cost = flaky(random.Random(1), 20, 0.5, goal=Goal(max_runs=6))
    assert (answer.status, cost) == (Status.INCONCLUSIVE, 6)
    assert 20 in answer.candidates


def test_a_flaky_failure_at_the_good_end_blames_nothing():
    assert flaky(random.Random(1), 0, 0.5)[0].status is Status.NO_GOOD


def test_without_ends_an_old_bug_is_reached_in_strides_and_the_budget_holds():
    answer, seen, _ = search("." * 100 + "B" * 80 + "." * 120, bad_given=False, good_given=False)
    assert [*answer.candidates] == [100] and len(seen) < 25
    answer, seen, _ = search("." * 300, bad_given=False, good_given=False)
    assert (answer.status, len(seen)) == (Status.NOT_REPRODUCED, 30)


def test_what_may_come_next_has_its_chance():
    span, ends = Span(9), {0: Mark.GOOD, 8: Mark.BAD}
    assert upcoming(span, {}) == {8: 1.0, 0: 1.0, 4: 1.0}
    assert upcoming(span, ends, steps=2) == {4: 1.0, 6: 0.5, 2: 0.5}
    likely_late = Span(9, odds={7: 20.0, 8: 20.0})
    assert 2 not in upcoming(likely_late, ends)
