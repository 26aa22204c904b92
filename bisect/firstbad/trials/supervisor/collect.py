"""From the records that a launch left, to its evidence."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firstbad.model import shell
from firstbad.model.evidence import Ending, RankEvidence
from firstbad.model.repro import Launcher
from firstbad.model.secrets import masked
from firstbad.trials.supervisor import remarks
from firstbad.trials.supervisor.failures import endings, of_record
from firstbad.trials.supervisor.job import INSIDE, Job
from firstbad.trials.supervisor.launch import Launch
from firstbad.trials.supervisor.processes import Process, read_processes

_MOST_UNHEEDED = 20
_SOUND = (Ending.OK, Ending.STOPPED)


@dataclass(frozen=True)
class Collected:
    ranks: tuple[RankEvidence, ...]
    unheeded: tuple[RankEvidence, ...]
    emulated: bool
    invalid: str | None
    remarks: tuple[str, ...]
    idle: bool
    read: set[str]
    written: set[str]


def collect(
    job: Job, launch: Launch, folder: Path, work: Path, hidden: Mapping[str, str]
) -> Collected:
    processes = read_processes(launch, folder)

    def each(kind: str, field: str) -> list[Any]:
        return [record.get(field) for process in processes for record in process.all(kind)]

    read, written = set(each("read", "path")), set(each("wrote", "path"))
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
    for process in processes:
        process.records, process.dump = clean(process.records), clean(process.dump)
    tops = _counted(job, [process for process in processes if process.top], work)
    found = [ending for process in tops for ending in endings(process, clean)]
    ranks = sorted((e for e in found if e.rank is not None), key=lambda e: e.rank or 0)
    # A launcher's error only repeats a rank's, unless no rank had one.
    if all(rank.ending in _SOUND for rank in ranks):
        ranks += [e for e in found if e.rank is None and e.ending is not Ending.OK]
    if not ranks and job.repro.launcher is Launcher.DIRECT:
        ranks = found  # a shell that started no Python
    return Collected(
        tuple(dict.fromkeys(ranks)),
        _unheeded(processes) if all(rank.ending is Ending.OK for rank in ranks) else (),
        bool(each("emulated", "time")),
        invalid or _wrong_count(job, ranks),
        tuple(clean([*remarks.on_launch(job, processes), *idle])),
        bool(idle),
        read,
        written,
    )


def executed_lines(folder: Path) -> Iterator[tuple[str, int]]:
    for path in folder.glob("*.lines"):
        for line, file in re.findall(r"^(\d+) (.*)\n", path.read_text(), re.MULTILINE):
            yield file, int(line)


def _counted(job: Job, tops: Sequence[Process], work: Path) -> list[Process]:
    """Leave out the failures that a shell script saw to, unless nothing else explains its own."""
    failed = [p for p in tops if p.code and not p.own_log]
    if not failed:
        return list(tops)
    scripts = shell.scripts(job.repro.command, work, dict(job.repro.env))
    handled = {p for p in failed if shell.handles(scripts, p.last("start").get("words", ()))}
    handled = {member for process in handled for member in process.family()}
    shell_failed = any(p.code for p in tops if p.own_log and not p.last("start"))
    if shell_failed and handled.issuperset(failed):
        outermost = (p for p in failed if not any(p in other.children for other in tops))
        last = max(outermost, key=lambda process: process.ended)
        handled -= set(last.family())  # as in `python train.py || exit 1`
    return [process for process in tops if process not in handled]


def _unheeded(processes: Sequence[Process]) -> tuple[RankEvidence, ...]:
    """List the failures of threads, and of the ranks' tests, in a launch that exited 0."""
    records = [(record, p.rank) for p in processes for record in p.all("thread") if p.code == 0]
    records += [(record, p.rank) for p in processes for record in p.all("test") if p.top]
    return tuple(
        one for record, rank in records[:_MOST_UNHEEDED] for one in of_record(record, rank)
    )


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
