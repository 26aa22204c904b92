"""Keep lines as they come, in little memory: all of them on pages, and a few for the evidence."""

from array import array
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from firstbad.model.transcript import Transcript, write_page

_ROWS, _WIDTH = 4096, 256
"""A page is full after so many rows, and a long line takes several. Runs that differ in a few
characters then still have the same pages elsewhere."""
_INLINE = 200
"""So few values of a series need no page."""
_MOST_VALUES = 100_000
_LONGEST_SHOWN, _SHOWN = 2000, 100_000
"""Characters in the evidence: of a line, and of the head and again of the tail."""


class Pages:
    """Without a folder, it only counts."""

    def __init__(self, folder: Path | None, is_cut: bool = False) -> None:
        self.lines, self.is_cut = 0, is_cut
        self._folder = folder
        self._names: list[str] = []
        self._page: list[str] = []
        self._rows = 0

    def add(self, lines: Sequence[str]) -> None:
        self.lines += len(lines)
        for line in lines if self._folder else ():
            self._page.append(line)
            self._rows += len(line) // _WIDTH + 1
            if self._rows >= _ROWS:
                self._turn()

    def finish(self, stream: str, rank: int | None) -> Transcript:
        self._turn()
        return self._so_far(stream, rank)

    def _so_far(self, stream: str, rank: int | None) -> Transcript:
        rest = "\n".join(self._page)
        return Transcript(stream, rank, self.lines, tuple(self._names), rest, self.is_cut)

    def _turn(self) -> None:
        if self._folder and self._page:
            self._names.append(write_page(self._folder, "\n".join(self._page)))
        self._page, self._rows = [], 0


class Numbers(Pages):
    """A series, with each value on a line as it was written."""

    def __init__(self, folder: Path | None, is_cut: bool = False) -> None:
        super().__init__(folder, is_cut)
        self._first = array("d")

    def add(self, lines: Sequence[str]) -> None:
        super().add(lines)
        self._first.extend(map(float, lines[: _MOST_VALUES - len(self._first)]))

    def extend(self, other: "Numbers") -> None:
        self._turn()
        self._names += other._names
        self._page, self._rows = [*other._page], other._rows
        self._first += other._first[: _MOST_VALUES - len(self._first)]
        self.lines += other.lines
        self.is_cut |= other.is_cut

    def first(self, most: int = _MOST_VALUES) -> tuple[float, ...]:
        return tuple(self._first[:most])

    def finish(self, stream: str, rank: int | None) -> Transcript:
        if len(self._page) > _INLINE:
            self._turn()
        return self._so_far(stream, rank)


class Excerpt:
    """The first and the last lines, for the table."""

    def __init__(self, most: int) -> None:
        self._half, self._count = most // 2, 0
        self._head: list[str] = []
        self._room = _SHOWN
        self._tail: deque[str] = deque(maxlen=self._half)

    def __bool__(self) -> bool:
        return bool(self._count)

    def add(self, lines: Sequence[str], label: str) -> None:
        self._count += len(lines)
        taken = 0
        while taken < len(lines) and len(self._head) < self._half and self._room > 0:
            self._head.append(label + lines[taken][:_LONGEST_SHOWN])
            self._room -= len(self._head[-1])
            taken += 1
        last = lines[max(taken, len(lines) - self._half) :]
        self._tail += (label + line[:_LONGEST_SHOWN] for line in last)

    def lines(self) -> tuple[str, ...]:
        size = sum(map(len, self._tail))
        while size > _SHOWN:
            size -= len(self._tail.popleft())
        left_out = self._count - len(self._head) - len(self._tail)
        return (*self._head, *([f"[{left_out} more lines]"] if left_out else []), *self._tail)
