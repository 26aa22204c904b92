"""Run one job in its sandbox, launch by launch, and have each instrument's reader read it."""

import contextlib
import functools
import os
import resource
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.model.basics.paths import is_below, lineage
from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.model.sandbox import Sandbox
from firstbad.model.secrets import given
from firstbad.model.secrets.markers import with_values
from firstbad.model.stand_ins import merged
from firstbad.model.trial import Instrument
from firstbad.trials.stand_ins import lacked
from firstbad.trials.supervisor import line
from firstbad.trials.supervisor.job import Errand, Job, Shown
from firstbad.trials.supervisor.process import capacity, node
from firstbad.trials.supervisor.process.echo import Echo
from firstbad.trials.supervisor.process.launch import launch, launch_one
from firstbad.trials.supervisor.process.launchers import (
    Command,
    commands,
    compiler,
    forks,
    free_port,
)
from firstbad.trials.supervisor.process.logs import Log, label_of
from firstbad.trials.supervisor.process.parents import Lost, Parents, parents_for
from firstbad.trials.supervisor.readers.capture import Capture
from firstbad.trials.supervisor.readers.cases import Cases
from firstbad.trials.supervisor.readers.denials import MIRROR, Denials
from firstbad.trials.supervisor.readers.gaps import Gaps
from firstbad.trials.supervisor.readers.gpus import NoGpus, RealGpus
from firstbad.trials.supervisor.readers.kept import (
    Audit,
    Peaks,
    Profile,
    Trace,
    Training,
    keep_files,
)
from firstbad.trials.supervisor.readers.measured.measures import Measures
from firstbad.trials.supervisor.readers.measured.streams import prepare_to_compare
from firstbad.trials.supervisor.readers.miniatures import Miniatures
from firstbad.trials.supervisor.readers.stand_ins import StandIns
from firstbad.trials.supervisor.readers.step import Reader, Refused, Step, read_step
from firstbad.trials.supervisor.sandbox.box import Box
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.setting import extensions, inherited, workplace
from firstbad.trials.supervisor.setting.variables import hub_variables, probe_variables
from firstbad.trials.supervisor.setting.workplace import Workplace, opened_workplace, workplace_for

_READERS: dict[Instrument, tuple[type[Reader], ...]] = {
    Instrument.CAPTURE: (Capture, Cases, NoGpus, StandIns),
    Instrument.TRACE: (Trace,),
    Instrument.VIRTUAL: (Gaps,),
    Instrument.AUDIT: (Audit,),
    Instrument.MINIATURE: (Miniatures,),
    Instrument.REAL: (RealGpus,),
    Instrument.MEASURE: (Measures,),
    Instrument.TRAINING: (Training,),
    Instrument.PROFILE: (Profile,),
    Instrument.PEAKS: (Peaks,),
}
_MOST_LAYOUTS = 16
"""A run ends at the first write that its layout hinders, so each such place takes another."""
_INTERRUPTED = "Interrupted system call"
"""A signal can do that to a call that is being watched, and to no other call on a file."""
_FULL = 1 << 20


class _NoProgram(Exception):
    """The environment lacks the program that a launch starts."""


def run_errand(errand: Errand) -> dict[str, Any]:
    """Return its exit code, which is None after the timeout, and its output."""
    plan = Plan(os.path.realpath(errand.folder))
    with opened_workplace(plan, errand.rights, errand.around, errand.is_shipped) as place:
        variables = {**errand.variables, **hub_variables(place.hub), "FIRSTBAD_PROBE": errand.token}
        command = Command(None, errand.argv)
        code, output = launch_one(place, command, variables, errand.folder, errand.timeout)
    return {"code": code, "output": output}


def supervise(job: Job) -> Evidence:
    """Run a job, and again if it lacked a package that has a stand-in."""
    job = replace(job, trial=replace(job.trial, repro=with_values(job.repro, job.trial.passed)))
    evidence = _unhindered(job)
    if missing := lacked(evidence, job.trial):
        return _unhindered(replace(job, trial=replace(job.trial, replaced=missing), warm=False))
    return evidence


