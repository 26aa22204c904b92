"""From the records that a launch left, to its evidence."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firstbad.model.evidence import Device, Ending, RankEvidence
from firstbad.model.launching import shell
from firstbad.model.repro import Launcher
from firstbad.model.secrets.given import masked
from firstbad.trials.supervisor.job import INSIDE, Job
from firstbad.trials.supervisor.process.launch import Launch
from firstbad.trials.supervisor.process.prefixes import text_behind
from firstbad.trials.supervisor.readers import collectives, remarks, virtual
from firstbad.trials.supervisor.readers.chains import of_record
from firstbad.trials.supervisor.readers.failures import endings
from firstbad.trials.supervisor.readers.processes import Process, read_processes

_MOST_UNHEEDED = 20
_SOUND = (Ending.OK, Ending.STOPPED)


@dataclass(frozen=True)
class Collected:
    ranks: tuple[RankEvidence, ...]
    unheeded: tuple[RankEvidence, ...]
    device: Device | None
    """None if it used no GPU."""
    invalid: str | None
    remarks: tuple[str, ...]
    idle: bool
    handled: tuple[RankEvidence, ...]
    chosen_gpus: tuple[str, ...]
    processes: Sequence[Process]
    clean: Callable[[str], str]
    hosts: list[str]
    """The names that Python looked up."""


def collect(
    job: Job, launch: Launch, folder: Path, work: Path, hidden: Mapping[str, str]
) -> Collected:
    processes = read_processes(launch, folder)

    def each(kind: str, field: str) -> list[Any]:
        return [record.get(field) for process in processes for record in process.all(kind)]

    invalid = _wrong_import(job, processes, work)
    idle = remarks.idle_tests(processes, work)
    names = {
        **hidden,
        f"{work}/": "",
        str(job.interpreter.site): "site-packages",
        str(INSIDE): "site-packages/firstbad/inside",
        **dict.fromkeys(each("start", "stdlib"), "stdlib"),
    }
    clean = functools.partial(_cleaned, names=names)
    collectives.note_last(processes, folder)
    for process in processes:
        process.records, process.dump = clean(process.records), clean(process.dump)
    tops = _counted(job, [process for process in processes if process.top], work)
    found = [e for process in tops if process.rank is not None for e in endings(process, clean)]
    ranks = sorted(found, key=lambda e: e.rank or 0)
    above = [e for process in tops if process.rank is None for e in endings(process, clean)]
    # A launcher's error only repeats a rank's, unless no rank had one.
    if all(rank.ending in _SOUND for rank in ranks):
        ranks += [e for e in above if e.ending is not Ending.OK]
    if not ranks and job.repro.launcher is Launcher.DIRECT:
        ranks = above  # a shell that started no Python
    if job.trial.gpu:
        ranks = collectives.with_mismatch(ranks, processes, folder, clean)
    used = {Device.EMULATED: each("emulated", "time"), Device.CUDA: each("cuda", "time")}
    said = [*remarks.on_launch(job, processes), *virtual.approximations(job, processes), *idle]
    return Collected(
        tuple(dict.fromkeys(virtual.with_gaps(job, processes, ranks))),
        _unheeded(processes)
        if all(r.ending is Ending.OK for r in ranks)
        else _beside_tests(processes),
        next(filter(used.get, used), None),
        invalid or _wrong_count(job, ranks),
        tuple(clean(said)),
        bool(idle),
        _handled(processes, ranks, clean),
        tuple(dict.fromkeys(id for ids in each("chose", "ids") for id in ids)),
        processes,
        functools.partial(_cleaned, names=names | _own_folders(job, work)),
        each("host", "name"),
    )


def _own_folders(job: Job, work: Path) -> dict[str, str]:
    prefix = [] if job.trial.existing else [job.interpreter.python.parents[1]]
    return {str(work.parent): "<scratch>"} | {str(one): "<environment>" for one in prefix}


def executed_lines(folder: Path) -> Iterator[tuple[str, int]]:
    for path in folder.glob("*.lines"):
        for line, file in re.findall(r"^(\d+) (.*)\n", path.read_text(), re.MULTILINE):
            yield file, int(line)


def _counted(job: Job, tops: Sequence[Process], work: Path) -> list[Process]:
    """Leave out the failures that a shell script saw to, unless nothing else explains its own."""
    failed = [p for p in tops if p.code and not p.own_log]
    if not failed:
        return list(tops)
    scripts = shell.scripts(job.repro.command, work, dict(job.repro.env), text_behind)
    shell_failed = any(p.code for p in tops if p.own_log and not p.last("start"))
    handled: set[Process] = set()
    meant: set[Process] = set()
    for process in failed:
        words = process.last("start").get("words", ())
        commands = shell.likeliest(scripts, words)
        is_followed = any(other.began > process.ended for other in tops if other.records)
        went_on = is_followed or not shell_failed
        cut_off = any(
            e["chains"][0][0]["type"] == "BrokenPipeError" for e in process.all("exception")
        )
        if cut_off or any(one.ignored for one in commands):
            meant.update(process.family())
        elif shell.handles(scripts, commands, went_on) or (is_followed and "-c" in words[:2]):
            handled.update(process.family())
    if shell_failed and (handled | meant).issuperset(failed):
        # As in `python train.py || exit 1`.
        outermost = [p for p in handled if not any(p in other.children for other in tops)]
        for last in sorted(outermost, key=lambda process: process.ended)[-1:]:
            handled -= set(last.family())
    return [process for process in tops if process not in handled | meant]


def _unheeded(processes: Sequence[Process]) -> tuple[RankEvidence, ...]:
    """List what failed in a launch that exited 0: threads, the ranks' tests, and the import."""
    sound = [process for process in processes if process.code == 0]
    records = [(record, p.rank) for p in sound for record in p.all("thread")]
    records += [(record, p.rank) for p in sound for record in p.all("test") if p.top]
    found = [one for record, rank in records[:_MOST_UNHEEDED] for one in of_record(record, rank)]
    for process in (p for p in sound if p.top and p.last("unimported")):
        said = f"{process.last('unimported')['module']} could not be imported"
        found.append(RankEvidence(process.rank, Ending.EXCEPTION, "ImportError", said))
    return tuple(found)


