"""The processes that a command starts, so that an interrupt ends them all."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

Process = subprocess.Popen[bytes]

_PATIENCE = 15.0
_WATCHDOG = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -s TERM -- $groups'


class Children:
    """Each child has a session of its own: Ctrl-C reaches firstbad alone, which then ends them.

    A child that died of the terminal's signal could be mistaken for a failing release.
    """

    def __init__(self) -> None:
        self._running: set[Process] = set()
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._watchdog: Process | None = None

    @contextlib.contextmanager
    def start(self, argv: Sequence[str | Path], **options: Any) -> Iterator[Process]:
        self.pause(0)
        with subprocess.Popen(argv, start_new_session=True, **options) as child:
            try:
                self._running.add(child)
                self._tell_watchdog()
                self.pause(0)
                yield child
            finally:
                self._running.discard(child)
                _end(child)
                self._tell_watchdog()

    def run(self, argv: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess[str]:
        options.setdefault("stdin", subprocess.DEVNULL)
        with self.start(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as child:
            out, err = (data.decode(errors="replace") for data in child.communicate())
        self.pause(0)
        return subprocess.CompletedProcess(argv, child.returncode, out, err)

    def pause(self, seconds: float) -> None:
        """Sleep. In any thread, raise KeyboardInterrupt once the command has been stopped."""
        if self._stopped.wait(seconds):
            raise KeyboardInterrupt

    def stop(self) -> None:
        self._stopped.set()
        self._signal_all(signal.SIGTERM)
        threading.Thread(target=self._insist, daemon=True).start()

    def _insist(self) -> None:
        """Kill the children that ignore SIGTERM, or a thread that waits for one would never end."""
        deadline = time.monotonic() + _PATIENCE
        while self._running and time.monotonic() < deadline:
            time.sleep(0.02)
        self._signal_all(signal.SIGKILL)

    def _signal_all(self, number: signal.Signals) -> None:
        for child in list(self._running):
            _signal(child, number)

    def _tell_watchdog(self) -> None:
        """Name the children to a shell that lives while they do, and ends them if we are killed."""
        with self._lock, contextlib.suppress(BrokenPipeError):
            groups = [f"-{child.pid}" for child in list(self._running)]
            if groups and not self._watchdog:
                quiet = subprocess.DEVNULL
                self._watchdog = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCHDOG],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=quiet,
                    stderr=quiet,
                    start_new_session=True,
                )
            if watchdog := self._watchdog:
                assert watchdog.stdin
                if groups:
                    watchdog.stdin.write(f"{' '.join(groups)}\n".encode())
                else:
                    self._watchdog = None
                    watchdog.communicate(b"\n")


def _end(child: Process) -> None:
    _signal(child, signal.SIGTERM)
    try:
        child.wait(_PATIENCE)
    except subprocess.TimeoutExpired:
        _signal(child, signal.SIGKILL)


def _signal(child: Process, number: signal.Signals) -> None:
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)
