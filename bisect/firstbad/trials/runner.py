"""From a trial to its evidence: out of the store if it is there, else by running it."""

import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from firstbad.environments.hub.access import users_token
from firstbad.environments.hub.hub import Hub
from firstbad.environments.memos import Memos
from firstbad.model.basics.digests import digest, safe_name
from firstbad.model.errors import BadInput, MachineFault, OutOfMemory
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Listener, Stage
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.probe import Role
from firstbad.model.repro import Repro
from firstbad.model.settings import Settings
from firstbad.model.transcript import PAGES
from firstbad.model.trial import Beside, Instrument, Interpreter, Trial
from firstbad.oracles.faults import is_of_memory
from firstbad.trials import opened
from firstbad.trials.ahead import Guess
from firstbad.trials.gpus.choice import Choice, choose, shortfall
from firstbad.trials.instruments import instruments_for
from firstbad.trials.machines.base import Tell
from firstbad.trials.machines.company import will_do
from firstbad.trials.scheduler import Scheduler
from firstbad.trials.scrub import Relay, scrubbed
from firstbad.trials.stand_ins import replaced_in
from firstbad.trials.store import Result, Store
from firstbad.trials.supervisor.job import Show
from firstbad.trials.supervisor.setting.inherited import machine_settings
from firstbad.trials.supervisor.setting.variables import passed_on

Fault = Callable[[Evidence], str | None]
"""Says what the machine did to a run, if that makes it no evidence."""


