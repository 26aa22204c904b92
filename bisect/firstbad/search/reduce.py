"""Choose which cuts to try together, where each try is dear.

Each cut has a risk of taking the bug with it. The group with the largest expected gain goes next,
and if the bug goes, its members' risks rise by Bayes' rule. This is probabilistic delta debugging
(Wang and others, 2021).
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Cut:
    key: str
    """The same after other cuts have been made."""
    gain: float
    """About how many lines it saves."""
    risk: float


def next_group(cuts: Iterable[Cut], learned: Mapping[str, float]) -> list[Cut]:
    """Empty once each cut has failed alone."""
    known = (replace(cut, risk=max(cut.risk, learned.get(cut.key, 0.0))) for cut in cuts)
    left = sorted((cut for cut in known if cut.risk < 1), key=_price)
    gain, chance = 0.0, 1.0
    for count, cut in enumerate(left):
        if (gain + cut.gain) * chance * (1 - cut.risk) <= gain * chance:
            return left[:count]
        gain, chance = gain + cut.gain, chance * (1 - cut.risk)
    return left


def after_failing(group: Sequence[Cut]) -> dict[str, float]:
    """Return the risks, now that at least one of the group is known to be needed."""
    failing = 1 - math.prod(1 - cut.risk for cut in group)
    return {cut.key: 1.0 if len(group) == 1 else min(cut.risk / failing, 0.99) for cut in group}


def _price(cut: Cut) -> float:
    return -math.log1p(-cut.risk) / cut.gain
