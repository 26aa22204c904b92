"""Send firstbad the lines of a running launch, for a listener that is verbose.

A thread does that, so that no probe waits for a slow terminal, or for a download of firstbad's.
"""

import contextlib
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator

from firstbad.trials.supervisor import line
from firstbad.trials.supervisor.job import Shown
from firstbad.trials.supervisor.sandbox.box import Box

_TICK, _MOST_TICKS = 0.05, 10
"""Lines wait for a pause, or this often. A traceback may name a secret after it has shown it."""
_MOST_WAITING = 4 << 20
"""Bytes of one log. Lines that come faster than they are taken are left out."""
_LONGEST_LINE = 1 << 20
_OPEN_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]|-(?!----)){0,20000}+\Z")


class Echo:
    def __init__(self, box: Box) -> None:
        self._box, self._lock, self._is_over = box, threading.Lock(), threading.Event()
        self._waiting: dict[str, bytearray] = defaultdict(bytearray)
        self._lost: Counter[str] = Counter()
        self._is_quiet = True
        self._opened: dict[str, str] = {}
        """The inputs that firstbad has been told of."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._send_all, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_over.set()
        line.listen_until(lambda: not thread.is_alive())

    def add(self, label: str, data: bytes) -> None:
        with self._lock:
            self._is_quiet = False
            if self._lost[label] or len(self._waiting[label]) > _MOST_WAITING:
                self._lost[label] += len(data)
            else:
                self._waiting[label] += data

    def _send_all(self) -> None:
        is_last = False
        while not is_last:
            for _ in range(_MOST_TICKS):
                self._is_quiet = True
                if (is_last := self._is_over.wait(_TICK)) or self._is_quiet:
                    break
            with self._lock:
                texts = {label: self._take(label, is_last) for label in self._waiting}
            for label in filter(texts.get, texts):
                with contextlib.suppress(BrokenPipeError):  # the launch notices that by itself
                    line.show(self._shown(label, texts[label]))

    def _take(self, label: str, is_last: bool) -> str:
        """Take the whole lines. A private key is known for one only once it is whole."""
        data = self._waiting[label]
        end = data.rfind(b"\n", 0, key.start() if (key := _OPEN_KEY.search(data)) else None) + 1
        if lost := self._lost.pop(label, 0):
            data[end:] = f"[firstbad left out {lost + len(data) - end} bytes here]\n".encode()
        if lost or is_last or len(data) - end > _LONGEST_LINE:
            end = len(data)
        text = data[:end].decode(errors="replace")
        del data[:end]
        return text

    def _shown(self, label: str, text: str) -> Shown:
        """Add the files that it has opened by now, since the text may quote their secrets."""
        seen = self._box.seen
        opened = dict(seen.stamps.copy().items() - self._opened.items())
        self._opened |= opened
        used = tuple(seen.used) if self._box.is_watched else None
        return Shown(text=text, label=label, opened=opened, used=used)
