from hypothesis import given
from hypothesis import strategies as st

from firstbad.search.back import next_back
from firstbad.search.steps import Mark

MARKS = {"G": Mark.GOOD, "B": Mark.BAD, "x": Mark.UNTESTABLE}


def tries(history, stops):
    seen = {}
    while (at := next_back(len(history), stops, seen)) is not None:
        assert at not in seen and 0 <= at < len(history) - 1
        seen[at] = MARKS[history[at]]
    return seen


@given(st.integers(0, 12), st.integers(1, 12), st.integers(1, 12))
def test_it_finds_the_good_lines_between_the_too_old_and_the_bad(old, good, bad):
    history = "".join(letter * 5 for letter in "x" * old + "G" * good + "B" * bad)
    assert Mark.GOOD in tries(history, range(4, len(history) - 1, 5)).values()


@given(st.text("Bx", max_size=300))
def test_an_innocent_package_costs_few_tries(history):
    assert len(tries(history + "B", range(len(history)))) <= 9


def test_a_bug_that_has_just_come_back():
    assert tries("BBBGB", [2])[3] is Mark.GOOD
