"""Match the lines or the steps of several runs, a window of them at a time.

Only what is not the same text in all runs becomes a row. So the cost grows with the length of the
output, and the memory does not.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice, zip_longest

from firstbad.model.measure import ANYTHING, NUMBER
from firstbad.oracles.measures.cells import Cell, Kind, Row, cell
from firstbad.oracles.measures.precision import Format, formats

_WINDOW, _WINDOW_SIZE = 10_000, 1 << 20
"""Lines, and characters."""
_MANY = 16
"""A line with more numbers holds a list, whose items are one column."""

_WORD = re.compile(r"([^\W\d]\w*(?:-\w+)*|(?<!\d)\d++[^\W\d]\w*)")
TOKEN = re.compile(rf"(?=[-+.\d<nNiI])({re.escape(ANYTHING)}|(?<![\w.])(?>{NUMBER.pattern})(?!\w))")

_Key = tuple[str, int]
"""A line without its numbers, and which of the lines that look so."""


@dataclass(frozen=True)
class Layout:
    places: Sequence[Sequence[int]]
    """For each group, which of the distinct runs each of its runs is."""
    rank: int | None
    is_an_aside: bool = False

    def row(
        self, kind: Kind, cells: Sequence[Cell], place: int = 0, lines: Sequence[str | None] = ()
    ) -> Row:
        groups = [[cells[run] for run in group] for group in self.places]
        return Row(kind, groups, self.rank, place, lines and [lines[g[0]] for g in self.places])


def of_series(runs: Sequence[Iterator[str]], layout: Layout) -> Iterator[Row]:
    done = 0
    before: list[list[str]] = [[] for _ in runs]
    while any(window := [[*islice(run, _WINDOW)] for run in runs]):
        if not _all_equal(window):
            # A few last values would say too little of their format.
            given = formats([old[-100:] + new for old, new in zip(before, window, strict=True)])
            for step, tokens in enumerate(zip_longest(*window), done + 1):
                if not _all_equal(tokens):
                    yield layout.row(Kind.STEP, [*map(cell, tokens, given)], step)
        done, before = done + _WINDOW, window


def of_output(runs: Sequence[Iterator[str]], layout: Layout) -> Iterator[Row]:
    waiting: list[deque[str]] = [deque() for _ in runs]
    while any(lines := _next_window(runs, waiting)):
        if not _all_equal(lines):
            window = _Window(lines, layout)
            if any(waiting):
                for queue, later in zip(waiting, window.put_off(), strict=True):
                    queue.extendleft(reversed(later))
            yield from window.rows()


def _next_window(runs: Sequence[Iterator[str]], waiting: Sequence[deque[str]]) -> list[list[str]]:
    """Take as many lines of each run. One that has more keeps at least one waiting."""
    count = _WINDOW
    for run, queue in zip(runs, waiting, strict=True):
        size = sum(map(len, queue))
        while len(queue) <= _WINDOW and (size <= _WINDOW_SIZE or len(queue) < 2):
            if (line := next(run, None)) is None:
                break
            queue.append(line)
            size += len(line)
        else:
            count = min(count, len(queue) - 1)
    return [[queue.popleft() for _ in range(min(count, len(queue)))] for queue in waiting]


class _Window:
    """Matches the n-th line of each shape in one run with the n-th of that shape in the others."""

    def __init__(self, runs: Sequence[Sequence[str]], layout: Layout) -> None:
        self._layout = layout
        self._parts = {line: _split(line) for line in set().union(*runs)}
        shapes = _shapes(runs, self._parts, layout.places)
        self._runs: list[dict[_Key, str]] = []
        self._alike: list[dict[str, list[str]]] = []
        for lines in runs:
            keyed, alike = {}, defaultdict(list)
            for line in lines:
                alike[shape := shapes[line]].append(line)
                keyed[shape, len(alike[shape])] = line
            self._runs.append(keyed)
            self._alike.append(alike)
        self._common = set(self._runs[0]).intersection(*self._runs[1:])
        self._tokens: dict[str | None, dict[int | str, list[list[str]]]] = {}
        self._formats: dict[tuple[str | None, int | str], list[Format]] = {}

    def put_off(self) -> list[list[str]]:
        """Take out the lines whose matches may be in the next window, and return them."""
        half = (max(map(len, self._runs)) + 1) // 2
        early = {key for run in self._runs for key in islice(run, half)}
        return [
            [
                run.pop(key)
                for key in [*run]
                if key not in self._common and (key not in early or (key[0], 1) in self._common)
            ]
            for run in self._runs
        ]

    def rows(self) -> Iterator[Row]:
        layout, strays = self._layout, self._strays()
        gaps = {key: gap for own in strays for gap, keys in own.items() for key in keys}
        for key in dict.fromkeys(chain(*self._runs)):
            lines = [run.get(key) for run in self._runs]
            if _all_equal(lines):
                continue
            if None in lines:
                is_a_result = (key[0], 1) in self._common and "\0" in key[0]
                kind = Kind.LINE if is_a_result or not layout.is_an_aside else Kind.NOTICE
                instead = [
                    line or next(map(run.get, own.get(gaps[key], ())), None)
                    for line, run, own in zip(lines, self._runs, strays, strict=True)
                ]
                yield layout.row(kind, [line and "printed" for line in lines], 0, instead)
            yield from self._numbers(key[0], lines)
        if layout.is_an_aside:
            yield from self._reworded(strays, len)
            yield from self._reworded(strays, lambda words: words[0])
        orders = [tuple(key for key in run if key in self._common) for run in self._runs]
        if not _all_equal(orders):
            yield layout.row(Kind.ORDER, [str(orders.index(order)) for order in orders])

    def _strays(self) -> list[dict[int, list[_Key]]]:
        """List each run's lines that another lacks, by how many common lines precede them."""
        found: list[dict[int, list[_Key]]] = [{} for _ in self._runs]
        for own, run in zip(found, self._runs, strict=True):
            if len(run) > len(self._common):
                for key, gap in zip(run, accumulate(k in self._common for k in run), strict=True):
                    if key not in self._common:
                        own.setdefault(gap, []).append(key)
        return found

    def _reworded(
        self, strays: Sequence[dict[int, list[_Key]]], like: Callable[[list[str]], object]
    ) -> Iterator[Row]:
        """Pair the lines that stand in one place and have something in common."""
        paired: dict[object, list[_Key | None]] = defaultdict(lambda: [None] * len(strays))
        for at, (run, own) in enumerate(zip(self._runs, strays, strict=True)):
            turns: Counter[object] = Counter()
            for gap, key in ((gap, key) for gap, keys in own.items() for key in keys):
                place = gap, like(run[key].split() or [""])
                turns[place] += 1
                paired[place, turns[place]][at] = key
        for keys in paired.values():
            if None not in keys:
                lines = [key and run[key] for key, run in zip(keys, self._runs, strict=True)]
                yield self._layout.row(Kind.WORDS, [key and key[0] for key in keys], 0, lines)

    def _numbers(self, shape: str, lines: Sequence[str | None]) -> Iterator[Row]:
        each = [self._parts[line][1::2] if line else [] for line in lines]
        labels = self._parts[next(filter(None, lines))][::2]
        for part, tokens in enumerate(zip_longest(*each)):
            if len(set(tokens) - {None}) > 1 or (None in tokens and len(lines) > 2):
                cells = [*map(cell, tokens, self._format(shape, labels, part))]
                yield self._layout.row(Kind.NUMBER, cells, part, lines)

    def _format(self, shape: str, labels: Sequence[str], part: int) -> list[Format]:
        is_a_list = len(labels) > _MANY + 1
        own = self._column(shape, _bare(labels[part]) if is_a_list else part)
        if all(one.is_rounded for one in own) or not any(one.is_rounded for one in own):
            return own
        # A summary's `epoch: 0.1` is rounded if the `epoch` of other lines is.
        name = _name(labels[part])
        return self._column(None, name) if name else own

    def _column(self, shape: str | None, column: int | str) -> list[Format]:
        """Find its format in each run: on the lines of one shape, or by its name on all."""
        if shape not in self._tokens:
            count = len(self._runs)
            self._tokens[shape] = defaultdict(lambda: [[] for _ in range(count)])
            for at, alike in enumerate(self._alike):
                lines = chain(*alike.values()) if shape is None else alike.get(shape, ())
                for parts in map(self._parts.__getitem__, lines):
                    names: Iterable[int | str] = range(len(parts))
                    if shape is None or len(parts) > 2 * _MANY + 1:
                        names = map(_name if shape is None else _bare, parts[::2])
                    for name, token in zip(names, parts[1::2], strict=False):
                        self._tokens[shape][name][at].append(token)
        if (shape, column) not in self._formats:
            self._formats[shape, column] = formats(self._tokens[shape][column])
        return self._formats[shape, column]


