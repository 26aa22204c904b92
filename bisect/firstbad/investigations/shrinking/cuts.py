"""What the passes over code, data and arguments share."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Generic, TypeVar

from firstbad.search.reduce import Cut

Target = TypeVar("Target")

UNUSED, LIKELY_IDLE, OPTION, STATEMENT, LIKELY_NEEDED = 0.01, 0.03, 0.12, 0.25, 0.5
"""Risks, before anything has been tried."""

_NO_SIZE = re.compile(r"(?i)seed|port|rank|(\b|_)(ids?|axis|version|year|stage|code)$|^dim$")


class Offers(Generic[Target]):
    """The cuts of one pass, each with what it is to do."""

    def __init__(self) -> None:
        self.cuts: list[Cut] = []
        self._targets: dict[str, Target] = {}
        self._namesakes: Counter[str] = Counter()

    def add(self, words: str, gain: float, risk: float, target: Target) -> None:
        self._namesakes[words] += 1
        key = f"{words}#{self._namesakes[words]}"
        self.cuts.append(Cut(key, gain, risk))
        self._targets[key] = target

    def chosen(self, keys: Collection[str]) -> list[Target]:
        return [target for key, target in self._targets.items() if key in keys]


def smaller(name: str, size: int) -> Iterator[tuple[int, float, float]]:
    """List the values to try for a size, each with its gain and its risk. The least comes last."""
    if size > 2 and not _NO_SIZE.search(name):
        if size > 5:
            yield size // 2, 0.1, OPTION
        yield 2, 0.1 * math.log2(size), STATEMENT
