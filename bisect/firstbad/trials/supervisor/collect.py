"""From the records that a launch left, to each rank's evidence."""

import contextlib
import json
import os
import re
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from firstbad.model.evidence import SKIP_CODE, Ending, Frame, RankEvidence
from firstbad.model.repro import Launcher
from firstbad.trials.supervisor.job import INSIDE, Job
from firstbad.trials.supervisor.launch import Launch, Started

Record = dict[str, Any]
Records = list[Record]

_MOST_ERRORS = 50
_DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


@dataclass(frozen=True)
class Collected:
    ranks: tuple[RankEvidence, ...]
    emulated: bool
    invalid: str | None


def collect(
    job: Job, launch: Launch, folder: Path, work: Path, hidden: dict[str, str]
) -> Collected:
    by_pid = {int(path.stem): _read(path) for path in folder.glob("*.records")}
    records = [record for of_one in by_pid.values() for record in of_one]
    names = {
        **hidden,
        f"{work}/": "",
        str(job.interpreter.site): "site-packages",
        str(INSIDE): "site-packages/firstbad/inside",
        **{record["stdlib"]: "stdlib" for record in _of_kind("start", records)},
    }
    found = [
        _renamed(evidence, names)
        for process in _processes(launch, by_pid)
        for evidence in _all_evidence(process, by_pid.get(process.pid, []), launch, folder)
    ]
    ranks = sorted((e for e in found if e.rank is not None), key=lambda e: e.rank or 0)
    # A launcher's error only repeats a rank's, unless no rank had one.
    if all(rank.ending in (Ending.OK, Ending.STOPPED) for rank in ranks):
        ranks += [e for e in found if e.rank is None and e.ending is not Ending.OK]
    if not ranks and job.repro.launcher is Launcher.DIRECT:
        ranks = found  # a shell that started no Python
    invalid = _wrong_import(job, records, work) or _wrong_count(job, ranks)
    return Collected(tuple(ranks), bool(_of_kind("emulated", records)), invalid)


def executed_lines(folder: Path) -> Iterator[tuple[str, int]]:
    for path in folder.glob("*.lines"):
        for line, file in re.findall(r"^(\d+) (.*)\n", path.read_text(), re.MULTILINE):
            yield file, int(line)


def _read(path: Path) -> Records:
    records = []
    for line in path.read_text().splitlines():
        with contextlib.suppress(ValueError):  # cut short by a kill
            records.append(json.loads(line))
    return records


def _of_kind(kind: str, records: Records) -> Records:
    return [record for record in records if record["kind"] == kind]


def _processes(launch: Launch, by_pid: Mapping[int, Records]) -> list[Started]:
    """List the processes that we started, and the ranks that a launcher did."""
    processes = {process.pid: process for process in launch.started}
    if all(process.rank is not None for process in launch.started):
        return list(processes.values())
    exits = {r["pid"]: r for records in by_pid.values() for r in _of_kind("child", records)}
    failures = (r["time"] for pid, r in exits.items() if r["code"] and pid in by_pid)
    first_failure = min(failures, default=0.0)
    # A shell does not tell how each of its children ended, only how it did itself.
    succeeded = all(process.code == 0 for process in launch.started)
    for pid, records in by_pid.items():
        for start in _of_kind("start", records)[-1:]:
            code, ended = (exits[pid]["code"], exits[pid]["time"]) if pid in exits else (None, 0.0)
            by_launcher = code in (-signal.SIGTERM, -signal.SIGKILL) and ended > first_failure
            if pid in launch.stopped or by_launcher:
                code = None
            raised = any(not record["recovered"] for record in _of_kind("exception", records))
            if code is None and succeeded and not raised:
                code = 0
            processes.setdefault(pid, Started(pid, start["rank"], code, ended))
    return list(processes.values())


