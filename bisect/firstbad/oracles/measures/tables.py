"""Set the output or a series of several runs side by side, stream by stream and rank by rank."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Self

from firstbad.model.evidence import Evidence
from firstbad.model.measure import OUTPUT
from firstbad.model.transcript import STDERR, STDOUT, Transcript
from firstbad.oracles.measures.cells import Row
from firstbad.oracles.measures.series import series_named
from firstbad.oracles.measures.windows import Layout, of_output, of_series
from firstbad.oracles.oracle import Runs

_SURELY_WHOLE = (60, 1000, 2000)
"""With fewer lines, columns and values, evidence that has no transcript has lost nothing."""

_WARNS = re.compile(r"(?i:warn|deprecat)|(^|\[)W(\d{4})? ")
_SOURCE_LINE = re.compile(r"(\.(?:py|cpp|cc|cu|c|h|rs)):\d+")

Section = tuple[str, int | None]


@dataclass(frozen=True)
class Source:
    """One run's output, or one of its series. Runs that gave the same text are equal."""

    transcripts: tuple[Transcript, ...]
    folder: str

    @classmethod
    def of(cls, run: Evidence, name: str) -> Self:
        most_lines, widest, most_values = _SURELY_WHOLE
        if name == OUTPUT and run.transcripts:
            return cls(run.transcripts, run.pages)
        is_cut = len(run.output) >= most_lines or any(len(one) >= widest for one in run.output)
        if name == OUTPUT:
            text = "\n".join(run.output)
            return cls((Transcript(STDOUT, 0, len(run.output), (), text, is_cut),), run.pages)
        found: list[Transcript] = []
        for one in series_named(run, name):
            count, lacks = len(one.values), is_cut or len(one.values) >= most_values
            found += one.written or [
                Transcript(STDOUT, one.rank, count, (), "\n".join(map(repr, one.values)), lacks)
            ]
        return cls(tuple(found), run.pages)

    def texts(self, section: Section | None = None) -> Iterator[str]:
        for one in self.transcripts:
            if section in (None, (one.stream, one.rank)):
                yield from one.texts(self.folder)

    def lines(self, section: Section) -> Iterator[str]:
        return chain.from_iterable(text.split("\n") for text in self.texts(section))

    def count(self) -> int:
        return sum(one.lines for one in self.transcripts)


@dataclass(frozen=True)
class Tables:
    """Several groups of runs, each of one environment."""

    is_output: bool
    groups: tuple[tuple[Source, ...], ...]

    @classmethod
    def of(cls, name: str, *groups: Runs) -> Self:
        sources = [tuple(Source.of(run, name) for run in runs) for runs in groups]
        if all(len(set(group)) == 1 for group in sources):  # then repeats add nothing
            sources = [group[:1] for group in sources]
        return cls(name == OUTPUT, tuple(sources))

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(chain(*self.groups)))

    @property
    def is_cut(self) -> bool:
        return any(one.is_cut for source in self.sources for one in source.transcripts)

    @property
    def size(self) -> int:
        """Estimate the number of cells."""
        return max(1, *(source.count() for source in self.sources)) * (4 if self.is_output else 1)

    @functools.cached_property
    def sections(self) -> list[Section]:
        each = [{(t.stream, t.rank) for t in one.transcripts if t.lines} for one in self.sources]
        found = set().union(*each)
        if not self.is_output:  # a second copy of a series may come or go
            found = {one for one in found if one[0] == STDOUT or all(one in own for own in each)}
        return sorted(found, key=lambda one: (one[0] == STDERR, one[1] is None, one[1] or 0))

    def is_an_aside(self, section: Section) -> bool:
        """Whether it is standard error beside a more telling stream, and so has notices too."""
        is_main = self.sections[0][0] == STDERR and (
            section[1] is not None or not self.sections[1:]
        )
        return section[0] == STDERR and not is_main

    def rows(self, *sections: Section) -> Iterator[Row]:
        sources = self.sources
        places = [[sources.index(source) for source in group] for group in self.groups]
        for section in sections or self.sections:
            own = {
                tuple(t for t in s.transcripts if (t.stream, t.rank) == section) for s in sources
            }
            if len(own) == 1:
                continue
            runs = [source.lines(section) for source in sources]
            if not self.is_output:
                yield from of_series(runs, Layout(places, section[1]))
                continue
            if is_an_aside := self.is_an_aside(section):
                runs = [*map(_without_warnings, runs)]
            yield from of_output(runs, Layout(places, section[1], is_an_aside))


def _without_warnings(lines: Iterator[str]) -> Iterator[str]:
    """Nor is it a change that a logger's call has moved to another line of its file."""
    return (_SOURCE_LINE.sub(r"\1", line) for line in lines if not _WARNS.search(line))
