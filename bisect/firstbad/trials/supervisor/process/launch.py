"""One launch: start its processes, wait, and stop what is left."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from firstbad.environments.temporary import temporary_folder
from firstbad.trials.supervisor import cleanup, line
from firstbad.trials.supervisor.cleanup import Child
from firstbad.trials.supervisor.process.launchers import Command
from firstbad.trials.supervisor.process.logs import Log
from firstbad.trials.supervisor.process.memory import Memory
from firstbad.trials.supervisor.process.parents import Parents
from firstbad.trials.supervisor.setting.workplace import Workplace

Task = Callable[[], bool]
"""Says whether the probe is waiting for a download."""

Copies = tuple[Log, Log] | tuple[None, None]
"""Logs of standard output alone and of standard error alone, if those are kept apart."""

GRACE = 10.0
"""Seconds that the other ranks get, once one has failed, to leave their own evidence."""

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_SUSPENDED = 1.0
"""Seconds between two looks at the processes; it is usually a twentieth."""

_WORTH_HELP = 1000
"""Bytes of the list of compiled files: about ten."""

_LOOKS = 20
"""How many more stacks are taken of what is stopped on virtual GPUs, for `readers/stands.py`."""

_STACK_SIGNAL = getattr(signal, "SIGRTMAX", signal.SIGUSR2)  # as inside/_firstbad/capture/


class Abandoned(BaseException):
    """firstbad has gone or wants this probe stopped."""

    def __init__(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # so that none can cut the clean-up short


class Unwanted(Exception):
    """firstbad has no more use for this run, and has others for this supervisor."""


@dataclass(frozen=True)
class Started:
    pid: int
    rank: int | None
    code: int | None
    """None if it was still running at the end."""
    ended: float
    output: str
    """The end of its log."""


@dataclass(frozen=True)
class Launch:
    started: tuple[Started, ...]
    stopped: frozenset[int]
    """Every process that was still running at the timeout, or after the grace."""
    stopped_at: float
    timed_out: bool
    seconds: float
    memory: Memory
    copies: Copies


def launch(
    place: Workplace,
    commands: Sequence[Command],
    variables: Mapping[str, str],
    folder: Path,
    records: Path,
    open_log: Callable[[Command], Log],
    timeout: float,
    compiler: Command | None = None,
    parents: Parents | None = None,
    copies: Copies = (None, None),
    unwanted: Path | None = None,
) -> Launch:
    """Run commands to their end. `compiler` joins them once they have files to compile.

    `copies` take a pipe for each stream, so the logs may then have lines of the two out of order.
    If `parents` are ready, they start the ranks. Raises Unwanted once that file exists.
    """
    variables = {**variables, "FIRSTBAD_RECORDS": str(records)}
    helpers: list[Child] = []
    logs: list[Log] = []
    memory, (stdout, stderr) = Memory(), copies

    def start(command: Command) -> Child:
        if parents and parents.ready and command.rank is not None:
            return parents.start(command.rank, command.argv, command.variables, bool(stdout))
        leave = {"FIRSTBAD_WARM": str(parents.folder)} if parents else {}
        own = {**variables, **leave, **command.variables}
        # Should the supervisor be killed, a launcher needs the chance to end its workers.
        last_word = signal.SIGTERM if command.rank is None else signal.SIGKILL
        return place.box.start(command.argv, own, folder, bool(stdout), last_word)

    def help_out() -> bool:
        if unwanted and unwanted.exists():
            raise Unwanted
        if parents:
            parents.attend()
        memory.look([helper.pid for helper in helpers])
        with contextlib.suppress(OSError):
            if compiler and not helpers and (records / "wanted").stat().st_size > _WORTH_HELP:
                helpers.append(place.box.start(compiler.argv, variables, records))
        return place.hub.is_awaited

    began = time.monotonic()
    with contextlib.closing(_Output()) as output:
        try:
            processes = [*map(start, commands)]
            for command, process in zip(commands, processes, strict=True):
                logs.append(open_log(command))
                output.follow(process.stdout, logs[-1], *filter(None, [stdout]))
                output.follow(process.stderr, logs[-1], *filter(None, [stderr]))
            ended, timed_out, lost = _wait(processes, output, records, began + timeout, help_out)
            seconds = time.monotonic() - began - lost
            if parents:
                parents.attend()
            codes, stopped_at = [process.returncode for process in processes], time.time()
            looks = _LOOKS if "FIRSTBAD_GPUS" in variables else 0
            stopped = _stop(output, records, looks) if len(ended) < len(processes) else frozenset()
        finally:
            for helper in helpers:
                cleanup.end_spared(helper.pid)
            cleanup.kill_descendants(variables["FIRSTBAD_PROBE"])
    started = tuple(
        Started(process.pid, command.rank, code, ended.get(process.pid, 0.0), log.recent)
        for command, process, code, log in zip(commands, processes, codes, logs, strict=True)
    )
    return Launch(started, stopped, stopped_at, timed_out, seconds, memory, copies)


def launch_one(
    place: Workplace, command: Command, variables: Mapping[str, str], folder: Path, timeout: float
) -> tuple[int | None, str]:
    """Run a program that is no probe. Return its exit code, None after the timeout, and its log."""
    with temporary_folder() as records:
        log = Log(records / "log", {})
        ran = launch(place, [command], variables, folder, records, lambda _: log, timeout)
        return ran.started[0].code, log.path.read_text(errors="replace")


def _wait(
    processes: Sequence[Child], output: _Output, records: Path, deadline: float, idle: Task
) -> tuple[dict[int, float], bool, float]:
    """Return when each process ended, whether the timeout came first, and the time of downloads."""
    ended: dict[int, float] = {}
    grace_end, last_look, is_downloading, lost = None, time.monotonic(), False, 0.0
    while True:
        # A scheduler may suspend the whole job, and that time is not the repro's.
        if (away := time.monotonic() - last_look) > _SUSPENDED or is_downloading:
            deadline, grace_end = deadline + away, grace_end and grace_end + away
        last_look, lost = last_look + away, lost + away * is_downloading
        for process in processes:
            if process.poll() is not None:
                ended.setdefault(process.pid, time.time())
        if len(ended) == len(processes):
            return ended, False, lost
        failing = any(process.returncode for process in processes) or _a_rank_failed(records)
        grace_end = (grace_end or time.monotonic() + GRACE) if failing else None
        if last_look > (grace_end or deadline):
            return ended, not failing, lost
        is_downloading = idle()
        output.pump()


def _a_rank_failed(records: Path) -> bool:
    """Whether one did under a launcher that still runs. A script may go on after a launcher."""
    return any(psutil.pid_exists(int(flag.stem)) for flag in records.glob("*.failed"))


def _stop(output: _Output, records: Path, looks: int) -> frozenset[int]:
    """Take every rank's stack, then let each record an exception that it is still handling."""
    living = cleanup.living_descendants()
    stacks = [path for path in records.glob("*.stacks") if int(path.stem) in living]
    for path in stacks:
        cleanup.send(int(path.stem), _STACK_SIGNAL)
    output.pump_until(lambda: all(path.stat().st_size for path in stacks), 2.0)
    output.pump_until(lambda: False, 0.05)
    _look_again(output, [path for path in stacks if path.stat().st_size], looks)
    (records / "stop").touch()
    for path in stacks:
        cleanup.send(int(path.stem), signal.SIGTERM)
    ranks = {int(path.stem) for path in stacks}
    output.pump_until(lambda: ranks.isdisjoint(cleanup.living_descendants()), 1.0)
    return frozenset(living)


