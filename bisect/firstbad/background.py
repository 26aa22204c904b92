"""Work that a later probe may need, done while the present one runs."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable

Chore = Callable[[], None]

_THREADS = 2


class Background:
    """A chore only fills caches and says nothing. If it fails, the probe that needs it will too."""

    def __init__(self) -> None:
        self._waiting: deque[Chore] = deque()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    def plan(self, chores: Iterable[Chore]) -> None:
        """In the place of those that have not begun. A replay from the store never starts them."""
        self._waiting = deque(chores)

    def start(self) -> None:
        with self._lock:
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            for _ in range(min(_THREADS - len(self._threads), len(self._waiting))):
                self._threads.append(threading.Thread(target=self._work))
                self._threads[-1].start()

    def close(self) -> None:
        """After the command's processes have been stopped, which cuts each chore short."""
        self._waiting.clear()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while self._waiting:
            with contextlib.suppress(Exception, KeyboardInterrupt):
                self._waiting.popleft()()
