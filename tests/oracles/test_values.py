import random

from firstbad.model.evidence import Evidence, Series
from firstbad.oracles.measures.values import Values


def test_noise_alone_never_places_a_run_past_the_low_end():
    dice = random.Random(0)

    def runs(loss):
        series = (
            Series("loss", 0, tuple(dice.gauss(loss, 0.01) for _ in range(4))) for _ in "x" * 6
        )
        return [Evidence((), series=(one,)) for one in series]

    for _ in range(200):
        low = runs(0.3)
        oracle = Values("loss", lows=[low], high=runs(2))
        assert oracle.levels(runs(0.3)[:1], low) == [0]
        assert 0.05 < oracle.levels(runs(0.5)[:1], low)[0] < 0.2
