"""Run an edited repro in the good environment and the bad one, and judge it by the original."""

import contextlib
from dataclasses import dataclass, replace

from firstbad.environments.resolving.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.ledger import Ledger
from firstbad.investigations.core.planner import Planner
from firstbad.investigations.measures.measuring import oracle_of, refer_to
from firstbad.investigations.mixtures.mixing import loosened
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
    planner: Planner
    good: Probe
    bad: Probe
    """With `good`, the runs of the original."""

    def shows(self, repro: Repro, ledger: Ledger, checks: Checks) -> Shown | None:
        """Run the bad side first, since most cuts lose the bug. Raises Unbuildable."""
        if repro.compare:
            good = self.run(repro, self.good, ledger, Checks())
            if not (good.outcome is Outcome.PASS and self._has_the_measure(good, repro, ledger)):
                return None
            refer_to(ledger, repro, good)
            bad = self.run(repro, self.bad, ledger, checks)
            return Shown(repro, good, bad) if bad.outcome is Outcome.FAIL else None
        bad = self.run(repro, self.bad, ledger, checks)
        if not all(self._has_the_bug(run, repro) for run in ledger.runs(bad)):
            return None
        good = self.run(repro, self.good, ledger, checks)
        passes = all(run.outcome is Outcome.PASS for run in ledger.runs(good))
        return Shown(repro, good, bad) if passes else None

    def run(self, repro: Repro, side: Probe, ledger: Ledger, checks: Checks) -> Probe:
        trial = ledger.runner.trial(repro, side.candidate, self._lock(repro, side))
        probe = ledger.run(replace(trial, is_a_try=True), Role.SHRINK)
        ledger.confirm((probe, checks))
        return ledger.current(probe)

    def spare(self, repro: Repro) -> list[str]:
        """List the dependencies that would be gone if they were not named."""
        found = []
        for one in (one for one in repro.dependencies if name_of(one) != self.bad.package):
            rest = replace(repro, dependencies=tuple(r for r in repro.dependencies if r != one))
            with contextlib.suppress(Unbuildable):
                if name_of(one) not in self._lock(rest, self.bad).versions:
                    found.append(one)
        return found

    def _lock(self, repro: Repro, side: Probe) -> Lock:
        """Return a side's lock without what only the dependencies that were cut had brought."""
        lock = side.locked
        assert lock
        if repro.dependencies == self.planner.repro.dependencies:
            return lock
        pins = {pin.name: pin for pin in lock.pins}
        wanted = [*map(loosened, repro.dependencies), side.package]
        wanted = [one for one in wanted if name_of(one) in pins]
        wanted += [pins[name].requirement for name in map(name_of, wanted)]
        request = Request(tuple(wanted), lock.python, None, lock.pins, lock.torch_backend)
        needed = self.planner.resolver.lock(request, side.candidate, quiet=True).versions
        return replace(lock, pins=tuple(pin for pin in lock.pins if pin.name in needed))

    def _has_the_bug(self, probe: Probe, repro: Repro) -> bool:
        if not (probe.outcome is Outcome.FAIL and probe.evidence and probe.witness):
            return False
        assert self.bad.witness
        others = failures(probe.evidence) if repro.follows is None else []
        return any(same_bug(self.bad.witness, one) for one in (probe.witness, *others))

    def _has_the_measure(self, probe: Probe, repro: Repro, ledger: Ledger) -> bool:
        return bool(probe.evidence and oracle_of(ledger, repro).reads(probe.evidence))
