"""The probes of one repro in one command: which environment each gets, and what was seen."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from firstbad.environments.lock import Lock
from firstbad.environments.pythons import Python
from firstbad.environments.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.errors import BadInput
from firstbad.fingerprint import Fingerprint
from firstbad.probe import symptoms
from firstbad.probe.locking import lock_for
from firstbad.probe.model import Probe, Role
from firstbad.probe.requests import Requests
from firstbad.probe.runs import Run, rejudged, unbuildable
from firstbad.releases.model import Candidate
from firstbad.repro.model import Repro
from firstbad.signature import Outcome, Signature
from firstbad.workspace import Workspace

MORE_TIME = 3
"""The factor by which a timeout grows, to tell a slow release from a hung one."""


class Prober:
    def __init__(
        self, repro: Repro, workspace: Workspace, learn: bool = False, as_of: datetime | None = None
    ) -> None:
        """With `learn`, and no `expect`, the first failure becomes the signature."""
        self.repro = repro
        self.workspace = workspace
        self.signature = Signature(repro.expect, repro.expect_in)
        self.learning = learn and not repro.expect
        self.probes: list[Probe] = []
        """Every run, in order."""
        self.requests = Requests(repro, workspace, as_of)
        self._first_runs: dict[tuple[str, float], Probe] = {}
        self._attempts: Counter[str] = Counter()
        self._lock = threading.Lock()
        # Bad input is refused before any work.
        workspace.machines.gpu(repro.ranks, has_torch=False)
        for note in repro.notes:
            workspace.warn(note)
        fixed = workspace.pythons.fixed
        if fixed and not any(workspace.pythons.choices(repro.requires_python, [])):
            raise BadInput(
                f"--python is {fixed.version}, and {repro.name} requires {repro.requires_python}."
            )

    def probe(self, candidate: Candidate, role: Role) -> Probe:
        """The candidate among the companions of its day, loosening what makes it untestable."""
        ran: list[Probe] = []
        for held in dict.fromkeys([self.requests.holds(candidate), ()]):
            try:
                ran.append(self._on_some_python(candidate, held, role))
            except Unbuildable as failure:
                reason = str(failure)
                continue
            # A failure to learn from may be the hold's own doing.
            if ran[-1].outcome is Outcome.PASS or (ran[-1].outcome.testable and not self.learning):
                break
        if len(ran) == 2 and ran[0].outcome is Outcome.FAIL and not symptoms.blames_hold(*ran):
            ran.pop()
        return self.learn(ran[-1]) if ran else self.unbuildable(candidate, role, reason)

    def transplant(self, candidate: Candidate, into: Lock, role: Role) -> Probe:
        """The candidate, and only what it strictly requires, put into another environment."""
        try:
            request = self.requests.transplanted(candidate, into)
            return self.learn(self.resolved(candidate, request, role))
        except Unbuildable as failure:
            return self.unbuildable(candidate, role, str(failure))

    def prepare(self, candidate: Candidate, into: Lock | None = None, build: bool = True) -> None:
        """Do ahead of time what `probe`, or with `into` `transplant`, would do first."""
        requests = self.requests
        if into:
            request = requests.transplanted(candidate, into)
        else:
            python = next(requests.pythons(candidate, fetch=False))
            request = requests.of_its_day(candidate, python, requests.holds(candidate))
        lock = lock_for(request, candidate, self.workspace, quiet=True)
        if build:
            self._run(candidate, lock, Role.SEARCH).prepare()

    def resolved(self, candidate: Candidate, request: Request, role: Role) -> Probe:
        """Raises Unbuildable."""
        self.workspace.listener.working(candidate, role, "resolving")
        return self.in_lock(candidate, lock_for(request, candidate, self.workspace), role)

    def control(self, probe: Probe) -> Probe:
        assert probe.locked
        return self.in_lock(probe.candidate, probe.locked, Role.CONTROL)

    def controlled(self, probe: Probe) -> Probe:
        """The probe, made `other` if its control fails the same way."""
        if probe.outcome is not Outcome.FAIL or not self.repro.control:
            return probe
        if self.control(probe).outcome is not Outcome.FAIL:
            return probe
        self.workspace.warn(
            f"{probe.repro}: on {probe.package} {probe.version} the control fails the same way, "
            "so that failure is not this bug."
        )
        discounted = replace(probe, outcome=Outcome.OTHER)
        if probe in self.probes:
            self.probes[self.probes.index(probe)] = discounted
        return discounted

    def again(self, probe: Probe) -> Probe:
        """One more run in the same environment."""
        return self.learn(self._repeat(probe))

    def _repeat(self, probe: Probe) -> Probe:
        assert probe.locked
        role = Role.CONTROL if probe.role is Role.CONTROL else Role.REPEAT
        run = self._run(probe.candidate, probe.locked, role)
        with self._lock:
            self._attempts[run.key] += 1
            attempt = self._attempts[run.key]
        return self._record(replace(run, attempt=attempt).probe())

    def traced(self, probe: Probe, control: bool, attempt: int = 0) -> Probe:
        """A run in the same environment that notes each line of the package that it executes."""
        assert probe.locked
        run = self._run(probe.candidate, probe.locked, Role.CONTROL if control else Role.TRACE)
        # Tracing is slow, but a hang has shown all that it will by the usual timeout.
        hangs = probe.timed_out and not control
        slower = replace(self.repro, timeout=self.repro.timeout * (1 if hangs else MORE_TIME))
        return self._record(replace(run, repro=slower, trace=True, attempt=attempt).probe())

    def _on_some_python(self, candidate: Candidate, held: Sequence[str], role: Role) -> Probe:
        script, pythons = self.repro.requires_python, self.workspace.pythons

        def on(python: Python) -> Probe:
            probe = self.resolved(
                candidate, self.requests.of_its_day(candidate, python, held), role
            )
            if (probe.outcome is Outcome.OTHER or self.learning) and symptoms.misses_setuptools(
                probe
            ):
                seeded = self.requests.of_its_day(candidate, python, (*held, "setuptools"))
                with contextlib.suppress(Unbuildable):
                    return self.resolved(candidate, seeded, role)
            return probe

        failures = []
        for python in self.requests.pythons(candidate):
            try:
                probe = on(python)
            except Unbuildable as failure:
                failures.append(failure)
                continue
            suspect = probe.outcome is Outcome.OTHER or self.learning
            older = (
                suspect and symptoms.looks_incompatible(probe) and pythons.of_day(script, candidate)
            )
            if older and older.minor < python.minor:
                try:
                    retried = on(older)
                except Unbuildable:
                    return probe
                differs = retried.outcome.testable and not symptoms.fail_alike(probe, retried)
                return retried if differs else probe
            return probe
        wanted = " and ".join(filter(None, [script, candidate.requires_python]))
        raise failures[0] if failures else Unbuildable(f"No Python at hand is {wanted}")

    def _run(self, candidate: Candidate, lock: Lock, role: Role) -> Run:
        return Run(self.workspace, self.repro, self.signature, candidate, lock, role)

    def in_lock(self, candidate: Candidate, lock: Lock, role: Role) -> Probe:
        """Two ways to the same lock, such as with and without `hold`, make one run.

        Raises Unbuildable.
        """
        run = self._run(candidate, lock, role)
        key = (run.key, self.repro.timeout)
        if key not in self._first_runs:
            self._first_runs[key] = self._record(run.probe())
        return self._first_runs[key]

    def unbuildable(self, candidate: Candidate, role: Role, reason: str) -> Probe:
        for probe in self.probes:
            if (probe.candidate, probe.role, probe.reason) == (candidate, role, reason):
                return probe
        return self._record(unbuildable(self.workspace, self.repro, candidate, role, reason))

    def _record(self, probe: Probe) -> Probe:
        self.probes.append(probe)
        self.workspace.listener.probed(probe)
        return probe

    def learn(self, probe: Probe) -> Probe:
        """The probe that counts: one that timed out first gets the chance to end."""
        if self.learning and probe.outcome is Outcome.FAIL and probe.timed_out:
            timeout = self.repro.timeout
            longer = self.with_more_time(probe)
            probe = probe if self.repro.timeout == timeout else longer
        if self.learning and probe.outcome is Outcome.FAIL and probe.witness:
            self.learning = False
            self.signature = replace(self.signature, learned=Fingerprint.of(probe.witness))
            self.workspace.listener.notice(
                f"Learned the signature from {probe.package} {probe.version}: {self.signature}"
            )
            self.probes = [rejudged(one, self.signature) for one in self.probes]
            self._first_runs = {
                k: rejudged(one, self.signature) for k, one in self._first_runs.items()
            }
        return probe

    def with_more_time(self, probe: Probe) -> Probe:
        """Run a probe that timed out once more. If it is only slow, the longer timeout stays."""
        usual = self.repro
        self.repro = replace(usual, timeout=usual.timeout * MORE_TIME)
        longer = self._repeat(probe)
        if longer.timed_out or not longer.evidence or longer.evidence.longest <= usual.timeout:
            self.repro = usual
        else:
            self.workspace.warn(
                f"{probe.package} {probe.version} is slow, not hung: {longer.seconds:.0f} s. "
                f"Going on with a timeout of {self.repro.timeout:g} s."
            )
        return longer
