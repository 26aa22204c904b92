"""When a noisy cost is not worth more pairs."""

import pytest

from firstbad.model.evidence import Evidence
from firstbad.oracles.measures.growth import Growth
from firstbad.oracles.oracle import Sample


@pytest.mark.parametrize(
    ("ratios", "seems_unchanged"),
    [
        ((0.9, 1.15, 1.05), True),
        ((1.0, 1.0), False),  # too few
        ((1.25, 1.25, 0.7), False),  # a burst of load on the reference hides it from the mean
        ((1.0, 1.05, 1.6), False),
    ],
)
def test_both_the_mean_and_the_median_must_be_within_the_tolerance(ratios, seems_unchanged):
    pairs = [tuple(Evidence((), costs={"time": 10 * one}) for one in (1, r)) for r in ratios]
    references, runs = zip(*pairs, strict=True)
    sample = Sample("subject", runs, references, pairs, len(pairs))
    assert Growth("time").seems_unchanged(sample) is seems_unchanged
