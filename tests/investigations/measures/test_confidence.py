"""A timed search is wrong less often than it says, whatever the load does."""

import random
import statistics
from collections import Counter
from itertools import count

import pytest

from support.simulation import LOADS, quiet, search


def tally(load, growth, searches):
    """Count how the searches over 16 releases end, and their runs."""
    ends, runs = Counter(), []
    for seed in range(searches):
        first = random.Random(seed).randrange(1, 16)
        result, made = search([1.0] * first + [growth] * (16 - first), LOADS[load], seed)
        runs.append(made)
        if not result.candidates:
            ends[str(result.status)] += 1
        elif growth == 1 or str(first) not in result.candidates:
            ends["wrong"] += 1
        else:
            ends[str(result.status)] += 1
    return ends, statistics.median(runs)


SOME = [pytest.param(*one, marks=pytest.mark.slow) for one in [(1, 20), (1.15, 5), (1.3, 7)]]
MANY = [pytest.param(*one, marks=pytest.mark.e2e) for one in [(1, 100), (1.15, 20), (1.3, 50)]]


@pytest.mark.parametrize(("growth", "searches"), SOME + MANY)
@pytest.mark.parametrize("load", LOADS)
@pytest.mark.soak
def test_the_stated_confidence_holds(load, growth, searches):
    ends, runs = tally(load, growth, searches)
    print(load, growth, dict(ends), runs)
    assert ends["wrong"] <= 0.05 * searches
    assert growth < 1.3 or ends["found"] >= 0.85 * searches


def test_a_clear_slowdown_takes_few_runs():
    ends, runs = tally("quiet", 3, 5)
    assert ends == {"found": 5} and runs < 60


def test_several_steps_are_each_named_with_their_share():
    result, _ = search([1.0] * 3 + [1.5] * 6 + [3.0] * 5, quiet, 0)
    assert [one.candidates for one in result.shares] == [("3",), ("9",)]
    assert [one.share for one in result.shares] == pytest.approx([0.25, 0.75], abs=0.08)
    assert result.first_bad == "9"


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("seed", range(6))
def test_of_two_like_steps_the_earlier_is_first(seed):
    result, _ = search([1.0] * 3 + [2.0] * 6 + [3.0] * 5, quiet, seed)
    assert (result.first_bad, len(result.shares)) == ("3", 2)


@pytest.mark.slow
def test_a_creeping_change_blames_no_one_release():
    result, _ = search([1.02**n for n in range(20)], quiet, 0)
    assert (result.status, len(result.candidates)) == ("range", 19)
    assert "too gradual" in result.message


def test_runs_on_different_machines_are_never_compared():
    result, _ = search([1.0, 3.0], quiet, 0, hosts=count().__next__, max_runs=20)
    assert result.status == "inconclusive" and "on one machine" in result.message


def test_too_few_runs_for_the_noise_give_no_answer():
    result, _ = search([1.0, 1.3], LOADS["rhythm"], 0, max_runs=12)
    assert result.status == "inconclusive" and "may be anything from" in result.message
