"""All that the sessions of one command have run and said, for its answer and for the table."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from firstbad.investigations.core.judge import Habits, Judge
from firstbad.investigations.core.ledger import Entry, Ledger
from firstbad.model.errors import OutOfMemory
from firstbad.model.listener import Listener, Warnings
from firstbad.model.probe import Probe, Role
from firstbad.model.repro import Launcher, Repro
from firstbad.model.secrets.vault import spelled_line
from firstbad.oracles.oracle import Oracle
from firstbad.oracles.tests import failing
from firstbad.trials.store import Store, measures_of


@dataclass(eq=False)
class Knowledge:
    """What one session knows, and shares with its variants. Only a prober changes it."""

    repro: str
    judge: Judge
    """Replaced whenever something is learned."""
    said: set[str] = field(default_factory=set)
    """Its warnings."""
    told: set[str] = field(default_factory=set)
    """The subjects whose comparison the listener has heard of."""
    pairing: threading.Lock = field(default_factory=threading.Lock)


class Record:
    def __init__(self, command: str, store: Store, warnings: Warnings, run: str = "") -> None:
        self.warnings = warnings
        self.starved: list[OutOfMemory] = []
        self._store = store
        self._origin = {"run": run or secrets.token_hex(8), "command": command}
        self._all: list[Knowledge] = []
        self._habits: dict[str, Habits] = defaultdict(Habits)
        self._lock = threading.RLock()

    def open(self, repro: Repro, oracle: Oracle) -> Knowledge:
        with self._lock:
            self._all.append(
                Knowledge(repro.name, Judge(Ledger(), oracle, self._habits[repro.name]))
            )
            return self._all[-1]

    def apart(self) -> "Record":
        """Start one for a try that is no part of the answer. Its runs go only to the table."""
        quiet = Warnings(Listener())
        return Record(self._origin["command"], self._store, quiet, self._origin["run"])

    def adapt(self, repro: str, more_time: int = 1, is_cold: bool = False) -> None:
        """Change how a repro is run, in all of its sessions."""
        with self._lock:
            old = self._habits[repro]
            self._habits[repro] = Habits(old.patience * more_time, old.is_cold or is_cold)
            for knowledge in self._of(repro):
                knowledge.judge = replace(knowledge.judge, habits=self._habits[repro])

    def teach(self, knowledge: Knowledge, oracle: Oracle, referent: str | None = None) -> None:
        """Judge a session's runs by another oracle from now on."""
        with self._lock:
            judge = knowledge.judge
            knowledge.judge = replace(judge, oracle=oracle, referent=referent or judge.referent)

    def excuse(self, knowledge: Knowledge, reasons: Mapping[str, str]) -> None:
        """Take the failures of these subjects for skips from now on."""
        with self._lock:
            judge = knowledge.judge
            knowledge.judge = replace(judge, excused={**judge.excused, **reasons})

    def timeout(self, repro: Repro) -> float:
        """Return the repro's timeout, as it has grown for slow releases."""
        return repro.timeout * self._habits[repro.name].patience

    def take_back_warnings(self, knowledge: Knowledge) -> None:
        """Keep what only one session has said out of the answer."""
        mine, knowledge.said = knowledge.said, set()
        for message in mine.difference(*(other.said for other in self._all)):
            self.warnings.take_back(message)

    def abandon(self, knowledge: Knowledge) -> None:
        """Keep a session's runs out of the answer. They stay in the table."""
        self.take_back_warnings(knowledge)
        self._all.remove(knowledge)

    def probes(self, *repros: str) -> tuple[Probe, ...]:
        """Return every run of each repro. One that several sessions have is judged by the last."""
        views: dict[int, Probe] = {}
        for judge in (knowledge.judge for repro in repros for knowledge in self._of(repro)):
            for entry in judge.ledger.entries:
                first = views.get(entry.id, entry.probe)
                views[entry.id] = replace(judge.view(entry), cached=first.cached)
        return tuple(views.values())

    @property
    def has_run_anything(self) -> bool:
        return any(knowledge.judge.ledger.latest for knowledge in self._all)

    def raise_if_starved(self) -> None:
        """For a command with no answer: if memory ran out, that may be why."""
        if self.starved:
            raise self.starved[0]

    def write(self, knowledge: Knowledge, entries: Iterable[Entry]) -> None:
        """Bring some rows of the table up to date with the verdicts."""
        with self._lock:
            self._store.set_rows({e.id: _row(knowledge.judge, e) | self._origin for e in entries})

    def write_all(self) -> None:
        for knowledge in self._all:
            if entries := knowledge.judge.ledger.entries:
                self.write(knowledge, entries)

    def conclude(
        self, knowledge: Knowledge, probe: Probe, change: str, baseline: str, detail: str | None
    ) -> None:
        """Put in the table, beside each of a probe's runs, what came of its comparison."""
        entries = knowledge.judge.standing(probe.subject)
        self.write(knowledge, entries)
        self._store.conclude([entry.id for entry in entries], str(change), baseline, detail)

    def _of(self, repro: str) -> list[Knowledge]:
        return [knowledge for knowledge in self._all if knowledge.repro == repro]


def _row(judge: Judge, entry: Entry) -> dict[str, object]:
    probe, trial = judge.view(entry), entry.trial
    is_as_typed = probe.role is not Role.SHRINK
    return probe.to_dict() | {
        "signature": str(judge.oracle),
        "traceback": probe.traceback,
        "test": _test(probe, judge.oracle.followed if trial else None),
        "environment": trial and ("in-env" if trial.existing else trial.made),
        "position": probe.candidate.position,
        "line": _line(trial.repro) if trial and trial.repro.command and is_as_typed else None,
        "measures": measures_of(probe.evidence),
    }


def _line(repro: Repro) -> str:
    """Spell a command with its variables and its launcher, and without its secrets."""
    launcher = () if repro.launcher is Launcher.DIRECT else (repro.launcher, *repro.launcher_args)
    variables = (f"{name}={value}" for name, value in repro.env)
    return spelled_line((*variables, *launcher, *repro.command, *repro.args))


def _test(probe: Probe, followed: str | None) -> str | None:
    """Name the test that its outcome is of."""
    if followed or not probe.evidence:
        return followed
    if len(probe.evidence.cases) == 1:
        return probe.evidence.cases[0].id
    return next(iter(failing(probe.evidence)), None)
