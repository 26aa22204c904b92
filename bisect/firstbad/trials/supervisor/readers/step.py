"""One launch as the instruments' readers get it: its processes, and how its ranks ended."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.model.launching import shell
from firstbad.model.repro import Launcher
from firstbad.model.secrets.given import masked
from firstbad.trials.supervisor.job import INSIDE, Job
from firstbad.trials.supervisor.process.launch import Launch
from firstbad.trials.supervisor.process.prefixes import text_behind
from firstbad.trials.supervisor.readers import collectives, remarks
from firstbad.trials.supervisor.readers.failures import endings
from firstbad.trials.supervisor.readers.processes import Process, Record, read_processes

_SOUND = (Ending.OK, Ending.STOPPED)


@dataclass
class Step:
    number: int
    launch: Launch
    folder: Path
    """Of its records."""
    work: Path
    processes: Sequence[Process]
    clean: Callable[[Any], Any]
    """Takes secrets and folders out of a text or a record. The processes' records have had that."""
    steady: Callable[[str], str]
    """Likewise, and the folders that would make one run differ from another."""
    invalid: str | None
    idle: list[str]
    """What says that it passed only because none of its tests ran."""
    ranks: list[RankEvidence]
    instead: list[RankEvidence] = field(default_factory=list)
    """What a reader puts in the ranks' place, where they met the limits of their set-up."""

    def all(self, kind: str) -> list[Record]:
        return [record for process in self.processes for record in process.all(kind)]

    @property
    def endings(self) -> tuple[RankEvidence, ...]:
        return tuple(dict.fromkeys(self.instead or self.ranks))


class Reader:
    """Reads what one instrument wrote in one probe. `supervisor/run.py` names each."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def read(self, step: Step) -> None:
        """Take in a launch as it ends, and amend its ranks if need be. May raise Refused."""

    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        """Add its own fields to the evidence, once the last launch has been read."""
        return run


class Refused(Exception):
    """The probe cannot run on its real GPUs."""

    def __init__(self, reason: str, chosen: tuple[str, ...] = ()) -> None:
        self.reason, self.chosen = reason, chosen


def read_step(
    job: Job, number: int, launch: Launch, folder: Path, work: Path, hidden: Mapping[str, str]
) -> Step:
    processes = read_processes(launch, folder)
    names = {
        **hidden,
        f"{work}/": "",
        str(job.interpreter.site): "site-packages",
        str(INSIDE): "site-packages/firstbad/inside",
        **{start["stdlib"]: "stdlib" for process in processes for start in process.all("start")},
    }
    clean = functools.partial(_cleaned, names=names)
    steady = functools.partial(_cleaned, names=names | _own_folders(job, work))
    wrong_import = _wrong_import(job, processes, work)
    idle = remarks.idle_tests(processes, work)
    collectives.note_last(processes, folder)
    for process in processes:
        process.records, process.dump = clean(process.records), clean(process.dump)
    ranks = _ranks(job, processes, work, clean)
    invalid = wrong_import or _wrong_count(job, ranks)
    return Step(number, launch, folder, work, processes, clean, steady, invalid, idle, ranks)


def _ranks(
    job: Job, processes: Sequence[Process], work: Path, clean: Callable[[str], str]
) -> list[RankEvidence]:
    tops = _counted(job, [process for process in processes if process.top], work)
    found = [e for process in tops if process.rank is not None for e in endings(process, clean)]
    ranks = sorted(found, key=lambda e: e.rank or 0)
    above = [e for process in tops if process.rank is None for e in endings(process, clean)]
    # A launcher's error only repeats a rank's, unless no rank had one.
    if all(rank.ending in _SOUND for rank in ranks):
        ranks += [e for e in above if e.ending is not Ending.OK]
    if not ranks and job.repro.launcher is Launcher.DIRECT:
        ranks = above  # a shell that started no Python
    return ranks


def _own_folders(job: Job, work: Path) -> dict[str, str]:
    prefix = [] if job.trial.existing else [job.interpreter.root]
    return {str(work.parent): "<scratch>"} | {str(one): "<environment>" for one in prefix}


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
