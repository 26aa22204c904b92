"""The processes that a command starts, so that an interrupt ends them all."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any


class Children:
    """Each child has a session of its own: Ctrl-C reaches firstbad alone, which then ends them.

    A child that died of the terminal's signal could be mistaken for a failing release.
    """

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = threading.Event()

    @contextlib.contextmanager
    def start(
        self, argv: Sequence[str | Path], **options: Any
    ) -> Iterator[subprocess.Popen[bytes]]:
        self.pause(0)
        with subprocess.Popen(argv, start_new_session=True, **options) as child:
            self._running.add(child)
            try:
                self.pause(0)
                yield child
            finally:
                self._running.discard(child)
                _end(child)

    def run(self, argv: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess[str]:
        pipe = subprocess.PIPE
        with self.start(
            argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, **options
        ) as child:
            out, err = (data.decode(errors="replace") for data in child.communicate())
        self.pause(0)
        return subprocess.CompletedProcess(argv, child.returncode, out, err)

    def pause(self, seconds: float) -> None:
        """Sleep. In any thread, raise KeyboardInterrupt once the command has been stopped."""
        if self._stopped.wait(seconds):
            raise KeyboardInterrupt

    def stop(self) -> None:
        self._stopped.set()
        for child in list(self._running):
            _signal(child, signal.SIGTERM)


def _end(child: subprocess.Popen[bytes]) -> None:
    _signal(child, signal.SIGTERM)
    try:
        child.wait(15)
    except subprocess.TimeoutExpired:
        _signal(child, signal.SIGKILL)


def _signal(child: subprocess.Popen[bytes], number: signal.Signals) -> None:
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)