@dataclass(frozen=True)
class Runner:
    settings: Settings
    store: Store
    memos: Memos
    scheduler: Scheduler
    listener: Listener
    hub: Hub

    def trial(
        self,
        repro: Repro,
        candidate: Candidate,
        lock: Lock,
        asked: Collection[Instrument] = (),
        existing: Interpreter | None = None,
        passed_over: Collection[str] = (),
    ) -> Trial:
        """Place a repro on this command's machines, with its instruments and those `asked`."""
        choice, note = self.gpus(repro, "torch" in lock.versions, passed_over)
        plain = self.settings.plain
        machine, rights = machine_settings(os.environ), self.settings.rights
        if choice.kind:
            repro, machine["driver"] = replace(repro, setup=choice.count), choice.driver
        instruments = instruments_for(repro, lock, bool(choice.kind), not existing, plain, asked)
        trial = Trial(
            repro, candidate, lock, choice.kind, instruments, passed_on(repro, os.environ)
        )
        is_logged_in = "huggingface-hub" in lock.versions and bool(users_token(os.environ))
        replaced = {} if choice.kind else replaced_in(lock, repro)
        trial = replace(trial, existing=existing, machine=machine, note=note, replaced=replaced)
        return replace(
            trial, rights=rights, is_logged_in=is_logged_in, settings=self.settings.keyed
        )

    def gpus(
        self, repro: Repro, has_torch: bool, passed_over: Collection[str] = ()
    ) -> tuple[Choice, str]:
        """Choose a repro's real GPUs, if it gets any, with what the user should hear of that."""
        device, machines = self.settings.device, self.scheduler.machines
        if repro.miniature and self.settings.ray:
            raise BadInput(
                "Miniatures are made on this machine, so leave out --ray or --miniature."
            )
        if repro.gpu_memory or not repro.gpu_count:
            if device == "cuda":
                raise BadInput("--device cuda goes with neither --gpus 0 nor --gpu-memory.")
            return Choice(), ""
        if device == "cpu" or (device == "auto" and not has_torch):
            return Choice(), ""
        found = machines.inventories()
        if (choice := choose(repro, found, passed_over)).kind:
            overruled = repro.gpu_ids and any(one.assigned for one in found)
            ids = ",".join(repro.gpu_ids)
            return choice, f"Ray assigns the GPUs, so {ids} is left out." if overruled else ""
        why = shortfall(repro, found, machines.where)
        if device == "cuda":
            raise BadInput(f"--device cuda {why}. Use --device cpu for virtual ones.")
        if passed_over or not any(one.offered or one.trouble for one in found):
            return choice, ""
        return choice, f"{repro.name} {why}, so it runs on no real GPU."

    def slots(self, repro: Repro, passed_over: Collection[str]) -> int:
        """Count the probes of a repro that a search should run in one round."""
        machines = self.scheduler.machines
        if machines.threads == 1:
            return 1
        return machines.slots(repro.ranks, lambda: self.gpus(repro, True, passed_over)[0])

    def run(self, trial: Trial, role: Role, fault: Fault) -> Result:
        """Get a trial's evidence. Raises Unbuildable, or MachineFault after a second try."""
        self._save_lock(trial)
        for stored in self._stored(trial):
            run = stored.evidence
            if run and self._still_holds(run, stored.logs, trial, fault):
                run = run.renumbered(trial.repro.filename, trial.repro.header_lines[1])
                return replace(stored, evidence=replace(run, pages=str(self._pages)))
        build = digest("build", trial.installed.id, *filter(None, [self.settings.ray]))
        return self.memos.unless_it_failed(build, lambda: self._execute(trial, role, fault))

    def unbuildable(self, key: str) -> Result:
        """Note that there was nothing to run, unless the store has that already."""
        known = [] if self.settings.rerun else self.store.results(key)
        return known[0] if known else self.store.add_result(key, None, None)

    def expect(self, guesses: Iterable[Guess]) -> None:
        """Get ready for the trials that may come next, in the place of earlier guesses."""

        def unless_stored(guess: Guess) -> Trial | None:
            if not (trial := guess.trial()) or self._stored(trial):
                return None
            return replace(trial, beside=Beside.NONE) if self.listener.verbose else trial

        self.scheduler.ahead.plan(replace(g, trial=partial(unless_stored, g)) for g in guesses)

    @property
    def _pages(self) -> Path:
        return self.settings.home / "results" / PAGES

    def _still_holds(self, run: Evidence, logs: Path | None, trial: Trial, fault: Fault) -> bool:
        """Whether a stored run can stand in for a new one."""
        if not run.holds_for(trial.repro.timeout) or fault(run) or not will_do(run, trial):
            return False
        # What was refused may be had by now.
        if run.refused or run.is_denied or not (run.inputs_known or trial.guides):
            return False
        ran_here = not (self.settings.ray or self.settings.exec_prefix)
        return (
            all(logs and (logs / "kept" / name).exists() for name in run.artifacts)
            and all((self._pages / name).exists() for name in _pages_of(run))
            and opened.unchanged(run.opened, ran_here)
            and self.hub.still_has(run.revisions)
        )

    def _stored(self, trial: Trial) -> list[Result]:
        # What is in the user's own environment can change unseen.
        is_new = self.settings.rerun or trial.existing or trial.afresh
        return [] if is_new else self.store.results(trial.key)

    def _execute(self, trial: Trial, role: Role, fault: Fault) -> Result:
        def tell(stage: Stage) -> None:
            self.listener.working(trial.candidate, role, stage)
            if stage in (Stage.RUNNING, Stage.SUBMITTED) and not (trial.plain or trial.afresh):
                self.scheduler.ahead.start()

        package, version = trial.candidate.package, trial.candidate.version
        folder = self.settings.home / "results" / "logs" / safe_name(trial.repro.name)
        if trial.afresh:
            self.scheduler.ahead.settle()
        # After a fault it runs alone, as the memory may have gone to its neighbours.
        for alone in (trial.afresh, True):
            logs = folder / safe_name(package, version, role, secrets.token_hex(4))
            show = Relay(self.listener, trial, role).show if self.listener.verbose else None
            evidence = self._made(trial, logs, alone, tell, show)
            evidence = scrubbed(evidence, trial.repro, logs)
            if not (what := fault(evidence)):
                _shelve_pages(evidence, logs, self._pages)
                result = self.store.add_result(trial.key, evidence, logs)
                return replace(result, evidence=replace(evidence, pages=str(self._pages)))
            trial = replace(trial, warm=False)
        raise (OutOfMemory if is_of_memory(str(what)) else MachineFault)(
            f"{package} {version}: {what} That is taken for a fault of the machine; "
            f"if it is the bug, name it in `expect`. Logs: {logs}"
        )

    def _made(
        self, trial: Trial, logs: Path, alone: bool, tell: Tell, show: Show | None
    ) -> Evidence:
        """Take the run that was made ahead, if there is one that will do."""
        machines = self.scheduler.machines
        early = self.scheduler.ahead.take(trial, logs, partial(tell, Stage.RUNNING))
        if not early:
            return machines.execute(trial, logs, alone, tell, show)
        return (
            early if will_do(early, trial) else machines.instead_of(early, trial, logs, tell, show)
        )

    def _save_lock(self, trial: Trial) -> None:
        name = safe_name(trial.candidate.package, trial.candidate.version, trial.lock.id)
        path = self.settings.home / "envs" / f"{name}.txt"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
            partial.write_text(trial.lock.as_requirements())
            partial.replace(path)


def _shelve_pages(run: Evidence, logs: Path, pages: Path) -> None:
    """Move a run's pages to where all runs share them."""
    for name in _pages_of(run):
        pages.mkdir(exist_ok=True)
        (logs / PAGES / name).replace(pages / name)
    shutil.rmtree(logs / PAGES, ignore_errors=True)


def _pages_of(run: Evidence) -> set[str]:
    transcripts = (*run.transcripts, *(one for series in run.series for one in series.written))
    return {name for transcript in transcripts for name in transcript.pages}