def _all_evidence(
    process: Started, records: Records, launch: Launch, folder: Path
) -> list[RankEvidence]:
    """Return a process's evidence; under pytest, one for each test that failed."""
    raised = [record for record in _of_kind("exception", records) if not record["recovered"]]
    if len(raised) < 2 or process.code in (0, SKIP_CODE):
        return [_evidence(process, records, launch, folder)]
    return [_evidence(process, [record], launch, folder) for record in raised[:_MOST_ERRORS]]


def _evidence(process: Started, records: Records, launch: Launch, folder: Path) -> RankEvidence:
    rank, code = process.rank, process.code
    if code == 0:
        return RankEvidence(rank, Ending.OK)
    exit_call = (_of_kind("exit", records) or [{"frames": [], "said": ""}])[-1]
    if code == SKIP_CODE:
        return RankEvidence(rank, Ending.SKIP, "Exit", str(code), _frames(exit_call))
    hung = code is None and launch.timed_out and process.pid in launch.stopped
    # A hang may well be inside a harmless `except`, so there a recovered exception is no cause.
    raised = [r for r in _of_kind("exception", records) if not (r["recovered"] and hung)]
    if raised:
        error = min(raised, key=lambda record: record["recovered"])
        kept = {key: error[key] for key in ("type", "message", "traceback", "time", "recovered")}
        return RankEvidence(rank, Ending.EXCEPTION, frames=_frames(error), **kept)
    dump = _dump(folder / f"{process.pid}.stacks")
    if hung:
        text = f"{dump}\nTimeout\n".lstrip()
        return RankEvidence(rank, Ending.TIMEOUT, "Timeout", "", _stack(dump, False), text)
    if code is None:
        return RankEvidence(rank, Ending.STOPPED, frames=_stack(dump, False), traceback=dump)
    if code < 0:
        name, frames = _signal_name(-code), _stack(dump, True)
        text = f"{dump}\nSignal: {name}\n".lstrip()
        return RankEvidence(rank, Ending.SIGNAL, "Signal", name, frames, text, process.ended)
    frames = _frames(exit_call)
    lines = [f'  File "{f.file}", line {f.line}, in {f.function}\n    {f.code}' for f in frames]
    text = "\n".join(filter(None, [*lines, exit_call["said"], f"Exit: {code}\n"]))
    return RankEvidence(rank, Ending.EXIT, "Exit", str(code), frames, text, process.ended)


def _frames(record: Record) -> tuple[Frame, ...]:
    return tuple(Frame(*frame) for frame in record["frames"])


def _dump(path: Path) -> str:
    try:
        text = path.read_text(errors="replace")[:100_000]
    except FileNotFoundError:
        return ""
    # faulthandler escapes every character of a path that is not ASCII.
    escapes = re.compile(r"\\x([0-9a-f]{2})|\\u([0-9a-f]{4})")
    text = escapes.sub(lambda found: chr(int(found[1] or found[2], 16)), text)
    return text.partition("\nExtension modules:")[0]


def _stack(dump: str, crashed: bool) -> tuple[Frame, ...]:
    """Read the thread that crashed, or else the main one, which faulthandler lists last."""
    threads = [block for block in dump.split("\n\n") if _DUMPED_FRAME.search(block)]
    current = [block for block in threads if crashed and "Current thread" in block]
    frames = _DUMPED_FRAME.findall((current or threads or [""])[-1])
    return tuple(Frame(file, int(line), function) for file, line, function in reversed(frames))


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return str(number)


def _renamed(rank: RankEvidence, names: Mapping[str, str]) -> RankEvidence:
    """Take secrets, and the folders of this one run, out of a rank's evidence."""

    def clean(text: str) -> str:
        for old in sorted(names, key=len, reverse=True):
            text = text.replace(old, names[old])
        return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")

    frames = tuple(replace(f, file=clean(f.file), code=clean(f.code)) for f in rank.frames)
    message, traceback = clean(rank.message), clean(rank.traceback)
    return replace(rank, message=message, traceback=traceback, frames=frames)


def _wrong_import(job: Job, records: Records, work: Path) -> str | None:
    home = job.interpreter.home
    for record in _of_kind("import", records):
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
