"""A sandbox as its supervisor sees it: of the best kind that the machine allows."""

import contextlib
import copy
import errno
import functools
import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from firstbad.environments.temporary import temporary_folder
from firstbad.model.basics.paths import is_below
from firstbad.model.launching.launch import LOOPBACK
from firstbad.model.sandbox import Abilities, Sandbox
from firstbad.trials.supervisor import cleanup
from firstbad.trials.supervisor.cleanup import Adopted, Child
from firstbad.trials.supervisor.sandbox import keeper, landlock
from firstbad.trials.supervisor.sandbox.files import SHARED_MEMORY, Files
from firstbad.trials.supervisor.sandbox.layout import Layout, known_ids
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.sandbox.seen import Seen
from firstbad.trials.supervisor.sandbox.sockets import Sockets
from firstbad.trials.supervisor.sandbox.watch import Watch

_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE)
_ruled_out: dict[Sandbox, str] = {}
"""The kinds that this machine does not allow, each with the error that showed it."""


class Box:
    def __init__(self, kind: Sandbox, plan: Plan, held: contextlib.ExitStack) -> None:
        """Open one, which closes with `held`. Raises OSError if the machine does not allow it."""
        self.kind, self.plan, self.is_watched = kind, plan, False
        self._channel: socket.socket | None = None
        self._memory: int | None = None
        self._start = Seen()
        if sys.platform != "linux":
            self.files = Files(plan, kind, None)
            self.mirror = held.enter_context(socket.create_server((LOOPBACK, 0)))
            return
        layout = Layout(plan) if kind is Sandbox.COPY_ON_WRITE else None
        self.files = Files(plan, kind, layout)
        mirror, self._memory, *listeners = self._open(layout, held)
        self.mirror = held.enter_context(socket.socket(fileno=mirror))
        held.callback(os.close, self._memory)
        held.callback(self._clear_memory)
        for listener in listeners:
            sockets = Sockets(plan, kind, self.files, self.mirror.getsockname()[1])
            held.callback(Watch(listener, kind, self.files, sockets).close)
            self.is_watched = True

    @property
    def seen(self) -> Seen:
        return self.files.seen

    def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str],
        folder: Path,
        apart: bool = False,
        last_word: signal.Signals = signal.SIGKILL,
    ) -> Child:
        """Start a program in a session of its own. With `apart`, its errors have their own pipe."""
        if not self._channel:
            pipe = subprocess.PIPE
            return subprocess.Popen(
                argv, env=variables, cwd=folder, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe if apart else subprocess.STDOUT,
            )  # fmt: skip
        (report, *readers), writers = zip(*(os.pipe() for _ in range(2 + apart)), strict=True)
        socket.send_fds(self._channel, [b"."], [writers[1], writers[-1], writers[0]])
        self._channel.sendall(pickle.dumps(keeper.Start(argv, variables, str(folder), last_word)))
        for writer in writers:
            os.close(writer)
        with open(report, "rb") as file:
            pid, *errors = [*map(int, file.read().split())] or [0, errno.ECHILD]
        child = Adopted(pid, *(os.fdopen(reader, "rb", 0) for reader in readers))
        for error in errors:
            raise OSError(error, os.strerror(error), argv[0])
        return child

    def remember(self) -> None:
        """Count what has been seen so far, such as warm imports, for each later run too."""
        self._start = copy.deepcopy(self.seen)

    def renew(self) -> bool:
        """Get ready for another run, and say whether that will find all as the first did."""
        self._clear_memory()
        kept = self.seen.written - self._start.written
        kept = {path for path in kept if not is_below(path, self.plan.writable)}
        made_memory = {f"{SHARED_MEMORY}/{name}" for name in self.files.shared}
        self.files.seen = copy.deepcopy(self._start)
        if self.kind is Sandbox.COPY_ON_WRITE:
            return self.is_watched and all(is_below(path, made_memory) for path in kept)
        return True

    def _clear_memory(self) -> None:
        """Remove what the probe has left in /dev/shm, which may be the machine's own."""
        for name in [*self.files.shared] if self.kind is not Sandbox.NONE else ():
            shutil.rmtree(name, ignore_errors=True, dir_fd=self._memory)
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=self._memory)

    def _open(self, layout: Layout | None, held: contextlib.ExitStack) -> list[int]:
        layers = str(held.enter_context(temporary_folder("layers"))) if layout else ""
        self._channel, theirs = socket.socketpair()
        held.enter_context(self._channel)
        with theirs:
            if not (pid := os.fork()):
                keeper.keep(theirs, self.kind, self.plan, layout, layers)
        cleanup.spared.add(pid)
        held.callback(cleanup.end_spared, pid)
        said, descriptors, _, _ = socket.recv_fds(self._channel, 4096, 3)
        if said == b"{}":
            _map_ids(pid)
            self._channel.sendall(b".")
            said, descriptors, _, _ = socket.recv_fds(self._channel, 4096, 3)
        if not descriptors:
            raise OSError(*json.loads(said or b'[0, "its first process was ended"]'))
        return descriptors