def _unhindered(job: Job) -> Evidence:
    """Run a job, and again where it was the sandbox that stood in its way."""
    for _ in range(_MOST_LAYOUTS):
        known = len(workplace.wanted)
        evidence = _warm_or_fresh(job)
        if len(workplace.wanted) == known:
            break
        job = replace(job, warm=False)
    errors = (cause.error for one in (*evidence.ranks, *evidence.failures) for cause in one.chain)
    if evidence.watched and any(_INTERRUPTED in error for error in errors):
        with workplace_for(job, watches=False) as place:
            return _supervise(job, place, None)
    return evidence


def _warm_or_fresh(job: Job) -> Evidence:
    with contextlib.suppress(Lost), parents_for(job) as parents:
        if parents:
            return _supervise(parents.taking(job), parents.place, parents)
    with workplace_for(job) as place:
        evidence, has_waited = _supervise(job, place, None), bool(place.hub.waits_until)
    # Ranks that wait for one download each link it anew, and one may look while the link is gone.
    causes = (cause for rank in evidence.ranks for cause in rank.chain)
    if has_waited and any("/snapshots/" in cause.error for cause in causes):
        with workplace_for(job) as place:
            return _supervise(job, place, None)
    return evidence


def _supervise(job: Job, place: Workplace, parents: Parents | None) -> Evidence:
    shutil.rmtree(job.logs, ignore_errors=True)
    job.logs.mkdir(parents=True)
    try:
        return _Run(job, place, parents).evidence()
    except Refused as no:
        skip = RankEvidence(0, Ending.SKIP, "Skip", no.reason)
        return Evidence((skip,), refused=no.reason, chosen_gpus=no.chosen, sandbox=place.box.kind)
    except _NoProgram as program:
        remedy = "install it there" if job.trial.existing else "add it to dependencies"
        missing = f"the environment has no {program}; {remedy}"
        return Evidence((), invalid=missing, gpu=job.trial.gpu, sandbox=place.box.kind)


