"""Answer a sandbox's held system calls, in a thread of the supervisor."""

import contextlib
import ctypes
import errno
import os
import struct
import threading

import psutil

from firstbad.model.sandbox import Sandbox
from firstbad.trials.supervisor import cleanup
from firstbad.trials.supervisor.sandbox import seccomp
from firstbad.trials.supervisor.sandbox.calls import Act
from firstbad.trials.supervisor.sandbox.files import Files
from firstbad.trials.supervisor.sandbox.seccomp import Notice
from firstbad.trials.supervisor.sandbox.seen import Barrier, Denial
from firstbad.trials.supervisor.sandbox.sockets import Sockets

_ON_SOCKETS = (Act.CONNECT, Act.SEND_TO, Act.SEND_MESSAGE, Act.BIND)


def watched_acts(kind: Sandbox) -> set[Act]:
    """Messages are many, and matter only where nothing else keeps them in."""
    left_out = {
        Sandbox.COPY_ON_WRITE: {Act.SEND_MESSAGE},
        Sandbox.READ_ONLY: set[Act](),
        Sandbox.NONE: {Act.SEND_MESSAGE, Act.KILL},
    }
    return set(Act) - left_out[kind]


class Watch:
    def __init__(self, listener: int, kind: Sandbox, files: Files, sockets: Sockets) -> None:
        self._listener, self._kind, self._files, self._sockets = listener, kind, files, sockets
        self._stopped, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        os.close(self._stop)
        self._thread.join(1.0)  # it may be stuck on a disk that does not answer

    def _serve(self) -> None:
        try:
            seccomp.serve(self._listener, self._stopped, self._decide)
        finally:
            os.close(self._listener)
            os.close(self._stopped)

    def _decide(self, notice: Notice | None) -> int:
        if notice is None:
            self._files.seen.is_whole = False
            return 0
        act = notice.call.act
        try:
            if act is Act.KILL:
                return self._on_kill(notice)
            return (self._sockets if act in _ON_SOCKETS else self._files).decide(notice)
        except PermissionError:  # its process keeps its memory to itself, as gpg does
            self._files.seen.is_whole = False
        except (OSError, ValueError, OverflowError, struct.error):
            pass  # its process has ended, or it has a bad argument
        is_unguarded = self._kind is Sandbox.READ_ONLY and act in (*_ON_SOCKETS, Act.ALTER)
        return errno.EACCES if is_unguarded else 0

    def _on_kill(self, notice: Notice) -> int:
        """Let `pkill python` end only the probe's own processes."""
        target, number = (ctypes.c_int(one).value for one in notice.arguments[:2])
        if not (target and number) or (target != -1 and not _exists(target)):
            return 0
        for process in cleanup.descendants():
            with contextlib.suppress(OSError, psutil.Error):
                if target in (process.pid, -os.getpgid(process.pid)):
                    return 0
        self._files.seen.deny(Denial(Barrier.SIGNAL, f"process {abs(target)}"))
        return errno.EPERM


def _exists(target: int) -> bool:
    try:
        os.kill(target, 0)
    except OSError:
        return False
    return True
