"""From a trial to its evidence: out of the store if it is there, else by running it."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace

from firstbad.environments.memos import Memos
from firstbad.model.candidate import Candidate
from firstbad.model.digests import digest, safe_name
from firstbad.model.errors import BadInput, MachineFault, OutOfMemory
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Listener, Stage
from firstbad.model.lock import Lock
from firstbad.model.probe import Role
from firstbad.model.repro import Repro
from firstbad.model.settings import Settings
from firstbad.model.trial import Interpreter, Trial
from firstbad.oracles.faults import is_of_memory
from firstbad.trials import opened
from firstbad.trials.instruments import instruments_for
from firstbad.trials.scheduler import Scheduler
from firstbad.trials.store import Result, Store
from firstbad.trials.supervisor.variables import passed_on

Fault = Callable[[Evidence], str | None]
"""Says what the machine did to a run, if that makes it no evidence."""


@dataclass(frozen=True)
class Runner:
    settings: Settings
    store: Store
    memos: Memos
    scheduler: Scheduler
    listener: Listener

    def trial(
        self,
        repro: Repro,
        candidate: Candidate,
        lock: Lock,
        traced: bool = False,
        existing: Interpreter | None = None,
    ) -> Trial:
        """Place a repro on this command's machines, and give it its instruments."""
        gpu, plain = self.gpu(repro, "torch" in lock.versions), self.settings.plain
        instruments = instruments_for(repro, lock, bool(gpu), not existing, plain, traced)
        passed = passed_on(repro, os.environ)
        return Trial(repro, candidate, lock, gpu, instruments, passed, existing)

    def gpu(self, repro: Repro, has_torch: bool) -> str | None:
        """Choose the kind of real GPU that a repro gets, if it gets one."""
        if repro.gpus != 0 and not repro.gpu_memory:
            return self.scheduler.machines.gpu(repro.gpu_count, has_torch)
        if self.settings.device == "cuda":
            raise BadInput("--device cuda goes with neither --gpus 0 nor --gpu-memory.")
        return None

    def run(self, trial: Trial, role: Role, fault: Fault) -> Result:
        """Get a trial's evidence. Raises Unbuildable, or MachineFault after a second try."""
        self._save_lock(trial)
        for stored in self._stored(trial):
            evidence = stored.evidence
            holds = evidence and evidence.holds_for(trial.repro.timeout) and not fault(evidence)
            if evidence and holds and opened.unchanged(evidence.opened):
                evidence = evidence.renumbered(trial.repro.filename, trial.repro.header_lines[1])
                return replace(stored, evidence=evidence)
        build = digest("build", trial.lock.id, *filter(None, [self.settings.ray]))
        return self.memos.unless_it_failed(build, lambda: self._execute(trial, role, fault))

    def unbuildable(self, key: str) -> Result:
        """Note that there was nothing to run, unless the store has that already."""
        known = [] if self.settings.rerun else self.store.results(key)
        return known[0] if known else self.store.add_result(key, None, None)

    def prefetch(self, trial: Trial) -> None:
        """Build its environment ahead of time, unless it will not be needed."""
        if not self._stored(trial):
            self.scheduler.machines.prefetch(trial.lock)

    def _stored(self, trial: Trial) -> list[Result]:
        # What is in the user's own environment can change unseen.
        return [] if self.settings.rerun or trial.existing else self.store.results(trial.key)

    def _execute(self, trial: Trial, role: Role, fault: Fault) -> Result:
        def tell(stage: Stage) -> None:
            self.listener.working(trial.candidate, role, stage)
            if stage in (Stage.RUNNING, Stage.SUBMITTED) and not trial.plain:
                self.scheduler.start_prefetching()

        package, version = trial.candidate.package, trial.candidate.version
        folder = self.settings.home / "results" / "logs" / safe_name(trial.repro.name)
        # After a fault it runs alone, as the memory may have gone to its neighbours.
        for alone in (False, True):
            logs = folder / safe_name(package, version, role, secrets.token_hex(4))
            evidence = self.scheduler.machines.execute(trial, logs, alone, tell)
            if not (what := fault(evidence)):
                return self.store.add_result(trial.key, evidence, logs)
        raise (OutOfMemory if is_of_memory(str(what)) else MachineFault)(
            f"{package} {version}: {what} That is taken for a fault of the machine; "
            f"if it is the bug, name it in `expect`. Logs: {logs}"
        )

    def _save_lock(self, trial: Trial) -> None:
        name = safe_name(trial.candidate.package, trial.candidate.version, trial.lock.id)
        path = self.settings.home / "envs" / f"{name}.txt"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
            partial.write_text(trial.lock.as_requirements())
            partial.replace(path)