class _Run:
    def __init__(self, job: Job, place: Workplace, parents: Parents | None) -> None:
        self.job, self.place, self.parents = job, place, parents
        self.work, self.is_forked = place.scratch / "work", bool(parents and parents.ready)
        passed = job.trial.passed
        unasked = inherited.secrets_of(os.environ, {**passed, **dict(job.repro.env)})
        self.hidden = given.hidden(job.repro, {**passed, **unasked}) | {place.hub.address: MIRROR}
        self.variables = probe_variables(job, place, os.environ)

    def evidence(self) -> Evidence:
        job, place = self.job, self.place
        if self.parents:
            self.parents.restore()
        place.fill(job, has_a_home=self.is_forked)
        if reason := node.unusable_gpus(job, place, self.variables):
            raise Refused(reason)
        is_warm = extensions.lend(job, place.scratch) or bool(self.parents)
        readers = [reader(job) for one in job.trial.instruments for reader in _READERS.get(one, ())]
        before, steps = _cpu_seconds(), []
        for number, arguments in enumerate(job.repro.launches(job.trial.control)):
            steps.append(step := self._step(number, arguments))
            for reader in readers:
                reader.read(step)
            if step.invalid or any(rank.ending is not Ending.OK for rank in step.endings):
                break
        run = replace(self._outline(steps), cpu_seconds=_cpu_seconds() - before)
        run = replace(run, warm=is_warm, brief=bool(self.parents) and job.trial.brief)
        for reader in readers:
            run = reader.finish(run, steps)
        return self._wound_up(run, steps)

    def _step(self, number: int, arguments: tuple[str, ...]) -> Step:
        job, records = self.job, self.place.scratch / f"records-{number}"
        records.mkdir()
        echo = Echo(self.place.box) if job.verbose else None
        with free_port() as port, echo.running() if echo else contextlib.nullcontext():
            starts = commands(job, arguments, self.work, port)
            if not shutil.which(program := starts[0].argv[0]):
                raise _NoProgram(Path(program).name)
            for command in starts if echo else ():
                line.show(Shown(self._words(command)))
            ran = launch(
                self.place,
                forks(job, arguments, port) if self.is_forked else starts,
                self.variables,
                self.work,
                records,
                functools.partial(self._open_log, number, echo),
                job.repro.timeout,
                compiler(job),
                self.parents,
                prepare_to_compare(records, self.hidden) if job.repro.compare else (None, None),
                job.unwanted,
            )
        return read_step(job, number, ran, records, self.work, self.hidden)

    def _words(self, command: Command) -> tuple[str, ...]:
        """Spell a command with the repro's own variables, and the rank that it is for."""
        rank = [f"RANK={command.rank}"] if command.variables else []
        variables = [*map("=".join, self.job.repro.env), *rank]
        words = ["env", *variables, *command.argv] if variables else command.argv
        return tuple(given.masked(word, {**self.hidden, f"{self.work}/": ""}) for word in words)

    def _open_log(self, number: int, echo: Echo | None, command: Command) -> Log:
        name = "launcher" if command.rank is None else f"rank{command.rank}"
        prefix = f"step{number + 1}-" if len(self.job.repro.steps) > 1 else ""
        path = self.job.logs / f"{prefix}{name}.log"
        copy = functools.partial(echo.add, label_of(path, self.job.repro)) if echo else None
        return Log(path, self.hidden, echo=copy)

    def _outline(self, steps: Sequence[Step]) -> Evidence:
        """Put down what the supervisor knows without any instrument's reader."""
        trial, last = self.job.trial, steps[-1]
        return Evidence(
            last.endings,
            step=last.number,
            seconds=sum(step.launch.seconds for step in steps),
            longest=max(step.launch.seconds for step in steps),
            timeout=trial.repro.timeout,
            invalid=last.invalid,
            header_stop=trial.repro.header_lines[1],
            gpu=trial.gpu,
            driver=trial.machine.get("driver", ""),
            settings=inherited.listed(os.environ, self.variables),
            disk_full=(last.folder / "disk-full").exists() or _is_full(self.place),
            setup_is_ours=trial.setup_is_ours,
            host=capacity.host(),
        )

    def _wound_up(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        """Keep its files, drop what a warm start cannot tell, and add what the sandbox saw."""
        box = self.place.box
        artifacts, said = keep_files(self.job, self.work)
        run = replace(run, artifacts=artifacts, remarks=tuple(dict.fromkeys([*run.remarks, *said])))
        extensions.keep(self.job, self.place.scratch)
        if self.parents:  # these are partly the parents'
            costs = {k: cost for k, cost in run.costs.items() if k not in ("import-time", "memory")}
            run = replace(run, costs=costs, imported=None if self.is_forked else run.imported)
        workplace.wanted.update(box.seen.hindered)
        hosts = [record["name"] for step in steps for record in step.all("host")]
        return Denials(box, hosts, steps[-1].steady).applied(_with_inputs(run, self.job, box))


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _with_inputs(evidence: Evidence, job: Job, box: Box) -> Evidence:
    seen, names = box.seen, [file.name for file in job.repro.files]
    written = (path.removeprefix(f"{box.plan.scratch}/work/") for path in seen.diverged)
    visited = {step for name in (*seen.used, *written) for step in lineage(name)}
    return replace(
        evidence,
        sandbox=box.kind,
        watched=box.is_watched,
        inputs_known=box.is_watched and seen.is_whole,
        opened=dict(seen.stamps),
        revisions=dict(seen.revisions),
        stand_ins=merged([*evidence.stand_ins, *seen.stand_ins]),
        used=(
            *(name for name in names if name in seen.used),
            *(name for name in job.repro.empty_folders if name in visited),
        ),
        read=tuple(name for name in names if name in seen.read),
    )


def _is_full(place: Workplace) -> bool:
    """Whether a disk that the probe wrote to has no room left."""
    box = place.box
    is_real = box.kind is Sandbox.NONE
    real = (path for path in box.seen.written if is_real or is_below(path, box.plan.writable))
    folders = {str(place.scratch), *map(os.path.dirname, real)}
    writable = (folder for folder in folders if os.access(folder, os.W_OK))
    return any(disk.free < _FULL < disk.total for disk in map(shutil.disk_usage, writable))
