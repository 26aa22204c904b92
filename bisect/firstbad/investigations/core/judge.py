"""Derive verdicts from a ledger. Nothing here runs or changes anything.

The answer and the table of results both ask a judge, so they cannot disagree.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from firstbad.investigations.core.ledger import Entry, Ledger, Sides
from firstbad.model.basics.text import one_line
from firstbad.model.evidence import Evidence
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.oracle import Oracle, Sample, is_flaky, weight
from firstbad.oracles.stand_ins import against_blaming

_TOO_HASTY = "It started warm or ran beside another probe, and no longer counts."


@dataclass(frozen=True)
class Habits:
    """What a command has found out about how a repro must be run."""

    patience: int = 1
    """The factor by which its timeout has grown, for slow releases."""
    is_cold: bool = False
    """Whether all its runs must be fresh and alone: it is flaky, or a hasty one has disagreed."""


@dataclass(frozen=True, eq=False)
class Judge:
    """Methods that take a probe use it to name its subject."""

    ledger: Ledger
    oracle: Oracle
    habits: Habits = field(default_factory=Habits)
    referent: str | None = None
    """For an oracle that compares, the subject that all others are compared with."""
    excused: Mapping[str, str] = field(default_factory=dict)
    """Why, for each subject whose failure may be the virtual GPUs' doing, or that is struck."""
    _standing: dict[tuple[object, ...], list[Entry]] = field(default_factory=dict, repr=False)
    _samples: dict[tuple[object, ...], Sample] = field(default_factory=dict, repr=False)
    """Both are caches, whose keys hold all that the values depend on."""

    def current(self, probe: Probe) -> Probe:
        """Return the run that decides its outcome now: a failure if it had one, else a pass."""
        return self.decisive(self.standing(probe.subject) or self.ledger.of(probe.subject))

    def runs(self, probe: Probe) -> list[Probe]:
        """List its runs that still count."""
        return [*map(self.view, self.standing(probe.subject))]

    def control(self, probe: Probe) -> Probe | None:
        """Return the deciding run of its control, if that has run."""
        controls = self.standing(probe.subject, control=True)
        return self.decisive(controls) if controls else None

    def is_flaky(self, probe: Probe) -> bool:
        """Whether it has both passed and failed, be that in a hasty run that is discarded."""
        if self.referent:  # all runs of a subject are then judged as one
            return False
        entries = (entry for entry in self.ledger.of(probe.subject) if not entry.is_a_control)
        counted = (e for e in entries if self._counts(e) or self._is_too_hasty(e))
        return is_flaky(self._judged(entry).outcome for entry in counted)

    def probes(self) -> tuple[Probe, ...]:
        """Return every run, in order."""
        return tuple(map(self.view, self.ledger.entries))

    @property
    def reference(self) -> Probe | None:
        return self.view(self.ledger.of(self.referent)[0]) if self.referent else None

    def evidence(self, subject: str, control: bool = False) -> list[Evidence]:
        return [e.probe.evidence for e in self.standing(subject, control) if e.probe.evidence]

    def with_twins(self, subject: str) -> list[Evidence]:
        """Add the runs of its environment under other names, if all of those ended as it did."""
        own = self.evidence(subject)
        if not own or self.oracle.compares:
            return own
        twins = [run for one in self.ledger.twins_of(subject) for run in self.evidence(one)]
        agree = twins and len({self.oracle.judge(run).outcome for run in (*own, *twins)}) == 1
        return [*twins, *own] if agree else own

    def whole_twin(self, probe: Probe) -> Probe:
        """Prefer a subject in its environment whose first run was not hasty, and so replays."""
        firsts = (
            self.ledger.of(one)[:1] for one in (probe.subject, *self.ledger.twins_of(probe.subject))
        )
        views = (self.view(entry) for some in firsts for entry in some)
        whole = (one for one in views if one.evidence and not one.evidence.is_hasty)
        return next((one for one in whole if one.outcome is probe.outcome), probe)

    def standing(self, subject: str, control: bool = False) -> list[Entry]:
        """List the entries of a subject, or of its control, that still count."""
        entries = self.ledger.of(subject)
        state = (subject, control, len(entries), len(self.ledger.struck), self.habits)
        if state not in self._standing:  # each verdict on a measure asks for all of them
            own = (entry for entry in entries if entry.is_a_control == control)
            self._standing[state] = [*filter(self._counts, own)]
        return self._standing[state]

    def decisive(self, entries: Sequence[Entry]) -> Probe:
        def place(probe: Probe) -> tuple[int, bool, bool]:
            run = probe.evidence
            return weight(probe.outcome), bool(run and run.warm), bool(run and run.crowded)

        return min(map(self.view, entries), key=place)

    def view(self, entry: Entry) -> Probe:
        """Give an entry its outcome."""
        probe = self._judged(entry)
        if self._is_too_hasty(entry):
            whole = map(self._judged, self.standing(probe.subject, entry.is_a_control))
            if all(one.outcome is not probe.outcome for one in whole):
                return replace(probe, outcome=Outcome.SKIP, witness=None, reason=_TOO_HASTY)
        return probe

    def _judged(self, entry: Entry) -> Probe:
        probe = entry.probe
        if not (entry.trial and probe.evidence):
            return probe
        sample = self.beside_the_reference(probe)
        if entry.is_a_control:
            verdict = self.oracle.judge_control(probe.evidence, sample)
        else:
            controls = self.evidence(probe.subject, control=True)
            verdict = self.oracle.judge(probe.evidence, controls, sample)
        outcome = Outcome.OTHER if self._was_cut_short(entry) else verdict.outcome
        judged = replace(
            probe, outcome=outcome, witness=verdict.witness, reason=verdict.reason or probe.reason
        )
        if outcome is Outcome.FAIL and probe.subject in self.excused:
            reason = f"{one_line(judged.error, 300)}. {self.excused[probe.subject]}"
            return replace(judged, outcome=Outcome.SKIP, witness=None, reason=reason)
        if entry.id in self.ledger.struck and (said := self.excused.get(probe.subject)):
            return replace(judged, outcome=Outcome.SKIP, witness=None, reason=said)
        return self._unless_stood_in(judged) if outcome is Outcome.FAIL else judged

    def _unless_stood_in(self, probe: Probe) -> Probe:
        """Make a skip of a failure that may be the doing of a stand-in for the probed package."""
        references = self.ledger.of(self.referent)[:1] if self.referent else ()
        sides = [probe, *(entry.probe for entry in references)]
        measures = [self.oracle.name] if isinstance(self.oracle, Measured) else []
        if not (doubt := against_blaming(probe.package, sides, [probe.witness], measures)):
            return probe
        reason = f"{doubt}: {one_line(probe.error)}"
        return replace(probe, outcome=Outcome.SKIP, witness=None, reason=reason)

    def beside_the_reference(self, probe: Probe) -> Sample | None:
        if not (self.referent and isinstance(self.oracle, Measured)):
            return None
        return self._sample(self.oracle, self.referent, probe.subject)

    def sample(self, oracle: Measured, reference: Probe, probe: Probe) -> Sample:
        """Collect the sound runs of two subjects, for one to be compared with the other."""
        return self._sample(oracle, reference.subject, probe.subject)

    def _sample(self, oracle: Measured, reference: str, subject: str) -> Sample:
        """Return the same object until there is a new run, so that decisions can be cached."""
        counts = (len(self.evidence(s, c)) for s in (reference, subject) for c in (False, True))
        made = [len(self.ledger.pairs.get((reference, subject, c), ())) for c in (False, True)]
        state = (oracle.name, reference, subject, *counts, *made)
        if state not in self._samples:
            control = self._collected(oracle, (reference, subject, True)) if made[1] else None
            own = self._collected(oracle, (reference, subject, False))
            self._samples[state] = replace(own, control=control)
        return self._samples[state]

    def _collected(self, oracle: Measured, sides: Sides) -> Sample:
        reference, subject, control = sides
        references, runs = (
            [*filter(oracle.is_sound, self.evidence(one, control))] for one in (reference, subject)
        )
        made = [pair.runs for pair in self.ledger.pairs.get(sides, ())]
        pairs = [p for p in made if all(map(oracle.is_sound, p)) and p[0].host == p[1].host]
        if oracle.timed:  # a run from outside any pair may be an earlier command's
            timed = [
                pair.runs[0]
                for (one, _, of_controls), some in [*self.ledger.pairs.items()]
                for pair in some
                if (one, of_controls) == (reference, control) and oracle.is_sound(pair.runs[0])
            ]
            references, runs = timed or references, [pair[1] for pair in pairs] or runs
        return Sample(subject, runs, references, pairs, len(made))

    def _counts(self, entry: Entry) -> bool:
        is_struck = entry.id in self.ledger.struck
        return not (is_struck or self._is_too_hasty(entry) or self._was_cut_short(entry))

    def _is_too_hasty(self, entry: Entry) -> bool:
        return bool(self.habits.is_cold and entry.probe.evidence and entry.probe.evidence.is_hasty)

    def _was_cut_short(self, entry: Entry) -> bool:
        """Whether it met a timeout that has since proved too short."""
        return entry.probe.timed_out and entry.patience < self.habits.patience
