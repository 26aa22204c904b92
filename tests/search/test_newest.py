from hypothesis import given
from hypothesis import strategies as st

from firstbad.search.boundary import Span
from firstbad.search.newest import next_newest_step
from firstbad.search.steps import Mark, Try


def search(marks, spare):
    seen = {}
    while isinstance(step := next_newest_step(Span(len(marks)), seen, spare), Try):
        assert step.positions[0] not in seen
        seen[step.positions[0]] = marks[step.positions[0]]
    return step, seen


histories = st.lists(st.sampled_from(Mark), max_size=60).map(lambda rest: [Mark.GOOD, *rest])


@given(histories)
def test_with_runs_to_spare_it_finds_the_very_newest(marks):
    assert search(marks, 100)[0] == max(p for p, mark in enumerate(marks) if mark is Mark.GOOD)


@given(histories)
def test_without_it_ends_on_a_pass_whose_next_was_seen_not_to_be_one(marks):
    found, seen = search(marks, 0)
    assert marks[found] is Mark.GOOD
    assert found == len(marks) - 1 or seen[found + 1] is not Mark.GOOD


def test_one_boundary_among_a_hundred_releases_takes_few_runs():
    found, seen = search([Mark.GOOD] * 40 + [Mark.BAD] * 60, 0)
    assert found == 39 and len(seen) <= 15
