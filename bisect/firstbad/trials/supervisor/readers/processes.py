"""The processes of one launch as a tree, each with its records and how it ended."""

from __future__ import annotations

import contextlib
import json
import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firstbad.trials.supervisor.process.launch import Launch
from firstbad.trials.supervisor.readers import printed

Record = dict[str, Any]

_KILLED_IN_A_SHELL = 128 + signal.SIGKILL


@dataclass(eq=False)
class Process:
    pid: int
    records: list[Record] = field(default_factory=list)
    """Empty for a program that is not Python."""
    rank: int | None = None
    """None for a launcher or a shell."""
    top: bool = False
    """Whether it has only shells and launchers above it."""
    code: int | None = None
    """None if it was stopped, by firstbad or by another process of the probe."""
    hung: bool = False
    ended: float = 0.0
    dump: str = ""
    """Its stacks, if it crashed or was stopped."""
    output: str = ""
    """The end of the log that it wrote to."""
    own_log: bool = False
    """Whether nothing wrote there after it."""
    children: list[Process] = field(default_factory=list)

    def all(self, kind: str) -> list[Record]:
        return [record for record in self.records if record["kind"] == kind]

    def last(self, kind: str) -> Record:
        return next(reversed(self.all(kind)), {})

    @property
    def began(self) -> float:
        return float(self.records[0]["time"]) if self.records else self.ended

    def family(self) -> Iterator[Process]:
        yield self
        for child in self.children:
            yield from child.family()


def read_processes(launch: Launch, folder: Path) -> list[Process]:
    """List them all, in the order of their starts."""
    found = {}
    for path in folder.glob("*.records"):
        process = found[int(path.stem)] = Process(int(path.stem))
        process.dump = printed.read_dump(folder / f"{process.pid}.stacks")
        # What follows the stop is its doing, but for an exception that was still being handled.
        kept = (r for r in json_lines(path) if r["time"] < launch.stopped_at or r.get("recovered"))
        process.records = [*kept]
        start = process.last("start")
        process.rank, process.top = start.get("rank"), start.get("top", False)
        process.output = launch.started[min(process.rank or 0, len(launch.started) - 1)].output
    _link(found)
    for started in launch.started:
        process = found.setdefault(started.pid, Process(started.pid))
        process.rank = process.rank if started.rank is None else started.rank
        process.code, process.ended, process.output = started.code, started.ended, started.output
        process.top = process.own_log = True
    for process in found.values():
        if process.pid in launch.stopped:
            process.code, process.hung = None, launch.timed_out
        elif process.code is None:
            process.code, process.ended = _own_word(process)
        elif process.code == _KILLED_IN_A_SHELL and not process.last("end"):
            process.code = -signal.SIGKILL
    _excuse_the_stopped(found)
    _settle_mismatches(found)
    return sorted(found.values(), key=lambda process: process.began)


def json_lines(path: Path) -> Iterator[Any]:
    """Read a file that an instrument has written, if it did."""
    with contextlib.suppress(FileNotFoundError), path.open() as lines:
        for line in lines:
            with contextlib.suppress(ValueError):  # cut short by a kill
                yield json.loads(line)


def _link(found: dict[int, Process]) -> None:
    """Give each process its children, and each child the exit code that its parent saw."""
    for process in list(found.values()):
        parent = found.get(next((start["parent"] for start in process.all("start")), 0))
        if parent and parent.began < process.began:
            parent.children.append(process)
    for process in list(found.values()):
        for end in process.all("child"):
            if end["pid"] not in found:
                found[end["pid"]] = Process(end["pid"], rank=process.rank, output=process.output)
                process.children.append(found[end["pid"]])
            found[end["pid"]].code, found[end["pid"]].ended = end["code"], end["time"]


def _own_word(process: Process) -> tuple[int, float]:
    """Tell how and when a process ended whose parent, such as a shell, did not say."""
    when = process.records[-1]["time"] if process.records else 0.0
    if any(not error["recovered"] for error in process.all("exception")):
        return 1, when
    if crash := printed.fatal_signal(process.dump):
        return -crash, when
    if process.last("exit"):
        return process.last("exit")["code"], when
    reported = re.search(rf"(\b{process.pid} |^)Killed\b", process.output, re.MULTILINE)
    return -signal.SIGKILL if reported and not process.last("end") else 0, when


def _settle_mismatches(found: dict[int, Process]) -> None:
    """Have each rank that disagreed with its peers fail for that, however it went on."""
    told = {one: one.last("mismatch") for one in found.values() if one.last("mismatch")}
    for process in told:
        process.code, process.hung = 1, False
    waited = ((one, record["ended"][1]) for one, record in told.items() if record["ended"])
    for process in [one for one, peer in waited if peer in found and found[peer].code != 0]:
        # It waited for a peer that failed, and has no failure of its own.
        process.code = None
        process.records.remove(told.pop(process))
    raised = {process.pid: _raised_since(process, record) for process, record in told.items()}
    for record in told.values():
        record["later"] = [error for pid in record["pids"] for error in raised.get(pid, ())]


def _raised_since(process: Process, mismatch: Record) -> list[Record]:
    """Find the error that ended a rank after a mismatch, and forget the gaps that it met there."""
    since = [record for record in process.records if record["time"] > mismatch["time"]]
    gaps = [record for record in since if record["kind"] in ("gap", "doubt")]
    process.records = [record for record in process.records if record not in gaps]
    if any(not gap.get("importing") for gap in gaps):
        return []  # the error may be the emulation's own
    for record in since:
        is_uncaught = record["kind"] == "exception" and not record["recovered"]
        if error := record if is_uncaught else record.get("handled"):
            return [{**error, "rank": mismatch["rank"], "time": record["time"]}]
    return []


def _excuse_the_stopped(found: dict[int, Process]) -> None:
    """Forget the exit code of a process that another one of the probe ended on purpose."""
    for killer in found.values():
        # A launcher passes on a signal from outside too, before any rank has failed.
        ends = (child.ended for child in killer.children if child.top and child.code)
        first_end = min(ends, default=0.0)
        for kill in killer.all("kill"):
            target = found.get(kill["pid"])
            if not target or target is killer or (target.top and target.ended <= first_end):
                continue
            for process in target.family():
                if process.code == -kill["signal"]:
                    process.code = None
