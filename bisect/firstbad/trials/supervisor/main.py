"""The process between firstbad and the ranks.

It reads each pickled `Job` from standard input, runs it, and prints its evidence as JSON, in
marked lines that end with an empty one.
When its input closes, which also happens if firstbad is killed, it ends every rank and exits.
"""

import contextlib
import functools
import json
import os
import pickle
import resource
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.model import secrets
from firstbad.model.digests import digest
from firstbad.model.evidence import Device, Ending, Evidence, RankEvidence
from firstbad.model.launch import LOOPBACK
from firstbad.model.repro import File
from firstbad.trials import opened
from firstbad.trials.gpus.survey import survey
from firstbad.trials.supervisor import capacity, cleanup, extensions, inherited, node, runners
from firstbad.trials.supervisor.cases import Cases
from firstbad.trials.supervisor.collect import Collected, collect, executed_lines
from firstbad.trials.supervisor.job import REPLY, Job
from firstbad.trials.supervisor.kept import keep_files, keep_records
from firstbad.trials.supervisor.launch import STOP_SIGNALS, Abandoned, launch
from firstbad.trials.supervisor.launchers import Command, commands, compiler, forks
from firstbad.trials.supervisor.logs import Log
from firstbad.trials.supervisor.measures import Measures
from firstbad.trials.supervisor.parents import Lost, Parents, end_all, parents_for
from firstbad.trials.supervisor.variables import probe_variables

_LINE = 900
"""`srun --label` cuts a longer line in two."""
_FULL = 1 << 20


def main() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, _abandon)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, every exit code would read as 0
    cleanup.adopt_orphans()
    node.raise_loopback()
    try:
        while True:
            reply = _answer(pickle.load(sys.stdin.buffer))
            text = json.dumps(reply)
            for start in (*range(0, len(text), _LINE), len(text)):
                print(f"{REPLY}{text[start : start + _LINE]}|", flush=True)
    except EOFError:
        return
    except Abandoned:
        cleanup.kill_descendants(None)  # the signal may have come while that was being done
        sys.exit("it was stopped")
    except OSError as error:
        sys.exit(str(error))
    finally:
        end_all()


def _answer(request: Job | str) -> dict[str, Any]:
    if isinstance(request, str):
        return survey().to_dict()
    return node.run_here(request, supervise).to_dict()


def _abandon(number: int, frame: object) -> None:
    raise Abandoned


def supervise(job: Job) -> Evidence:
    try:
        with parents_for(job) as parents:
            return _supervise(job, parents)
    except Lost:
        return _supervise(job, None)


