"""End every process of a probe, and no other."""

import contextlib
import os
import signal
import subprocess
import sys
from typing import IO

import psutil

spared: set[int] = set()
"""The keepers of sandboxes and the parents of warm starts, which belong to no one run."""


class Adopted:
    """A process that another has started for this one, with what a launch needs of `Popen`."""

    def __init__(self, pid: int, stdout: IO[bytes], stderr: IO[bytes] | None = None) -> None:
        self.pid, self.stdout, self.stderr = pid, stdout, stderr
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode


Child = Adopted | subprocess.Popen[bytes]


def send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def end_spared(pid: int) -> None:
    spared.discard(pid)
    send(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)


def descendants() -> list[psutil.Process]:
    return [one for one in psutil.Process().children(recursive=True) if one.pid not in spared]


def living_descendants() -> set[int]:
    living = set()
    for process in descendants():
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                living.add(process.pid)
    return living


def kill_descendants(token: str | None) -> None:
    # Repeated, since one may fork meanwhile; bounded, since one stuck in a driver never dies.
    for _ in range(20):
        if not (left := descendants()):
            break
        for process in left:
            send(process.pid, signal.SIGKILL)
        psutil.wait_procs(left, timeout=0.5)
    if token and sys.platform != "linux":
        kill_marked(token)


def kill_marked(token: str) -> None:
    """Kill the processes that carry a job's mark, though they are nobody's descendants now."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("FIRSTBAD_PROBE") == token:
                process.kill()