@contextlib.contextmanager
def best_box(plan: Plan, confined: bool = True) -> Iterator[Box]:
    """Open the best kind of sandbox that there is. Without `confined`, one that only watches."""
    kinds = [Sandbox.COPY_ON_WRITE] if sys.platform == "linux" else []
    kinds += [Sandbox.READ_ONLY] if landlock.version() else []
    for kind in (*(one for one in kinds if confined and one not in _ruled_out), Sandbox.NONE):
        with contextlib.ExitStack() as held:
            try:
                box = Box(kind, plan, held)
            except OSError as error:
                # A limit of no namespaces reads as a full disk.
                is_passing = error.errno in _PASSING and "unshare" not in str(error)
                if kind is Sandbox.NONE or is_passing:
                    raise
                _ruled_out[kind] = error.strerror or str(error)
                continue
            yield box
            return


@functools.cache
def abilities() -> Abilities:
    """Find out by opening a sandbox."""
    with temporary_folder() as scratch, best_box(Plan(str(scratch))) as box:
        why_not = _ruled_out.get(Sandbox.COPY_ON_WRITE, "")
        return Abilities(box.kind, box.is_watched, landlock.version(), why_not)


def _map_ids(pid: int) -> None:
    """Let each id that the sandbox knows stand for itself."""
    if os.geteuid():
        Path(f"/proc/{pid}/setgroups").write_text("deny")
    for kind in ("uid", "gid"):
        rows = "".join(f"{some.start} {some.start} {len(some)}\n" for some in known_ids(kind))
        Path(f"/proc/{pid}/{kind}_map").write_text(rows)


def shortcomings(allowed: Abilities) -> Iterator[str]:
    """Say what a machine's sandbox leaves open."""
    why = f" ({allowed.why_not})" if allowed.why_not else ""
    if allowed.sandbox is Sandbox.NONE:
        yield f"There are no user namespaces{why} and no Landlock."
        yield "Only the catalogue runs, unless you pass --no-sandbox."
        return
    if allowed.sandbox is Sandbox.READ_ONLY:
        yield f"There are no user namespaces{why}, so a probe that writes elsewhere is skipped."
        yield f"What stays open: {'; '.join(_open_under_landlock(allowed))}."
    elif not (allowed.watches or allowed.landlock >= landlock.WITH_SCOPES):
        yield "What stays open: signals to your processes."
    if not allowed.watches:
        yield "A probe's reads cannot be watched, so what an answer rests on is always run again."


def _open_under_landlock(allowed: Abilities) -> Iterator[str]:
    yield "the machine's network can reach a port that a probe listens on"
    yield "System V IPC"
    if allowed.watches:
        yield "your TCP, UDP and Unix sockets, but only to code that sets out to trick a filter"
        return
    has_tcp = allowed.landlock >= landlock.WITH_TCP
    yield "TCP to other machines' ports from 1024 on" if has_tcp else "TCP"
    yield "UDP, Unix sockets and /dev/shm"
    yield "the mode, owner and times of your files"
    if allowed.landlock < landlock.WITH_TRUNCATION:
        yield "emptying your files"
    if allowed.landlock < landlock.WITH_SCOPES:
        yield "signals to your processes"
