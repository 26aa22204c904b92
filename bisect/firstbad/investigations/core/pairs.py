"""Which runs were made side by side, and the samples that an oracle for a measure gets of them."""

import random
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

from firstbad.model.evidence import Evidence
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.oracle import Sample

_Key = tuple[str, str, bool]
"""The reference's subject, the other's, and whether their controls ran."""


class Pairs:
    def __init__(self, runs: Callable[[str, bool], Sequence[Evidence]]) -> None:
        """Start empty. `runs` lists the evidence of a subject, or of its control."""
        self._runs = runs
        self._made: dict[_Key, list[tuple[Evidence, Evidence]]] = defaultdict(list)
        self._went_first: dict[_Key, int] = {}
        self._samples: dict[tuple[object, ...], Sample] = {}
        self._one_at_a_time = threading.Lock()

    def make(self, key: _Key, run: Callable[[str], Evidence]) -> None:
        """Run both. Within each two pairs, each side goes first once, and chance says when."""
        with self._one_at_a_time:
            is_second = len(self._made[key]) % 2
            first = 1 - self._went_first[key] if is_second else random.SystemRandom().getrandbits(1)
            self._went_first[key] = first
            made = {side: run(key[:2][side]) for side in (first, 1 - first)}
            self._made[key].append((made[0], made[1]))

    def sample(self, oracle: Measured, reference: str, subject: str) -> Sample:
        """Return the same object until there is a new run, so that decisions can be cached."""
        counts = (len(self._runs(s, c)) for s in (reference, subject) for c in (False, True))
        made = (len(self._made[reference, subject, control]) for control in (False, True))
        state = (oracle.name, reference, subject, *counts, *made)
        if state not in self._samples:
            has_control = self._made[reference, subject, True]
            control = self._sample(oracle, (reference, subject, True)) if has_control else None
            self._samples[state] = self._sample(oracle, (reference, subject, False), control)
        return self._samples[state]

    def _sample(self, oracle: Measured, key: _Key, control: Sample | None = None) -> Sample:
        references, runs = ([*filter(oracle.is_sound, self._runs(s, key[2]))] for s in key[:2])
        made = self._made[key]
        pairs = [p for p in made if all(map(oracle.is_sound, p)) and p[0].host == p[1].host]
        if oracle.timed:  # a run from outside any pair may be an earlier command's
            own = (some for (one, _, c), some in self._made.items() if (one, c) == key[::2])
            timed = [pair[0] for some in [*own] for pair in some if oracle.is_sound(pair[0])]
            references, runs = timed or references, [pair[1] for pair in pairs] or runs
        return Sample(key[1], runs, references, pairs, len(made), control)
