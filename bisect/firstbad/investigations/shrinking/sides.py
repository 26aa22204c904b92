"""Run an edited repro in the good environment and the bad one, and judge it by the original."""

import contextlib
from dataclasses import dataclass, replace

from firstbad.environments.resolving.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.planner import loosened
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.measuring import measured, refer_to
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.repro import Repro, name_of
from firstbad.oracles.oracle import Checks
from firstbad.oracles.same_bug import same_bug
from firstbad.oracles.signature import failures


@dataclass(frozen=True)
class Shown:
    """A repro that passes on one side and shows the bug on the other."""

    repro: Repro
    good: Probe
    bad: Probe


@dataclass(frozen=True)
class Sides:
    session: Session
    good: Probe
    bad: Probe
    """With `good`, the runs of the original."""

    def shows(self, own: Session, checks: Checks) -> Shown | None:
        """Try the repro of another session. Raises Unbuildable."""
        if own.oracle.compares:
            good = self._run(own, self.good, Checks())
            has_it = good.evidence and measured(own).reads(good.evidence)
            if not (good.outcome is Outcome.PASS and has_it):
                return None
            refer_to(own, good)
            bad = self._run(own, self.bad, checks)
            return Shown(own.repro, good, bad) if bad.outcome is Outcome.FAIL else None
        bad = self._run(own, self.bad, checks)  # first, since most cuts lose the bug
        if not all(map(self._has_the_bug, own.judge.runs(bad))):
            return None
        good = self._run(own, self.good, checks)
        passes = all(run.outcome is Outcome.PASS for run in own.judge.runs(good))
        return Shown(own.repro, good, bad) if passes else None

    def spare(self, repro: Repro) -> list[str]:
        """List the dependencies that would be gone if they were not named."""
        found = []
        for one in (one for one in repro.dependencies if name_of(one) != self.bad.package):
            rest = replace(repro, dependencies=tuple(r for r in repro.dependencies if r != one))
            with contextlib.suppress(Unbuildable):
                if name_of(one) not in self._lock(rest, self.bad).versions:
                    found.append(one)
        return found

    def _run(self, own: Session, side: Probe, checks: Checks) -> Probe:
        trial = replace(own.trial(side.candidate, self._lock(own.repro, side)), is_a_try=True)
        return own.prober.believed(own.prober.run(trial, Role.SHRINK), checks)

    def _lock(self, repro: Repro, side: Probe) -> Lock:
        """Return a side's lock without what only the dependencies that were cut had brought."""
        lock = side.locked
        assert lock
        if repro.dependencies == self.session.repro.dependencies:
            return lock
        pins = {pin.name: pin for pin in lock.pins}
        wanted = [*map(loosened, repro.dependencies), side.package]
        wanted = [one for one in wanted if name_of(one) in pins]
        wanted += [pins[name].requirement for name in map(name_of, wanted)]
        request = Request(tuple(wanted), lock.python, None, lock.pins, lock.torch_backend)
        needed = self.session.resolver.lock(request, side.candidate, quiet=True).versions
        return replace(lock, pins=tuple(pin for pin in lock.pins if pin.name in needed))

    def _has_the_bug(self, probe: Probe) -> bool:
        if not (probe.outcome is Outcome.FAIL and probe.evidence and probe.witness):
            return False
        assert self.bad.witness
        others = failures(probe.evidence) if self.session.oracle.followed is None else []
        return any(same_bug(self.bad.witness, one) for one in (probe.witness, *others))
