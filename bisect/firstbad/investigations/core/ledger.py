"""Every trial of a command with its evidence. Each verdict is derived from this, when asked for."""

import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from firstbad.investigations.core.asides import asides
from firstbad.investigations.core.pairs import Pairs
from firstbad.investigations.core.rows import row_of
from firstbad.investigations.core.warmth import Warmth
from firstbad.model.basics.digests import digest
from firstbad.model.errors import OutOfMemory
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Listener, Warnings
from firstbad.model.measure import EVERYTHING
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import Repro
from firstbad.model.trial import Trial
from firstbad.oracles.control import Controlled
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.measures.choice import oracle_for
from firstbad.oracles.oracle import Again, Checks, Oracle, Sample, is_flaky, weight
from firstbad.oracles.resemblance import Likeness
from firstbad.oracles.signature import Signature
from firstbad.oracles.tests import Followed, is_a_suite
from firstbad.trials.runner import Runner

MORE_TIME = 3
"""The factor by which a timeout grows, to tell a slow release from a hung one."""

_AFTER_A_DISAGREEMENT = 4
_MOST_STARVED = 3
"""When this many ran out of memory and nothing else has run, the machine is too small."""


@dataclass(frozen=True)
class _Entry:
    id: int
    probe: Probe
    """Not yet judged, unless it could not be built."""
    trial: Trial | None = None
    """As it was asked for."""
    patience: int = 1
    """How many times its trial's timeout it was given."""


class _Progress(Listener):
    """Passes on what is being run, and nothing that is said of it."""

    def __init__(self, listener: Listener) -> None:
        self.working, self.probed = listener.working, listener.probed  # type: ignore[method-assign]