def _split(line: str) -> list[str]:
    """Split into text and numbers by turns. Quotes around a number do not count."""
    parts = TOKEN.split(line)
    if "'" in line or '"' in line:
        for at in range(1, len(parts), 2):
            if parts[at - 1].endswith(("'", '"')) and parts[at + 1][:1] == parts[at - 1][-1]:
                parts[at - 1], parts[at + 1] = parts[at - 1][:-1], parts[at + 1][1:]
    return parts


def _bare(label: str) -> str:
    """Name a column of a list by the text before its numbers."""
    return "".join(label.split())


def _name(label: str) -> str:
    return "".join(_WORD.findall(label[-60:])[-1:])


def _shapes(
    runs: Sequence[Sequence[str]], parts: dict[str, list[str]], places: Sequence[Sequence[int]]
) -> dict[str, str]:
    """Give each line's text without its numbers, its spaces and its random words."""
    texts = {line: "\0".join(own[::2]) for line, own in parts.items()}
    shapes = {text: text for text in texts.values()}
    if any(len(set(group)) > 1 for group in places):
        # A word that not every run of any one group prints, such as a random name, is left out.
        words = [{*_WORD.findall(" ".join({texts[line] for line in run}))} for run in runs]
        steady = set().union(*(set.intersection(*(words[run] for run in g)) for g in places))
        if any(own - steady for own in words):
            shapes = {t: _WORD.sub(lambda w: w[0] if w[0] in steady else "?", t) for t in shapes}
    # Columns are padded to their widest number, so spaces do not count.
    shapes = {text: "".join(shape.split()) for text, shape in shapes.items()}
    return {line: shapes[text] for line, text in texts.items()}


def _all_equal(items: Sequence[object]) -> bool:
    return items.count(items[0]) == len(items)
