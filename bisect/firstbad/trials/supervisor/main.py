"""The process between firstbad and the ranks.

It reads each `Job` from its line to firstbad, runs it in a sandbox, and answers with its evidence.
When its input closes, which also happens if firstbad is killed, it ends every rank and exits.
"""

import contextlib
import functools
import os
import resource
import shutil
import signal
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.model.basics.paths import is_below, lineage
from firstbad.model.evidence import Device, Ending, Evidence, RankEvidence
from firstbad.model.launching.launch import LOOPBACK
from firstbad.model.sandbox import Sandbox
from firstbad.model.secrets import given
from firstbad.model.secrets.markers import with_values
from firstbad.trials.gpus.survey import survey
from firstbad.trials.supervisor import line
from firstbad.trials.supervisor.job import ABILITIES, UNCONFINED, Errand, Job, Shown
from firstbad.trials.supervisor.process import capacity, cleanup, node
from firstbad.trials.supervisor.process.echo import Echo
from firstbad.trials.supervisor.process.errand import run_errand
from firstbad.trials.supervisor.process.launch import STOP_SIGNALS, Abandoned, launch
from firstbad.trials.supervisor.process.launchers import Command, commands, compiler, forks
from firstbad.trials.supervisor.process.logs import Log, label_of
from firstbad.trials.supervisor.process.parents import Lost, Parents, end_all, parents_for
from firstbad.trials.supervisor.readers import reach
from firstbad.trials.supervisor.readers.cases import Cases
from firstbad.trials.supervisor.readers.collect import collect, executed_lines
from firstbad.trials.supervisor.readers.denials import MIRROR, Denials
from firstbad.trials.supervisor.readers.kept import keep_files, keep_records
from firstbad.trials.supervisor.readers.measured.measures import Measures
from firstbad.trials.supervisor.readers.measured.streams import prepare_to_compare
from firstbad.trials.supervisor.sandbox.box import Box, abilities
from firstbad.trials.supervisor.sandbox.loopback import raise_loopback
from firstbad.trials.supervisor.setting import extensions, inherited, workplace
from firstbad.trials.supervisor.setting.variables import probe_variables
from firstbad.trials.supervisor.setting.workplace import Unconfined, Workplace, workplace_for

_MOST_LAYOUTS = 16
"""A run ends at the first write that its layout hinders, so each such place takes another."""
_INTERRUPTED = "Interrupted system call"
"""A signal can do that to a call that is being watched, and to no other call on a file."""
_FULL = 1 << 20


def main() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, _abandon)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, every exit code would read as 0
    cleanup.adopt_orphans()
    raise_loopback()
    try:
        while True:
            line.answer(_answer(line.next_request()))
    except EOFError:
        return
    except Abandoned:
        cleanup.kill_descendants(None)  # the signal may have come while that was being done
        sys.exit("it was stopped")
    except OSError as error:
        sys.exit(str(error))
    finally:
        end_all()


def _answer(request: Job | Errand | str) -> dict[str, Any]:
    if isinstance(request, str):
        return (abilities() if request == ABILITIES else survey()).to_dict()
    try:
        if isinstance(request, Errand):
            return run_errand(request)
        return node.run_here(request, supervise).to_dict()
    except Unconfined:
        return {UNCONFINED: True}


def _abandon(number: int, frame: object) -> None:
    raise Abandoned


def supervise(job: Job) -> Evidence:
    """Run a job, and again where it was the sandbox that stood in its way."""
    job = replace(job, trial=replace(job.trial, repro=with_values(job.repro, job.trial.passed)))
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
            return _supervise(job, parents.place, parents)
    with workplace_for(job) as place:
        return _supervise(job, place, None)


