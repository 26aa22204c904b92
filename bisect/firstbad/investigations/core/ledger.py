"""The runs of one repro, in order. A ledger keeps no verdict: a `Judge` derives each from it."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from firstbad.model.evidence import Evidence
from firstbad.model.probe import Probe
from firstbad.model.trial import Trial

Sides = tuple[str, str, bool]
"""The subject of the reference, that of the other side, and whether their controls ran."""


@dataclass(frozen=True)
class Entry:
    id: int
    probe: Probe
    """Not yet judged, unless there was nothing to run."""
    trial: Trial | None = None
    """As it was asked for."""
    patience: int = 1
    """How many times its trial's timeout it was given."""

    @property
    def is_a_control(self) -> bool:
        return bool(self.trial and self.trial.control)


@dataclass(frozen=True)
class Pair:
    """Two runs that were made one right after the other."""

    runs: tuple[Evidence, Evidence]
    """The reference's, and the other side's."""
    first: int
    """Which of the two went first."""


class Ledger:
    """A subject is the repro in one environment. Its repeats and its control share it."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.struck: set[int] = set()
        """The ids of the entries that no longer count."""
        self.pairs: dict[Sides, list[Pair]] = defaultdict(list)
        self._by_subject: dict[str, list[Entry]] = defaultdict(list)
        self._attempts: Counter[tuple[str, bool]] = Counter()
        self._lock = threading.Lock()

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._by_subject[entry.probe.subject].append(entry)

    def strike(self, entries: Iterable[Entry]) -> None:
        self.struck.update(entry.id for entry in entries)

    def of(self, subject: str) -> list[Entry]:
        return [*self._by_subject[subject]]

    def trial_of(self, subject: str) -> Trial:
        trial = self._by_subject[subject][0].trial
        assert trial
        return trial

    def twins_of(self, subject: str) -> list[str]:
        """List the subjects that differ from this one only in the name of their candidate."""
        firsts = [entries[0].trial for entries in [*self._by_subject.values()] if entries]
        own = next((one for one in firsts if one and one.subject == subject), None)
        return [
            one.subject
            for one in firsts
            if own and one and one is not own and one.lock.id == own.lock.id
            if replace(one, candidate=own.candidate).subject == subject
        ]

    def attempts_of(self, trial: Trial) -> int:
        return self._attempts[trial.subject, trial.control]

    def next_attempt(self, trial: Trial) -> int:
        """Number a run among the repeats of its subject."""
        with self._lock:
            attempt = self._attempts[trial.subject, trial.control]
            self._attempts[trial.subject, trial.control] += 1
        return attempt

    @property
    def latest(self) -> Trial | None:
        return next((entry.trial for entry in reversed(self.entries) if entry.trial), None)