class Ledger:
    """Methods that take a probe use it to name its subject: one repro in one environment."""

    def __init__(self, command: str, runner: Runner, warnings: Warnings, learn: bool) -> None:
        """Start empty. With `learn`, a repro without `expect` learns from its first failure."""
        self.runner = runner
        self.scheduler = runner.scheduler
        self.listener = warnings.listener
        self.warnings = warnings
        self.family = [self]
        """The ledgers of one command: one for each set-up of GPUs that it tried."""
        self.vet: Callable[[Trial, Probe], None] = lambda trial, probe: None
        """Sees each new run, and may raise to give up this ledger's set-up."""
        self.looks_for_a_suite = False
        """While set, nothing is learned from a suite, whose tests are then followed one by one."""
        self.is_searching = False
        """While set, a stored run with unknown inputs will do, since `doubt` follows."""
        self._doubted: set[int] = set()
        self._made_again: set[str] = set()
        self.latest: Trial | None = None
        self._said: set[str] = set()
        self._told: set[str] = set()
        self._origin = {"run": secrets.token_hex(8), "command": command}
        self._learns = learn
        self._entries: list[_Entry] = []
        self._by_subject: dict[str, list[_Entry]] = defaultdict(list)
        self._standings: dict[tuple[object, ...], list[_Entry]] = {}
        self._attempts: Counter[tuple[str, bool]] = Counter()
        self._oracles: dict[str, Oracle] = {}
        self._patience: dict[str, int] = defaultdict(lambda: 1)
        self._starved: list[OutOfMemory] = []
        self._lock = threading.RLock()
        self._warmth = Warmth()
        self._stand_ins: Sequence[Evidence] = ()
        self._pairs = Pairs(self.evidence)
        self._references: dict[str, str] = {}
        """For each repro that is judged by a measure, the subject that others are compared with."""

    def fresh(self, learn: bool | None = None) -> "Ledger":
        """Start another for the same command, which has learned nothing."""
        new = Ledger("", self.runner, self.warnings, self._learns if learn is None else learn)
        new.family, new._origin = self.family, self._origin
        new._patience, new._starved, new._warmth = self._patience, self._starved, self._warmth
        self.family.append(new)
        return new

    def apart(self, like: Sequence[Evidence] = ()) -> "Ledger":
        """Start one for a try that is no part of the answer. Its runs go only to the table.

        If runs `like` its own are given, even its first may be warm.
        """
        new = Ledger("", self.runner, Warnings(_Progress(self.listener)), learn=False)
        new._origin, new._stand_ins = self._origin, like
        return new

    def keep_fresh(self, repro: Repro) -> None:
        """Make no more warm runs, and count none. Those of one parent share its hash seed."""
        self._warmth.cold.add(repro.name)

    def warn(self, message: str) -> None:
        self._said.add(message)
        self.warnings.add(message)

    def take_back_warnings(self) -> None:
        """Keep what only this ledger has said out of the answer."""
        mine, self._said = self._said, set()
        for message in mine.difference(*(other._said for other in self.family)):
            self.warnings.take_back(message)

    def abandon(self) -> None:
        """Keep its runs out of the answer. They stay in the table."""
        self.take_back_warnings()
        self.family.remove(self)

    def in_all_setups(self, *repros: Repro) -> tuple[Probe, ...]:
        """Return every run of each repro. One that several ledgers have is judged by the last."""
        entries = ((one, e) for r in repros for one in self.family for e in one._of(r))
        first: dict[int, bool] = {}
        views = {
            e.id: replace(one._view(e), cached=first.setdefault(e.id, e.probe.cached))
            for one, e in entries
        }
        return tuple(views.values())

    def oracle(self, repro: Repro) -> Oracle:
        first: Oracle = Signature(repro.expect, repro.expect_in, learns=self._learns)
        if repro.follows is not None:
            first = Followed(first, repro.follows)
        if repro.control:
            first = Controlled(first)
        if repro.compare:
            first = replace(
                oracle_for(repro.compare, repro.tolerance), has_control=bool(repro.control)
            )
        return self._oracles.setdefault(repro.name, first)

    def judge_by(self, oracle: Measured, reference: Probe) -> None:
        """From now on, compare each environment of its repro with this one."""
        self._oracles[reference.repro] = oracle.knowing({reference.subject: Outcome.PASS})
        self._references[reference.repro] = reference.subject

    def reference(self, repro: Repro) -> Probe | None:
        subject = self._references.get(repro.name)
        return self._view(self._by_subject[subject][0]) if subject else None

    def sample(self, oracle: Measured, reference: Probe, probe: Probe) -> Sample:
        return self._pairs.sample(oracle, reference.subject, probe.subject)

    def pair(self, reference: str, subject: str, timed: bool, control: bool = False) -> None:
        """Run two subjects, one right after the other."""

        def run(one: str) -> Evidence:
            trial = self._by_subject[one][0].trial
            assert trial
            trial = replace(trial, control=control, occasion=secrets.token_hex(8) if timed else "")
            evidence = self._run(trial, Role.CONTROL if control else Role.MEASURE).evidence
            assert evidence
            return evidence

        for one in (reference, subject):
            # A first run compiles, and fills the machine's caches.
            if timed and all(entry.probe.cached for entry in self._by_subject[one]):
                run(one)
        self._pairs.make((reference, subject, control), run)

    def settled(self, probe: Probe) -> Probe:
        """Make the runs that a comparison with the reference takes, and tell the listener."""
        if probe.repro not in self._references or not probe.evidence:
            return probe
        count = len(self._entries)
        self.confirm((probe, Checks()))
        probe = self.current(probe)
        if probe.subject not in self._told or count < len(self._entries):
            self._told.add(probe.subject)
            self.write_table(self._by_subject[probe.subject])
            self.listener.probed(probe)
        return probe

    def timeout(self, repro: Repro) -> float:
        """Return the repro's timeout, as it has grown for slow releases."""
        return repro.timeout * self._patience[repro.name]

    def run(self, trial: Trial, role: Role) -> Probe:
        """Run a trial, unless this command has already. Raises Unbuildable."""
        self.oracle(trial.repro)
        if known := self._standing(trial.subject):
            return self.settled(self._decisive(known))
        try:
            return self.settled(self._run(trial, role))
        except OutOfMemory as fault:
            return self._skip_starved(trial, role, fault)

    def raise_if_starved(self) -> None:
        """For a command with no answer: if memory ran out, that may be why."""
        if self._starved:
            raise self._starved[0]

    def unbuildable(self, repro: Repro, candidate: Candidate, role: Role, reason: str) -> Probe:
        """Note that there was nothing to run."""
        self.oracle(repro)
        subject = digest("unbuildable", repro.name, candidate.package, candidate.version, reason)
        if known := self._standing(subject):
            return self._decisive(known)
        result = self.runner.unbuildable(subject)
        probe = Probe(repro.name, candidate, role, Outcome.UNBUILDABLE, result.cached)
        return self._add(_Entry(result.id, replace(probe, reason=reason, subject=subject)))

    def again(self, probe: Probe, control: bool = False) -> Probe:
        """Run it once more in the same environment, or run its control there."""
        trial = self._by_subject[probe.subject][0].trial
        assert trial
        if control:
            return self._run(replace(trial, control=True), Role.CONTROL)
        return self.learn(self._run(trial, Role.TRACE if probe.role is Role.TRACE else Role.REPEAT))

    def confirm(self, *wanted: tuple[Probe, Checks], width: int = 1) -> None:
        """Make the runs that the oracle asks for, `width` at a time, until one proves flaky."""
        flaky = sum(self.is_flaky(probe) for probe, _ in wanted)
        while flaky == sum(self.is_flaky(probe) for probe, _ in wanted):
            waiting = []
            for probe, checks in wanted:
                runs, controls = self.evidence(probe.subject), self.evidence(probe.subject, True)
                oracle, sample = self._oracles[probe.repro], self._sample(probe)
                if runs and (again := oracle.again(runs, controls, checks, sample)):
                    waiting += [(probe, again)] * again.runs
            if not waiting:
                return
            self.scheduler.map(lambda run: self._as_asked(*run), waiting[:width])

    def learn(self, probe: Probe) -> Probe:
        """Teach an oracle that is learning. A run that timed out first gets the chance to end."""
        oracle = self._oracles[probe.repro]
        is_for_later = self.looks_for_a_suite and is_a_suite(probe.evidence)
        if oracle.learning and probe.outcome is Outcome.FAIL and not is_for_later:
            if probe.timed_out and self.proves_slow(probe):
                probe = self.current(probe)
            if probe.outcome is Outcome.FAIL and probe.evidence:
                self._oracles[probe.repro] = oracle = oracle.learn(probe.evidence)
                self.listener.notice(
                    f"Learned the signature from {probe.package} {probe.version}: {oracle}"
                )
        return probe

    def likeness(self, probe: Probe, reference: Probe) -> Likeness:
        """Compare two failures in full. One that differs in kind no longer counts as the bug."""
        assert probe.evidence and reference.evidence
        oracle = self._oracles[probe.repro]
        found = oracle.likeness(probe.evidence, reference.evidence)
        if found is Likeness.DIFFERENT:
            self._oracles[probe.repro] = oracle.narrowed(reference.evidence)
        return found

    def proves_slow(self, probe: Probe) -> bool:
        """Give a run that timed out more time. If it was only slow, the longer timeout stays."""
        trial = self._by_subject[probe.subject][0].trial
        assert trial
        usual = self.timeout(trial.repro)
        longer = self._run(trial, Role.REPEAT, MORE_TIME)
        if longer.timed_out or not longer.evidence or longer.evidence.longest <= usual:
            return False
        self._patience[probe.repro] *= MORE_TIME
        self.warn(
            f"{probe.package} {probe.version} is slow, not hung: {longer.seconds:.0f} s. "
            f"Going on with a timeout of {self.timeout(trial.repro):g} s."
        )
        return True

    def doubt(self, probes: Iterable[Probe]) -> bool:
        """Discard their stored runs whose inputs are unknown, and say whether there were any."""
        entries = (entry for probe in probes for entry in self._standing(probe.subject))
        stored = (entry for entry in entries if entry.probe.cached)
        unsure = [e for e in stored if e.probe.evidence and not e.probe.evidence.inputs_known]
        self._doubted.update(entry.id for entry in unsure)
        self._made_again.update(entry.probe.subject for entry in unsure)
        self._standings.clear()
        return bool(unsure)

    def current(self, probe: Probe) -> Probe:
        """Return the run that decides its outcome now: a failure if it had one, else a pass."""
        return self._decisive(self._standing(probe.subject) or self._by_subject[probe.subject])

    def stands(self, probe: Probe) -> bool:
        """Whether it has a run that still counts."""
        return bool(self._standing(probe.subject))

    def runs(self, probe: Probe) -> list[Probe]:
        return [self._view(entry) for entry in self._standing(probe.subject)]

    def evidence(self, subject: str, control: bool = False) -> list[Evidence]:
        return [e.probe.evidence for e in self._standing(subject, control) if e.probe.evidence]

    def control(self, probe: Probe) -> Probe | None:
        """Return the deciding run of its control, if that has run."""
        controls = self._standing(probe.subject, control=True)
        return self._decisive(controls) if controls else None

    def is_flaky(self, probe: Probe) -> bool:
        is_judged_as_one = probe.repro in self._references
        return not is_judged_as_one and is_flaky(run.outcome for run in self.runs(probe))

    def probes(self, *repros: Repro) -> tuple[Probe, ...]:
        """Return every run of each repro, in order."""
        return tuple(self._view(entry) for repro in repros for entry in self._of(repro))

    def write_table(self, entries: Iterable[_Entry] | None = None) -> None:
        """Bring the table's rows up to date with the verdicts."""
        with self._lock:
            rows = {}
            for entry in self._entries if entries is None else entries:
                oracle = self._oracles[entry.probe.repro]
                rows[entry.id] = row_of(self._view(entry), entry.trial, oracle) | self._origin
            self.runner.store.set_rows(rows)

    def conclude(self, probe: Probe, change: str, baseline: str, detail: str | None) -> None:
        """Put in the table, beside each of its runs, what came of its comparison."""
        entries = self._standing(probe.subject)
        self.write_table(entries)
        self.runner.store.conclude([entry.id for entry in entries], str(change), baseline, detail)

    def _of(self, repro: Repro) -> list[_Entry]:
        return [entry for entry in self._entries if entry.probe.repro == repro.name]

    def _as_asked(self, probe: Probe, again: Again) -> None:
        oracle = self._oracles[probe.repro]
        if again.paired and isinstance(oracle, Measured):
            self.pair(self._references[probe.repro], probe.subject, oracle.timed, again.control)
        else:
            self.again(probe, again.control)

    def _sample(self, probe: Probe) -> Sample | None:
        oracle, reference = self._oracles[probe.repro], self._references.get(probe.repro)
        if not (reference and isinstance(oracle, Measured)):
            return None
        return self._pairs.sample(oracle, reference, probe.subject)

    def _run(self, trial: Trial, role: Role, more_time: int = 1) -> Probe:
        name, subject = trial.repro.name, trial.subject
        with self._lock:
            attempt = self._attempts[subject, trial.control]
            self._attempts[subject, trial.control] += not trial.occasion
        patience = self._patience[name] * more_time
        repro = replace(trial.repro, timeout=trial.repro.timeout * patience)
        fault = self._oracles[name].fault
        if trial.note:
            self.warn(trial.note)
        fresh = [run for run in self.evidence(subject) if not run.warm]
        warm = self._warmth.allows(trial, fresh or self._stand_ins) and not trial.control
        # Nothing may be learned from such a run, nor measured against it.
        guides = self.is_searching and not (self._oracles[name].learning or repro.compare)
        guides = guides and subject not in self._made_again
        asked = replace(trial, repro=repro, attempt=attempt, warm=warm, guides=guides)
        result = self.runner.run(asked, role, fault)
        if fresh and result.evidence and self._disagrees(name, result.evidence, fresh):
            return self._without_warm_runs(trial, role, more_time)
        probe = Probe(name, trial.candidate, role, Outcome.OTHER, result.cached, trial.lock)
        probe = replace(probe, reason=result.evidence.invalid if result.evidence else None)
        probe = replace(probe, evidence=result.evidence, logs=result.logs, subject=subject)
        self.latest, entry = trial, _Entry(result.id, probe, trial, patience)
        if result.evidence and result.evidence.refused:
            self.vet(trial, probe)  # first, since nothing ran that the table should show
        probe = self._add(entry)
        self.vet(trial, probe)
        for aside in asides(trial, probe):
            self.warn(aside)
        return probe

    def _disagrees(self, name: str, run: Evidence, fresh: Sequence[Evidence]) -> bool:
        oracle = self._oracles[name]
        return run.warm and all(
            oracle.judge(one).outcome is not oracle.judge(run).outcome for one in fresh
        )

    def _without_warm_runs(self, trial: Trial, role: Role, more_time: int) -> Probe:
        """Run it afresh, and often enough to tell whether the warm run showed a flaky repro."""
        self.keep_fresh(trial.repro)
        self.warn(
            f"A warm start of {trial.repro.name} on {trial.candidate.package} "
            f"{trial.candidate.version} ended otherwise than a fresh one. All warm runs are "
            "discarded, and the rest are fresh."
        )
        for _ in range(_AFTER_A_DISAGREEMENT):
            if self.is_flaky(probe := self._run(trial, role, more_time)):
                break
        return probe

    def _skip_starved(self, trial: Trial, role: Role, fault: OutOfMemory) -> Probe:
        """Take a release that runs out of memory for untestable, in this command only."""
        self._starved.append(fault)
        nothing_ran = not any(entry.probe.evidence for entry in self._entries)
        if nothing_ran and len(self._starved) >= _MOST_STARVED:
            raise fault
        name, candidate = trial.repro.name, trial.candidate
        reason = "It ran out of memory or was killed, also when alone on the machine."
        self.warn(f"{name} is untestable on {candidate.package} {candidate.version}. {reason}")
        result = self.runner.unbuildable(digest("starved", trial.key))
        probe = Probe(name, candidate, role, Outcome.SKIP, False, trial.lock, reason=reason)
        return self._add(_Entry(result.id, replace(probe, subject=trial.subject)), write=False)

    def _add(self, entry: _Entry, write: bool = True) -> Probe:
        self._entries.append(entry)
        self._by_subject[entry.probe.subject].append(entry)
        if write and not entry.probe.cached:  # a replay writes only at its end
            self.write_table(self._by_subject[entry.probe.subject])
        probe = self._view(entry)
        if not self._awaits_comparison(entry, probe):
            self.listener.probed(probe)
        return probe

    def _awaits_comparison(self, entry: _Entry, probe: Probe) -> bool:
        """Whether its outcome is only told once it has been `settled`."""
        if not (entry.trial and entry.trial.repro.compare and probe.evidence):
            return False
        if entry.trial.repro.compare == EVERYTHING:
            return probe.role is Role.MEASURE
        return probe.repro in self._references or probe.outcome is Outcome.PASS

    def _standing(self, subject: str, control: bool = False) -> list[_Entry]:
        """List the runs of a subject, or of its control, that still count."""
        entries = [*self._by_subject[subject]]
        name = entries[0].probe.repro if entries else ""
        state = (subject, control, len(entries), self._patience[name], name in self._warmth.cold)
        if state not in self._standings:  # each verdict on a measure asks for all of them
            counted = (e for e in entries if not (self._cut_short(e) or self._is_discarded(e)))
            self._standings[state] = [
                e for e in counted if control == bool(e.trial and e.trial.control)
            ]
        return self._standings[state]

    def _is_discarded(self, entry: _Entry) -> bool:
        run = entry.probe.evidence
        is_cold = bool(run and run.warm and entry.probe.repro in self._warmth.cold)
        return is_cold or entry.id in self._doubted

    def _cut_short(self, entry: _Entry) -> bool:
        """Whether it met a timeout that has since proved too short."""
        return entry.probe.timed_out and entry.patience < self._patience[entry.probe.repro]

    def _decisive(self, entries: Sequence[_Entry]) -> Probe:
        return min(map(self._view, entries), key=lambda probe: weight(probe.outcome))

    def _view(self, entry: _Entry) -> Probe:
        probe = entry.probe
        if not (entry.trial and probe.evidence):
            return probe
        controls = [] if entry.trial.control else self.evidence(probe.subject, control=True)
        oracle, sample = self._oracles[probe.repro], self._sample(probe)
        if entry.trial.control and sample and isinstance(oracle, Measured):
            verdict = oracle.judge_control(probe.evidence, sample)
        else:
            verdict = oracle.judge(probe.evidence, controls, sample)
        outcome = Outcome.OTHER if self._cut_short(entry) else verdict.outcome
        return replace(
            probe, outcome=outcome, witness=verdict.witness, reason=verdict.reason or probe.reason
        )
