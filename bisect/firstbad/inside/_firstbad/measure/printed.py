"""Keep a copy of what this process prints. In a log, the lines of several ranks are mixed."""

from __future__ import annotations

import sys
from _thread import allocate_lock
from contextlib import suppress

from .. import records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEPT_BYTES = 1 << 20
"""Of the head, and again of the tail, where the run is not to be compared."""
_MOST_BYTES = 1 << 30
"""As in trials/supervisor/process/logs.py."""


class _Copy:
    def __init__(self, name: str) -> None:
        self.name, self.data = name, bytearray()
        self.forget()

    def forget(self) -> None:
        self.data.clear()
        self.saved = self.lost = 0
        self.busy = allocate_lock()

    def follow(self, stream: Any) -> None:
        """Hook in below the text layer, so that the stream stays the object that it was."""
        real, data, most, note_rank = stream.buffer.write, self.data, 3 * _KEPT_BYTES, records.rank

        def write(chunk: Any) -> Any:
            written = real(chunk)
            if len(data) < 4096:
                note_rank()  # while its group is there
            data.extend(bytes(chunk)[:written])
            if len(data) > most:
                self._make_room()
            return written

        stream.buffer.write = write

    def finish(self) -> dict[str, Any]:
        """Describe the copy. It is `text`, unless it grew so long that it went to a file."""
        if self.saved or len(self.data) > 2 * _KEPT_BYTES:
            self._make_room()
        text = "" if self.saved else self.data.decode(errors="backslashreplace")
        return {"text": text, "size": self.saved + self.lost + len(self.data), "lost": self.lost}

    def _make_room(self) -> None:
        # Never wait: a signal's handler may print while its own thread is here.
        if not self.busy.acquire(False):
            return
        try:
            size = len(self.data)
            if not (self.saved or records.flag_is_up("compared")):
                self.lost += size - 2 * _KEPT_BYTES
                del self.data[_KEPT_BYTES : size - _KEPT_BYTES]
                return
            for start in range(0, min(size, _MOST_BYTES - self.saved), _KEPT_BYTES):
                piece = self.data[start : min(start + _KEPT_BYTES, size)]
                records.append(records.path(self.name), bytes(piece))
            self.saved += size
            del self.data[:size]
        finally:
            self.busy.release()


stdout, stderr = _Copy("stdout"), _Copy("stderr")


def install() -> None:
    for copy, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
        with suppress(AttributeError):  # it was started without that stream
            copy.follow(stream)


def forget() -> None:
    stdout.forget()
    stderr.forget()
