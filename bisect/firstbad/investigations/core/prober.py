"""Make runs, and decide how: how often, and with how much time."""

import os
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from firstbad.investigations.core.haste import Haste
from firstbad.investigations.core.judge import Judge
from firstbad.investigations.core.ledger import Entry, Pair
from firstbad.investigations.core.record import Knowledge, Record
from firstbad.model.basics.digests import digest
from firstbad.model.basics.text import one_line
from firstbad.model.errors import OutOfMemory
from firstbad.model.evidence import Evidence
from firstbad.model.packages.candidate import Candidate, short
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Beside, Trial
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.oracle import Again, Checks, Oracle
from firstbad.oracles.resemblance import Likeness
from firstbad.oracles.tests import is_a_suite
from firstbad.trials.ahead import Guess
from firstbad.trials.isolation import isolation_notes
from firstbad.trials.runner import Runner
from firstbad.trials.store import Result

MORE_TIME = 3
"""The factor by which a timeout grows, to tell a slow release from a hung one."""

_AFTER_A_DISAGREEMENT = 4
_MOST_STARVED = 3
"""When this many ran out of memory and nothing else has run, the machine is too small."""


@dataclass(frozen=True)
class Prober:
    """Methods that take a probe use it to name its subject: the repro in one environment."""

    runner: Runner
    record: Record
    knowledge: Knowledge
    vet: Callable[[Trial, Probe], None] = lambda trial, probe: None
    """Sees each new run, and may raise to give up this set-up."""
    waits_for_tests: bool = False
    """Whether nothing is learned from a suite, whose tests are then followed one by one."""
    only_guides: bool = False
    """Whether a hasty run will do, or a stored one with unknown inputs, since `doubt` follows."""
    like: Sequence[Evidence] = ()
    """Fresh runs of a repro like this one. With those, even its first run may be warm."""

    @property
    def judge(self) -> Judge:
        return self.knowledge.judge

    @property
    def haste(self) -> Haste:
        return Haste(self.judge, self.only_guides, self.like)

    def run(self, trial: Trial, role: Role) -> Probe:
        """Run a trial, unless this session has already. Raises Unbuildable."""
        if known := self.judge.standing(trial.subject):
            return self.settled(self.judge.decisive(known))
        try:
            return self.settled(self._run(trial, role))
        except OutOfMemory as fault:
            return self._skip_starved(trial, role, fault)

    def upcoming(self, trial: Trial, after: int = 0) -> Trial:
        """Return a trial as it will be asked for, `after` so many more of its runs."""
        return self._asked(trial, self.judge.ledger.attempts_of(trial) + after)

    def unbuildable(self, candidate: Candidate, role: Role, reason: str) -> Probe:
        """Note that there was nothing to run."""
        name = self.knowledge.repro
        subject = digest("unbuildable", name, candidate.package, candidate.version, reason)
        if known := self.judge.standing(subject):
            return self.judge.decisive(known)
        result = self.runner.unbuildable(subject)
        probe = Probe(name, candidate, role, Outcome.UNBUILDABLE, result.cached)
        return self._add(Entry(result.id, replace(probe, reason=reason, subject=subject)))

    def warn(self, message: str) -> None:
        self.knowledge.said.add(message)
        self.record.warnings.add(message)

    # Repeats

    def again(self, probe: Probe, control: bool = False) -> Probe:
        """Run it once more in the same environment, or run its control there."""
        trial = self.judge.ledger.trial_of(probe.subject)
        if control:
            return self._run(replace(trial, control=True), Role.CONTROL)
        return self.learn(self._run(trial, Role.TRACE if probe.role is Role.TRACE else Role.REPEAT))

    def afresh(self, probe: Probe) -> Probe:
        """Run it once more, now and from a fresh start, whatever the store has."""
        trial = self.judge.ledger.trial_of(probe.subject)
        return self._run(replace(trial, afresh=True), Role.REPEAT)

    def confirm(self, *wanted: tuple[Probe, Checks], width: int = 1) -> None:
        """Make the runs that the oracle asks for, `width` at a time, until one proves flaky."""

        def count_flaky() -> int:
            return sum(self.judge.is_flaky(probe) for probe, _ in wanted)

        flaky = count_flaky()
        while count_flaky() == flaky and (waiting := [*self._missing(wanted)]):
            if width == 1 and not self.judge.oracle.compares:
                self.runner.expect(self._repeats(waiting))
            self.runner.scheduler.map(lambda run: self._as_asked(*run), waiting[:width])

    def expect_control(self, probe: Probe) -> None:
        """Have a failure's control run while others do."""
        trial = replace(self.judge.ledger.trial_of(probe.subject), control=True)
        if trial.repro.control and not self.judge.control(probe):
            asked = self.upcoming(trial)
            self.runner.expect([Guess((probe.subject, "control"), lambda: asked, lasts=True)])

    def believed(self, probe: Probe, checks: Checks) -> Probe:
        """Confirm one probe, and return the run that then decides its outcome."""
        self.confirm((probe, checks))
        return self.judge.current(probe)

    def pair(self, reference: str, subject: str, timed: bool, control: bool = False) -> None:
        """Run two subjects, one right after the other."""
        ledger = self.judge.ledger
        sides = [replace(ledger.trial_of(one), control=control) for one in (reference, subject)]
        for one in sides:
            # A first run compiles, and fills the machine's caches.
            if timed and all(entry.probe.cached for entry in ledger.of(one.subject)):
                self._measure(one, timed)
        self.pair_of(sides, timed)

    def pair_of(self, sides: Sequence[Trial], timed: bool) -> list[Probe]:
        """Run a reference and another trial, in environments that have just been run in."""
        with self.knowledge.pairing:
            # Within each two pairs, each side goes first once, and chance says when.
            made = self.judge.ledger.pairs[sides[0].subject, sides[1].subject, sides[0].control]
            first = 1 - made[-1].first if len(made) % 2 else random.SystemRandom().getrandbits(1)
            runs = {side: self._measure(sides[side], timed) for side in (first, 1 - first)}
            assert runs[0].evidence and runs[1].evidence
            made.append(Pair((runs[0].evidence, runs[1].evidence), first))
        return [runs[0], runs[1]]

    def settled(self, probe: Probe) -> Probe:
        """Make the runs that a comparison with the reference takes, and tell the listener."""
        if not (self.judge.referent and probe.evidence):
            return probe
        ledger = self.judge.ledger
        count = len(ledger.entries)
        probe = self.believed(probe, Checks())
        if probe.subject not in self.knowledge.told or count < len(ledger.entries):
            self.knowledge.told.add(probe.subject)
            self.record.write(self.knowledge, ledger.of(probe.subject))
            self.runner.listener.probed(probe)
        return probe

    # What is learned

    def learn(self, probe: Probe) -> Probe:
        """Teach an oracle that is learning. A run that timed out first gets the chance to end."""
        oracle = self.judge.oracle
        is_for_later = self.waits_for_tests and is_a_suite(probe.evidence)
        is_unfinished = probe.evidence and probe.evidence.is_unfinished
        if (
            oracle.learning
            and (probe.outcome is Outcome.FAIL or is_unfinished)
            and not is_for_later
        ):
            if probe.timed_out and self.proves_slow(probe):
                probe = self.judge.current(probe)
            if probe.outcome is Outcome.FAIL and probe.evidence:
                self.record.teach(self.knowledge, oracle := oracle.learn(probe.evidence))
                self.runner.listener.notice(
                    f"Learned the signature from {probe.package} {probe.version}: {oracle}"
                )
        return probe

    def likeness(self, probe: Probe, reference: Probe) -> Likeness:
        """Compare two failures in full. One that differs in kind no longer counts as the bug."""
        assert probe.evidence and reference.evidence
        oracle = self.judge.oracle
        found = oracle.likeness(probe.evidence, reference.evidence)
        if found is Likeness.DIFFERENT:
            self.record.teach(self.knowledge, oracle.narrowed(reference.evidence))
        return found

    def judge_with(self, oracle: Oracle) -> None:
        self.record.teach(self.knowledge, oracle)

    def judge_by(self, oracle: Measured, reference: Probe) -> None:
        """From now on, compare each environment with this one."""
        knowing = oracle.knowing({reference.subject: Outcome.PASS})
        self.record.teach(self.knowledge, knowing, reference.subject)

    def proves_slow(self, probe: Probe) -> bool:
        """Give a run that timed out more time. If it was only slow, the longer timeout stays."""
        trial = self.judge.ledger.trial_of(probe.subject)
        usual = self.record.timeout(trial.repro)
        longer = self._run(trial, Role.REPEAT, MORE_TIME)
        if longer.timed_out or not longer.evidence or longer.evidence.longest <= usual:
            return False
        self.record.adapt(probe.repro, more_time=MORE_TIME)
        self.warn(
            f"{probe.package} {probe.version} is slow, not hung: {longer.seconds:.0f} s. "
            f"Going on with a timeout of {self.record.timeout(trial.repro):g} s."
        )
        return True

    def excuse(self, probes: Iterable[Probe], reason: str) -> None:
        self.record.excuse(self.knowledge, {probe.subject: reason for probe in probes})

    def discard(self, probe: Probe, reason: str = "") -> None:
        """Count its runs no more. With a `reason`, they show as skips."""
        self.judge.ledger.strike(self.judge.ledger.of(probe.subject))
        self.excuse([probe] if reason else [], reason)

    def keep_cold(self) -> None:
        """Make no more hasty runs, and count none. Forks of one parent share its hash seed."""
        self.record.adapt(self.knowledge.repro, is_cold=True)

    def doubt(self, probes: Sequence[Probe]) -> bool:
        """Make sure of probes that may only have guided, and say whether that changed anything.

        Stored runs whose inputs are unknown are discarded, and hasty ones are repeated.
        """
        entries = (entry for probe in probes for entry in self.judge.standing(probe.subject))
        stored = (entry for entry in entries if entry.probe.cached)
        unsure = [e for e in stored if e.probe.evidence and not e.probe.evidence.inputs_known]
        self.judge.ledger.strike(unsure)
        if unsure:
            return True
        hasty = [probe for probe in probes if not self.haste.is_vouched_for(probe.subject)]
        self.runner.expect(self._repeats([(probe, Again(1)) for probe in hasty]))
        for probe in hasty:
            self.again(probe)
        return bool(hasty)

    # One run

    def _missing(self, wanted: Iterable[tuple[Probe, Checks]]) -> Iterator[tuple[Probe, Again]]:
        judge = self.judge
        for probe, checks in wanted:
            runs, controls = judge.with_twins(probe.subject), judge.evidence(probe.subject, True)
            sample = judge.beside_the_reference(probe)
            if runs and (again := judge.oracle.again(runs, controls, checks, sample)):
                yield from [(probe, again)] * again.runs

    def _repeats(self, waiting: Sequence[tuple[Probe, Again]]) -> Iterator[Guess]:
        """Guess them all. Warm runs of one subject have the same parents, so they go in turn."""
        before: Counter[tuple[str, bool]] = Counter()
        for probe, again in waiting:
            trial = replace(self.judge.ledger.trial_of(probe.subject), control=again.control)
            asked = self.upcoming(trial, before[probe.subject, again.control])
            if not (asked.warm and before[probe.subject, again.control]):
                yield Guess((probe.subject, again.control, asked.attempt), partial(replace, asked))
            before[probe.subject, again.control] += 1

    def _measure(self, trial: Trial, timed: bool) -> Probe:
        trial = replace(trial, afresh=timed)
        return self._run(trial, Role.CONTROL if trial.control else Role.MEASURE)

    def _as_asked(self, probe: Probe, again: Again) -> None:
        judge = self.judge
        if again.paired and judge.referent:
            self.pair(judge.referent, probe.subject, judge.oracle.timed, again.control)
        else:
            self.again(probe, again.control)

    def _run(self, trial: Trial, role: Role, more_time: int = 1) -> Probe:
        ledger, patience = self.judge.ledger, self.judge.habits.patience * more_time
        if trial.note:
            self.warn(trial.note)
        earlier = [] if trial.control else self.judge.with_twins(trial.subject)
        result = self._result(self._asked(trial, ledger.next_attempt(trial), more_time), role)
        run, disagree = result.evidence, self.haste.disagree
        if run and run.warm and disagree(run, [one for one in earlier if not one.warm]):
            self._distrust(trial, run)
            return self._without_warm_runs(trial, role, more_time)
        others = [one for one in earlier if run and (one.is_hasty or run.crowded)]
        if run and not self.like and disagree(run, others):
            self._distrust(trial, run if run.is_hasty else others[0])
        probe = Probe(trial.repro.name, trial.candidate, role, Outcome.OTHER, result.cached)
        probe = replace(probe, locked=trial.lock, reason=run.invalid if run else None)
        probe = replace(probe, evidence=run, logs=result.logs, subject=trial.subject)
        if run and run.refused:
            self.vet(trial, probe)  # first, since nothing ran that the table should show
        probe = self._add(Entry(result.id, probe, trial, patience))
        self.vet(trial, probe)
        for aside in _asides(trial, probe):
            self.warn(aside)
        return probe

    def _asked(self, trial: Trial, attempt: int, more_time: int = 1) -> Trial:
        timeout = trial.repro.timeout * self.judge.habits.patience * more_time
        repro = replace(trial.repro, timeout=timeout)
        return replace(self.haste.allowed(trial), repro=repro, attempt=attempt)

    def _result(self, asked: Trial, role: Role) -> Result:
        """Take from a hasty run only a pass or the bug. Any other error may come of the haste."""
        oracle = self.judge.oracle
        result = self.runner.run(asked, role, oracle.fault)
        run = result.evidence
        if not (run and run.is_hasty) or oracle.judge(run).outcome.testable:
            return result
        if self.like:  # most tries of `shrink` fail in other ways, and it has checks of its own
            return result
        whole = replace(asked, warm=False, brief=False, beside=Beside.NONE)
        result = self.runner.run(whole, role, oracle.fault)
        if result.evidence and oracle.judge(result.evidence).outcome.testable:
            self._distrust(asked, run)
        return result

    def _distrust(self, trial: Trial, hasty: Evidence) -> None:
        self.keep_cold()
        how = "from a warm start than from a fresh one" if hasty.warm else "in company than alone"
        self.warn(
            f"{trial.repro.name} on {trial.candidate.package} {short(trial.candidate.version)} "
            f"ended otherwise {how}. All such runs are discarded, and the rest are fresh and alone."
        )

    def _without_warm_runs(self, trial: Trial, role: Role, more_time: int) -> Probe:
        """Run it afresh, and often enough to tell whether the warm run showed a flaky repro."""
        for _ in range(_AFTER_A_DISAGREEMENT):
            probe = self._run(trial, role, more_time)
            if self.judge.is_flaky(probe):
                break
        return probe

    def _skip_starved(self, trial: Trial, role: Role, fault: OutOfMemory) -> Probe:
        """Take a release that runs out of memory for untestable, in this command only."""
        self.record.starved.append(fault)
        if len(self.record.starved) >= _MOST_STARVED and not self.record.has_run_anything:
            raise fault
        name, candidate = trial.repro.name, trial.candidate
        reason = "It ran out of memory or was killed, also when alone on the machine."
        self.warn(f"{name} is untestable on {candidate.package} {candidate.version}. {reason}")
        result = self.runner.unbuildable(digest("starved", trial.key))
        probe = Probe(name, candidate, role, Outcome.SKIP, False, trial.lock, reason=reason)
        return self._add(Entry(result.id, replace(probe, subject=trial.subject)), write=False)

    def _add(self, entry: Entry, write: bool = True) -> Probe:
        self.judge.ledger.add(entry)
        if write and not entry.probe.cached:  # a replay writes only at its end
            self.record.write(self.knowledge, self.judge.ledger.of(entry.probe.subject))
        judge = self.judge
        probe = judge.view(entry)
        # The listener hears of the others once they are `settled`.
        if not (probe.evidence and judge.oracle.awaits_comparison(probe, bool(judge.referent))):
            self.runner.listener.probed(probe)
        return probe


def _asides(trial: Trial, probe: Probe) -> Iterator[str]:
    """Say what a user should know of a run, and what its outcome does not show."""
    if not (evidence := probe.evidence):
        return
    yield from evidence.remarks
    if not (probe.outcome is Outcome.FAIL and trial.repro.expect):
        yield from isolation_notes(trial, evidence, os.environ)
    if evidence.unheeded and probe.outcome is Outcome.PASS:
        yield (
            f"{probe.repro} exits 0 on {probe.package} {probe.version}, though something in "
            f"it failed: {one_line(evidence.unheeded[0].error)}. "
            "If that is the bug, name it in `expect`."
        )