def _supervise(job: Job, parents: Parents | None) -> Evidence:
    repro, is_forked = job.repro, bool(parents and parents.ready)
    job.logs.mkdir(parents=True, exist_ok=True)
    unasked = inherited.secrets_of(os.environ, {**job.trial.passed, **dict(repro.env)})
    hidden, began = secrets.hidden(repro, {**job.trial.passed, **unasked}), time.time()
    with _scratch(job, parents) as scratch:
        variables = probe_variables(job, scratch, os.environ)
        if reason := node.unusable_gpus(job, variables):
            return _refused(reason)
        has_extensions = extensions.lend(job, scratch)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        work = scratch / "work"
        device = Device.CPU
        times, steps, measures, cases = [], [], Measures(job, began), Cases()
        executed: dict[str, set[int]] = {}
        keeps_to_itself = True
        for step, arguments in enumerate(repro.launches(job.trial.control)):
            records = scratch / f"records-{step}"
            records.mkdir()
            open_log = functools.partial(_open_log, job, step, hidden)
            with _free_port() as port:
                starts = commands(job, arguments, work, port)
                if not shutil.which(program := starts[0].argv[0]):
                    missing = f"the environment has no {Path(program).name}; add it to dependencies"
                    return Evidence((), device, invalid=missing, gpu=job.trial.gpu)
                starts = forks(job, arguments, port) if is_forked else starts
                copy = Log(records / "stdout", hidden) if repro.compare else None
                helper, timeout = compiler(job), repro.timeout
                ran = launch(
                    starts, variables, work, records, open_log, timeout, helper, copy, parents
                )
            found = collect(job, ran, records, work, hidden)
            if chosen := found.chosen_gpus:
                reason = f"it chooses the GPUs {','.join(chosen)} for itself, and cannot have those"
                return replace(_refused(reason), chosen_gpus=chosen)
            times.append(ran.seconds)
            steps.append(found)
            keeps_to_itself &= _keeps_to_itself(found, port)
            stdout = (records / "stdout").read_bytes().decode(errors="replace") if copy else None
            measures.add(found, ran.memory, stdout)
            cases.add(found.processes, records, found.clean)
            keep_records(job, step, found.processes, records)
            for file, line in executed_lines(records):
                executed.setdefault(file, set()).add(line)
            device = found.device or device
            if found.invalid or any(rank.ending is not Ending.OK for rank in found.ranks):
                break
        read = {path for one in steps for path in one.read}
        written = {path for one in steps for path in one.written}
        disk_full = (records / "disk-full").exists() or _is_full(scratch, written)
        artifacts, remarks = keep_files(job, work)
        extensions.keep(job, scratch)
    after, costs = resource.getrusage(resource.RUSAGE_CHILDREN), measures.costs()
    peak = int(costs.get("memory", 0))
    stamps = opened.stamps(read, written, began, {path for one in steps for path in one.asked})
    if parents:  # these are partly the parents'
        costs = {name: costs[name] for name in costs if name not in ("import-time", "memory")}
    return Evidence(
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
        remarks=tuple(dict.fromkeys([*(said for one in steps for said in one.remarks), *remarks])),
        handled=tuple(failure for one in steps for failure in one.handled),
        cases=tuple(cases.by_id.values()),
        failures=tuple(cases.failures),
        opened=stamps,
        keeps_to_itself=keeps_to_itself and opened.are_settled(stamps),
        cpu_seconds=after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
        peak_bytes=peak,
        warm=bool(parents) or has_extensions,
        costs=costs,
        series=measures.series(),
        output=measures.output(),
        artifacts=artifacts,
        used=tuple(f.name for f in repro.files if any(f.name in one.used for one in steps)),
        host=digest(socket.gethostname(), capacity.cores())[:12],
    )


def _refused(reason: str) -> Evidence:
    return Evidence((RankEvidence(0, Ending.SKIP, "Skip", reason),), refused=reason)


def _keeps_to_itself(found: Collected, own_port: int) -> bool:
    """What a shell opens is not recorded, so only a launch that began with Python can tell."""
    ports = {record["port"] for process in found.processes for record in process.all("port")}
    is_watched = all(process.records for process in found.processes if process.top)
    return is_watched and not found.written and ports <= {own_port}


def _is_full(scratch: Path, written: set[str]) -> bool:
    """Whether a disk that the probe wrote to has no room left."""
    folders = {str(scratch), *map(os.path.dirname, written)}
    writable = (folder for folder in folders if os.access(folder, os.W_OK))
    return any(disk.free < _FULL < disk.total for disk in map(shutil.disk_usage, writable))


@contextlib.contextmanager
def _scratch(job: Job, parents: Parents | None) -> Iterator[Path]:
    """Make a folder with a home, a place for temporary files, and a copy of the repro in `work`."""
    with contextlib.ExitStack() as stack:
        if parents:
            scratch = parents.scratch
        else:
            own = tempfile.TemporaryDirectory(prefix="firstbad-", ignore_cleanup_errors=True)
            scratch = Path(stack.enter_context(own)).resolve()
        for folder in ("home", "tmp", "work"):
            (scratch / folder).mkdir()
        if parents:
            parents.restore()
        inherited.copy_nccl_file(os.environ, scratch / "home")
        if job.repro.only:
            (scratch / "tests.json").write_text(json.dumps(job.repro.only))
        if job.repro.command:
            runners.write_stand_ins(scratch / "bin")
        script = [] if job.repro.command else [File(job.repro.filename, job.repro.script.encode())]
        for file in (f for f in (*job.repro.files, *script) if not os.path.isabs(f.name)):
            file.write_into(scratch / "work")
        yield scratch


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


def _open_log(job: Job, step: int, hidden: Mapping[str, str], command: Command) -> Log:
    name = "launcher" if command.rank is None else f"rank{command.rank}"
    prefix = f"step{step + 1}-" if len(job.repro.steps) > 1 else ""
    return Log(job.logs / f"{prefix}{name}.log", hidden)
