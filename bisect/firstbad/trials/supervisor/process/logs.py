"""A process's output on disk: without secrets, and no larger than its head and its tail."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from firstbad.model.repro import Repro

KEPT_BYTES = 1 << 20
"""Of the head, and again of the tail."""

MOST_COMPARED = 1 << 30
"""Bytes of one stream. A run that prints without end must not fill the disk."""

_RECENT_BYTES = 1 << 15


def label_of(log: Path, repro: Repro) -> str:
    """Return what tells a log's lines from those of the other ranks."""
    found = re.search(r"rank(\d+)\.log", log.name)
    return f"[rank {found[1]}] " if found and repro.ranks > 1 else ""


class Log:
    def __init__(
        self,
        path: Path,
        secrets: Mapping[str, str],
        head: int = KEPT_BYTES,
        echo: Callable[[bytes], None] | None = None,
    ) -> None:
        self.path, self._head, self._echo = path, head, echo
        self._file = path.open("wb", buffering=0)
        self._secrets = {
            value.encode(errors="surrogateescape"): secrets[value].encode()
            for value in sorted(secrets, key=len, reverse=True)
        }
        self._first_lines = tuple(
            value[: end.end()] for value in self._secrets for end in re.finditer(b"\n", value)
        )
        self._held = b""
        self._tail = bytearray()
        self._recent = b""
        self._size = 0

    @property
    def recent(self) -> str:
        return self._recent.decode(errors="replace")

    @property
    def is_cut(self) -> bool:
        return self._size > self._head + KEPT_BYTES

    def write(self, chunk: bytes) -> None:
        data = self._held + chunk
        for value, name in self._secrets.items():
            data = data.replace(value, name)
        # The end may be the start of a secret whose rest is in the next chunk.
        cut = max(len(data) - max(map(len, self._secrets), default=0), 0)
        if not data.endswith(self._first_lines, 0, whole_lines := data.rfind(b"\n") + 1):
            cut = max(cut, whole_lines)
        self._held = data[cut:]
        self._keep(data[:cut])

    def close(self) -> None:
        with self._file:
            self._keep(self._held)
            if (lost := self._size - self._head - KEPT_BYTES) > 0:
                self._file.write(f"\n[firstbad left out {lost} bytes here]\n".encode())
            self._file.write(self._tail)

    def _keep(self, data: bytes) -> None:
        if self._echo:
            self._echo(data)
        room = max(self._head - self._size, 0)
        self._size += len(data)
        self._recent = (self._recent + data)[-_RECENT_BYTES:]
        if room:
            self._file.write(data[:room])
        self._tail += data[room:]
        del self._tail[:-KEPT_BYTES]