def _supervise(job: Job, place: Workplace, parents: Parents | None) -> Evidence:
    repro, is_forked = job.repro, bool(parents and parents.ready)
    scratch, work = place.scratch, place.scratch / "work"
    shutil.rmtree(job.logs, ignore_errors=True)
    job.logs.mkdir(parents=True)
    unasked = inherited.secrets_of(os.environ, {**job.trial.passed, **dict(repro.env)})
    hidden = given.hidden(repro, {**job.trial.passed, **unasked}) | {place.hub.address: MIRROR}
    if parents:
        parents.restore()
    place.fill(job, has_a_home=is_forked)
    variables = probe_variables(job, place, os.environ)
    if reason := node.unusable_gpus(job, place, variables):
        return _refused(reason, place)
    has_extensions = extensions.lend(job, scratch)
    before, device = resource.getrusage(resource.RUSAGE_CHILDREN), Device.CPU
    times, steps, measures, cases = [], [], Measures(job, time.time()), Cases()
    executed: dict[str, set[int]] = {}
    for step, arguments in enumerate(repro.launches(job.trial.control)):
        records = scratch / f"records-{step}"
        records.mkdir()
        echo = Echo(place.box) if job.verbose else None
        open_log = functools.partial(_open_log, job, step, hidden, echo)
        with _free_port() as port, echo.running() if echo else contextlib.nullcontext():
            starts = commands(job, arguments, work, port)
            if not shutil.which(program := starts[0].argv[0]):
                missing = f"the environment has no {Path(program).name}; add it to dependencies"
                nothing = Evidence((), device, invalid=missing, gpu=job.trial.gpu)
                return replace(nothing, sandbox=place.box.kind)
            for command in starts if echo else ():
                line.show(Shown(_words(job, command, {**hidden, f"{work}/": ""})))
            starts = forks(job, arguments, port) if is_forked else starts
            out, err = prepare_to_compare(records, hidden) if repro.compare else (None, None)
            helper, timeout = compiler(job), repro.timeout
            ran = launch(
                place,
                starts,
                variables,
                work,
                records,
                open_log,
                timeout,
                helper,
                out,
                parents,
                err,
            )
        found = collect(job, ran, records, work, hidden)
        if chosen := found.chosen_gpus:
            reason = f"it chooses the GPUs {','.join(chosen)} for itself, and cannot have those"
            return replace(_refused(reason, place), chosen_gpus=chosen)
        times.append(ran.seconds)
        steps.append(found)
        measures.add(found, ran.memory, records, out, err)
        cases.add(found.processes, records, found.clean)
        keep_records(job, step, found.processes, records)
        for file, number in executed_lines(records):
            executed.setdefault(file, set()).add(number)
        device = found.device or device
        if found.invalid or any(rank.ending is not Ending.OK for rank in found.ranks):
            break
    disk_full = (records / "disk-full").exists() or _is_full(place)
    artifacts, remarks = keep_files(job, work)
    extensions.keep(job, scratch)
    after, costs = resource.getrusage(resource.RUSAGE_CHILDREN), measures.costs()
    peak = int(costs.get("memory", 0))
    if parents:  # these are partly the parents'
        costs = {name: costs[name] for name in costs if name not in ("import-time", "memory")}
    everyone = [process for one in steps for process in one.processes]
    evidence = Evidence(
        found.ranks,
        device,
        step,
        seconds=sum(times),
        longest=max(times),
        timeout=repro.timeout,
        invalid=found.invalid,
        header_stop=repro.header_lines[1],
        executed={file: sorted(executed[file]) for file in sorted(executed)},
        gpu=job.trial.gpu,
        driver=job.trial.machine.get("driver", ""),
        settings=inherited.listed(os.environ, variables),
        disk_full=disk_full,
        setup_is_ours=job.trial.setup_is_ours,
        unheeded=tuple(failure for one in steps for failure in one.unheeded),
        idle=any(one.idle for one in steps),
        imported=None if is_forked else reach.imported(job, everyone),
        unreached=tuple(map(found.clean, reach.unreached(job, found.processes, work))),
        remarks=tuple(dict.fromkeys([*(said for one in steps for said in one.remarks), *remarks])),
        handled=tuple(failure for one in steps for failure in one.handled),
        cases=tuple(cases.by_id.values()),
        failures=tuple(cases.failures),
        cpu_seconds=after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
        peak_bytes=peak,
        warm=bool(parents) or has_extensions,
        costs=costs,
        series=measures.series(),
        output=measures.output(),
        transcripts=measures.transcripts(),
        lacks_series=measures.lacks_series,
        artifacts=artifacts,
        host=capacity.host(),
    )
    workplace.wanted.update(place.box.seen.hindered)
    denials = Denials(place.box, [host for one in steps for host in one.hosts], found.clean)
    return denials.applied(_with_inputs(evidence, job, place.box))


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
        used=(
            *(name for name in names if name in seen.used),
            *(name for name in job.repro.empty_folders if name in visited),
        ),
        read=tuple(name for name in names if name in seen.read),
    )


def _refused(reason: str, place: Workplace) -> Evidence:
    skip = RankEvidence(0, Ending.SKIP, "Skip", reason)
    return Evidence((skip,), refused=reason, sandbox=place.box.kind)


def _is_full(place: Workplace) -> bool:
    """Whether a disk that the probe wrote to has no room left."""
    box = place.box
    is_real = box.kind is Sandbox.NONE
    real = (path for path in box.seen.written if is_real or is_below(path, box.plan.writable))
    folders = {str(place.scratch), *map(os.path.dirname, real)}
    writable = (folder for folder in folders if os.access(folder, os.W_OK))
    return any(disk.free < _FULL < disk.total for disk in map(shutil.disk_usage, writable))


@contextlib.contextmanager
def _free_port() -> Iterator[int]:
    """Find a port. On Linux it stays reserved by a socket that lets the rendezvous bind too."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, 0))
        port = reservation.getsockname()[1]
        if sys.platform != "linux":
            reservation.close()
        yield port


def _words(job: Job, command: Command, hidden: Mapping[str, str]) -> tuple[str, ...]:
    """Spell a command with the repro's own variables, and the rank that it is for."""
    variables = dict(job.repro.env) | ({"RANK": str(command.rank)} if command.variables else {})
    env = ["env", *map("=".join, variables.items())] if variables else []
    return tuple(given.masked(word, hidden) for word in (*env, *command.argv))


def _open_log(
    job: Job, step: int, hidden: Mapping[str, str], echo: Echo | None, command: Command
) -> Log:
    name = "launcher" if command.rank is None else f"rank{command.rank}"
    prefix = f"step{step + 1}-" if len(job.repro.steps) > 1 else ""
    path = job.logs / f"{prefix}{name}.log"
    copy = functools.partial(echo.add, label_of(path, job.repro)) if echo else None
    return Log(path, hidden, echo=copy)
