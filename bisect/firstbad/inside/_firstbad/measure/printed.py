"""Keep a copy of what this process prints. In a log, the lines of several ranks are mixed."""

from __future__ import annotations

import sys
from contextlib import suppress

from .. import ranks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEPT_BYTES = 1 << 20
"""Of the head, and again of the tail."""


class _Copy:
    def __init__(self) -> None:
        self.data = bytearray()

    def follow(self, stream: Any) -> None:
        """Hook in below the text layer, so that the stream stays the object that it was."""
        real, data, kept, note_rank = stream.buffer.write, self.data, _KEPT_BYTES, ranks.own

        def write(chunk: Any) -> Any:
            written = real(chunk)
            if len(data) < 4096:
                note_rank()  # while its group is there
            data.extend(bytes(chunk)[:written])
            if len(data) > 3 * kept:
                del data[kept:-kept]
            return written

        stream.buffer.write = write

    def text(self) -> str:
        del self.data[_KEPT_BYTES:-_KEPT_BYTES]
        return self.data.decode(errors="replace")


stdout, stderr = _Copy(), _Copy()


def install() -> None:
    for copy, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
        with suppress(AttributeError):  # it was started without that stream
            copy.follow(stream)


def forget() -> None:
    stdout.data.clear()
    stderr.data.clear()
