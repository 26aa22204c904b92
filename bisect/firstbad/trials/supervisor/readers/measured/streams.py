"""What a launch wrote to one stream, read piece by piece from wherever its copies are."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from firstbad.trials.supervisor.process.logs import KEPT_BYTES, MOST_COMPARED, Log
from firstbad.trials.supervisor.readers.measured.output import blocks
from firstbad.trials.supervisor.readers.processes import Process

_CHUNK = 1 << 20
_LABEL = re.compile(r"^\[\w+\]:", re.MULTILINE)
"""What `torchrun --tee` puts before a rank's line."""


def prepare_to_compare(records: Path, hidden: Mapping[str, str]) -> tuple[Log, Log]:
    """Have each process keep all that it prints, and open copies of its two streams."""
    (records / "compared").touch()
    stdout, stderr = (Log(records / name, hidden, MOST_COMPARED) for name in ("stdout", "stderr"))
    return stdout, stderr


@dataclass(frozen=True)
class Stream:
    parts: Sequence[str | Path]
    size: int
    is_cut: bool
    known: Sequence["Stream"] = ()
    """Others, whose lines are left out of this one."""

    @classmethod
    def logged(cls, log: Log) -> Self:
        return cls([log.path], log.path.stat().st_size, log.is_cut)

    @classmethod
    def copied(cls, processes: Sequence[Process], folder: Path, name: str) -> Self:
        """Join the copies that Python processes have made of their own."""
        parts, size, is_cut = [], 0, False
        for process in processes:
            copy, path = process.last("measured")[name], folder / f"{process.pid}.{name}"
            saved = path.stat().st_size if path.exists() else 0
            parts.append(copy["text"] or (path if saved else ""))
            size += copy["size"]
            is_cut |= bool(copy["lost"]) if copy["text"] else saved < copy["size"]
        return cls(parts, size, is_cut)

    def without(self, others: Sequence["Stream"]) -> Self:
        return replace(self, known=others)

    def read(self) -> Iterator[str]:
        if not self.known:
            yield from self._chunks()
            return
        known = Counter(hash(line) for other in self.known for line in other._lines())
        for line in self._lines():
            if known[hash(line)]:
                known[hash(line)] -= 1
            elif line:
                yield f"{line}\n"

    def ends(self) -> Iterator[str]:
        """Read only the head and the tail of each file."""
        for part in self.parts:
            if isinstance(part, str):
                yield part
                continue
            with part.open("rb") as file:
                head = file.read(KEPT_BYTES)
                file.seek(max(file.tell(), file.seek(0, io.SEEK_END) - KEPT_BYTES))
                yield (head + file.read()).decode(errors="backslashreplace")

    def _chunks(self) -> Iterator[str]:
        for part in self.parts:
            if isinstance(part, str):
                yield part
                continue
            with part.open(encoding="utf-8", errors="backslashreplace", newline="") as file:
                yield from iter(lambda: file.read(_CHUNK), "")

    def _lines(self) -> Iterator[str]:
        for block in blocks(self._chunks()):
            yield from _LABEL.sub("", block).split("\n")