def _look_again(output: _Output, stacks: Sequence[Path], looks: int) -> None:
    """Take more stacks, into files of their own. One alone does not show where the time goes."""
    first = {path: path.stat().st_size for path in stacks}
    sizes = dict(first)

    def have_answered() -> bool:
        return all(path.stat().st_size > size for path, size in sizes.items())

    for _ in range(looks):
        for path in sizes:
            cleanup.send(int(path.stem), _STACK_SIGNAL)
        output.pump_until(have_answered, 1.0, 0.002)
        output.pump_until(lambda: False, 0.01, 0.01)
        now = {path: path.stat().st_size for path in sizes}
        sizes = {path: size for path, size in now.items() if size > sizes[path]}
    for path, size in first.items() if looks else ():
        path.with_suffix(".looks").write_bytes(path.read_bytes()[size:])
        os.truncate(path, size)


class _Output:
    """Copies the processes' output to their logs, and listens to firstbad meanwhile."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._selector.register(0, selectors.EVENT_READ)
        self._logs: list[Log] = []

    def follow(self, pipe: IO[bytes] | None, *logs: Log) -> None:
        if pipe:
            self._selector.register(pipe, selectors.EVENT_READ, logs)
            self._logs += [log for log in logs if log not in self._logs]

    def pump(self, wait: float = 0.05) -> bool:
        """Whether there was anything to copy."""
        if len(self._selector.get_map()) == 1:
            wait = min(wait, 0.002)  # every pipe has closed, so the exits are moments away
        ready = self._selector.select(wait)
        for key, _ in ready:
            if key.fd == 0:
                if not line.listen():
                    raise Abandoned
            elif chunk := os.read(key.fd, 1 << 16):
                for log in key.data:
                    log.write(chunk)
            else:
                self._selector.unregister(key.fileobj)
        return bool(ready)

    def pump_until(self, done: Callable[[], bool], seconds: float, wait: float = 0.05) -> None:
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            self.pump(wait)

    def close(self) -> None:
        try:
            self.pump_until(lambda: not self.pump(0), 1.0)
        finally:
            self._selector.close()
            for log in self._logs:
                log.close()