def _beside_tests(processes: Sequence[Process]) -> tuple[RankEvidence, ...]:
    """List the threads that failed in a suite, whose exit code is that of its tests alone."""
    runners = [process for process in processes if process.all("test")]
    records = [(record, p.rank) for p in runners for record in p.all("thread")]
    return tuple(
        one for record, rank in records[:_MOST_UNHEEDED] for one in of_record(record, rank)
    )


def _handled(
    processes: Sequence[Process], ranks: Sequence[RankEvidence], clean: Callable[[str], str]
) -> tuple[RankEvidence, ...]:
    shown = {cause.error for rank in ranks for cause in rank.chain if cause.direct}
    failed = [process for process in processes if process.code and process.records]
    found = (one for process in failed[:_MOST_UNHEEDED] for one in endings(process, clean))
    return tuple(one for one in found if one.failed and one.real.error not in shown)


def _cleaned(value: Any, names: Mapping[str, str]) -> Any:
    """Take secrets, and the folders of this one run, out of every text in a record."""
    if isinstance(value, str):
        text = masked(value, names)
        return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    if isinstance(value, list):
        return [_cleaned(item, names) for item in value]
    if isinstance(value, dict):
        ours = ("kind", "via", "runner")
        return {k: item if k in ours else _cleaned(item, names) for k, item in value.items()}
    return value


def _wrong_import(job: Job, processes: Sequence[Process], work: Path) -> str | None:
    home = job.interpreter.home
    for record in (record for process in processes for record in process.all("import")):
        origin = record["origin"]
        if home and origin and not Path(os.path.abspath(work / origin)).is_relative_to(home):
            return (
                f"{record['module']} was imported from {origin.removeprefix(f'{work}/')}, "
                "not from the release under test"
            )
    return None


def _wrong_count(job: Job, ranks: list[RankEvidence]) -> str | None:
    count = len({rank.rank for rank in ranks})
    told = job.repro.launcher is not Launcher.DIRECT
    if told and count != job.repro.ranks and all(rank.ending is Ending.OK for rank in ranks):
        return f"the launcher started {count} of {job.repro.ranks} ranks"
    return None
