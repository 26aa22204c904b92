"""What a supervisor sees to when it has been started on a node other than firstbad's."""

from __future__ import annotations

import contextlib
import fcntl
import select
import socket
import struct
import sys
from collections.abc import Iterator
from dataclasses import replace

from firstbad.execution import gpus
from firstbad.execution.job import Job
from firstbad.execution.launch import Abandoned

_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_REQUEST = struct.Struct("16sH22x")


def raise_loopback() -> None:
    """A new network namespace has it down, and ranks meet on it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), socket.socket() as handle:
            _, flags = _REQUEST.unpack(fcntl.ioctl(handle, _SIOCGIFFLAGS, _REQUEST.pack(b"lo", 0)))
            if not flags & _IFF_UP:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, _REQUEST.pack(b"lo", flags | _IFF_UP))


@contextlib.contextmanager
def settled(job: Job) -> Iterator[Job]:
    """The job with its GPUs. Raises OSError where this node cannot run it."""
    if not job.interpreter.python.exists():
        raise OSError(f"this node does not see {job.interpreter.python}, or what it links to")
    if not (job.gpu and job.gpu_locks):
        yield job
        return
    here = gpus.inventory()
    alike = gpus.of_kind(here, job.gpu)
    if len(alike) < job.repro.ranks:
        got = ", ".join(gpu.name for gpu in here) or "no GPU"
        raise OSError(
            f"it was given {got}, and this search needs {job.repro.ranks} of {job.gpu}; "
            "make the prefix ask for one kind of GPU"
        )
    with gpus.reserve(alike, job.repro.ranks, job.gpu_locks, _pause) as held:
        yield replace(job, gpus=held)


def _pause(seconds: float) -> None:
    if select.select([0], [], [], seconds)[0]:
        raise Abandoned
