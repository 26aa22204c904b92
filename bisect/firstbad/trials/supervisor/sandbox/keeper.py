"""The process that enters a sandbox, and starts each of a probe's programs from within.

It is a fork of the supervisor. Its children share its namespaces, its Landlock domain and its
filter, and the supervisor adopts each of them.
"""

import contextlib
import json
import os
import pickle
import signal
import socket
import struct
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from firstbad.model.launching.launch import LOOPBACK
from firstbad.model.sandbox import Sandbox
from firstbad.trials.supervisor.sandbox import kernel, landlock, overlay, seccomp, sockets
from firstbad.trials.supervisor.sandbox.files import SHARED_MEMORY
from firstbad.trials.supervisor.sandbox.layout import Layout
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.sandbox.watch import watched_acts


@dataclass(frozen=True)
class Start:
    """It comes with three descriptors: the program's two streams, and one to report on."""

    argv: Sequence[str]
    variables: Mapping[str, str]
    folder: str
    last_word: signal.Signals
    """What the program gets, should the supervisor be killed."""


def keep(
    channel: socket.socket, kind: Sandbox, plan: Plan, layout: Layout | None, layers: str
) -> NoReturn:
    """Enter, send the descriptors that the supervisor needs or else the error, and serve."""
    try:
        supervisor = os.getppid()
        _detach(channel.fileno())
        try:
            descriptors = _enter(channel, kind, plan, layout, layers)
        except OSError as error:
            channel.sendall(json.dumps([error.errno, error.strerror or str(error)]).encode())
        else:
            data = struct.pack(f"{len(descriptors)}i", *descriptors)
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, data)]
            channel.sendmsg([b"[]"], rights, seccomp.OWN_MESSAGE)
            for descriptor in descriptors:
                os.close(descriptor)
            _serve(channel, supervisor)
    finally:
        os._exit(0)


def _detach(channel: int) -> None:
    """Let go of all that is the supervisor's."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    quiet = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(quiet, descriptor)
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, channel}:
        with contextlib.suppress(OSError):
            os.dup2(quiet, descriptor, inheritable=False)  # Python may yet close it by its number
    kernel.prctl(kernel.SET_NAME, "firstbad-keeper")
    kernel.prctl(kernel.SET_PDEATHSIG, signal.SIGKILL)


def _enter(
    channel: socket.socket, kind: Sandbox, plan: Plan, layout: Layout | None, layers: str
) -> list[int]:
    """Return the mirror's socket, the folder of shared memory, and the listener if there is one."""
    if layout:
        names = (name for name in sockets.socket_names() if name.startswith("/"))
        services = [os.path.realpath(name) for name in names]
        own_network = 0 if plan.network else kernel.NEW_NETWORK
        kernel.call("unshare", kernel.NEW_USERS | kernel.NEW_MOUNTS | kernel.NEW_IPC | own_network)
        channel.sendall(b"{}")  # the supervisor now maps the ids
        channel.recv(1)
        overlay.enter(plan, layout, layers, services)
        kernel.raise_loopback()
    taken = sockets.listening("tcp") if kind is Sandbox.READ_ONLY else {}
    descriptors = [
        socket.create_server((LOOPBACK, 0)).detach(),
        os.open(SHARED_MEMORY if os.path.isdir(SHARED_MEMORY) else plan.scratch, os.O_RDONLY),
    ]
    # Its memory has the caller's variables, tokens among them.
    kernel.prctl(kernel.SET_DUMPABLE, 0)
    kernel.prctl(kernel.SET_NO_NEW_PRIVS, 1)
    if kind is Sandbox.READ_ONLY:
        landlock.make_read_only(plan)
    elif kind is Sandbox.COPY_ON_WRITE:
        landlock.keep_signals_inside()
    if kind is not Sandbox.NONE:
        kernel.drop_capabilities()
    if plan.watches and (listener := seccomp.install(watched_acts(kind))) is not None:
        return [*descriptors, listener]
    if kind is Sandbox.READ_ONLY and not plan.network:
        landlock.close_ports(taken)
    return descriptors


def _serve(channel: socket.socket, supervisor: int) -> None:
    while descriptors := socket.recv_fds(channel, 1, 3)[1]:
        with channel.makefile("rb") as requests:
            start = pickle.load(requests)
        if not (between := os.fork()):
            if not os.fork():
                _become(start, supervisor, *descriptors)
            os._exit(0)
        os.waitpid(between, 0)
        for descriptor in descriptors:
            os.close(descriptor)


def _become(start: Start, supervisor: int, out: int, errors: int, report: int) -> NoReturn:
    """Run the program. Its id goes to `report`, and then the errno if it cannot be run."""
    try:
        os.setsid()
        for _ in range(10_000):
            if os.getppid() == supervisor:
                break
            time.sleep(0.0002)
        kernel.prctl(kernel.SET_PDEATHSIG, start.last_word)
        os.write(report, b"%d" % os.getpid())
        os.dup2(out, 1)
        os.dup2(errors, 2)
        for descriptor in (out, errors, report):
            os.set_inheritable(descriptor, False)
        kernel.prctl(kernel.SET_DUMPABLE, 1)  # so that its calls can be read
        os.chdir(start.folder)
        os.execvpe(start.argv[0], list(start.argv), start.variables)
    except OSError as error:
        os.write(report, b" %d" % (error.errno or 0))
    finally:
        os._exit(127)
