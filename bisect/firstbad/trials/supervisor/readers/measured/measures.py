"""From what each process measured of itself, to the costs, series and output of a probe."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.model.evidence import Evidence, Series
from firstbad.model.transcript import PAGES, STDERR, STDOUT, Transcript
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.readers.measured import output
from firstbad.trials.supervisor.readers.measured.pages import Excerpt, Numbers, Pages
from firstbad.trials.supervisor.readers.measured.streams import Stream
from firstbad.trials.supervisor.readers.processes import Process
from firstbad.trials.supervisor.readers.step import Reader, Step

_MOST_NAMES = 200
"""Of printed series, and of those that the evidence has more than the start of."""
_MOST_STORED, _FEWEST_STORED = 20_000, 2000
"""Values in the evidence itself: for all series of a compared run to share, and for each."""
_ENOUGH_OF_A_FAILURE = 4 << 20

_Named = dict[str, Numbers]


class Measures(Reader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._began, self._lacks_series = time.time(), False
        self._sums: Counter[str] = Counter()
        self._peaks: Counter[str] = Counter()
        self._series: dict[tuple[int, str], Numbers] = {}
        self._beside: dict[tuple[int, str], Numbers] = {}
        """Those of standard error whose names standard output has too."""
        self._streams: dict[tuple[str, int | None], Pages] = {(STDOUT, 0): Pages(self._folder)}
        most = 4000 if job.repro.compare else 60
        self._excerpts = {STDOUT: Excerpt(most), STDERR: Excerpt(most)}
        self._clean: Callable[[str], str] = str
        self._has_failed = False

    def read(self, step: Step) -> None:
        folder, memory, (stdout, stderr) = step.folder, step.launch.memory, step.launch.copies
        own = {p: record for p in step.processes if (record := p.last("measured"))}
        peaks = Counter({"memory": memory.peak({p.pid: one["peak"] for p, one in own.items()})})
        self._clean = step.steady
        self._has_failed = any(rank.failed for rank in step.endings)
        by_rank: dict[int, list[Process]] = defaultdict(list)
        for process, record in own.items():
            if process.rank is not None:
                by_rank[record["rank"]].append(process)
        for processes in by_rank.values():
            mine: Counter[str] = Counter()  # a rank's processes may follow one another
            for record in map(own.__getitem__, processes):
                mine |= {f"gpu-memory:{gpu}": size for gpu, size in record["gpus"]}
                self._sums.update(record["counts"])
            peaks.update(mine)
        self._peaks |= peaks
        self._add_times([p for p in own if p.top and p.rank is not None])
        self._add_printed(by_rank, folder, Stream.logged(stdout) if stdout else None)
        if stderr:  # native code and other programs write past Python's copy
            whole = Stream.logged(stderr)
            copies = [Stream.copied(processes, folder, STDERR) for processes in by_rank.values()]
            if whole.size != sum(copy.size for copy in copies):
                self._read(whole.without(copies), STDERR, None)

    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        costs, compared = self._costs(), self._streams if self.job.repro.compare else {}
        return replace(
            run,
            costs=costs,
            peak_bytes=int(costs.get("memory", 0)),
            series=self._stored_series(),
            lacks_series=self._lacks_series,
            output=(self._excerpts[STDOUT] or self._excerpts[STDERR]).lines(),
            transcripts=tuple(pages.finish(*place) for place, pages in compared.items()),
        )

    def _costs(self) -> dict[str, float]:
        costs = {name: value for name, value in (self._sums | self._peaks).items() if value}
        costs |= {name: self._sums[name] for name in ("time", "import-time") if name in self._sums}
        if gpus := [size for name, size in self._peaks.items() if name.startswith("gpu-memory:")]:
            costs["gpu-memory"] = max(gpus)
        if "operators" in costs:  # they were counted, so none is a result
            costs = dict.fromkeys(("collectives", "collective-bytes"), 0) | costs
        steps = [one.first() for (_, name), one in self._series.items() if name == "step-time"]
        rounded = {name: round(float(value), 6) for name, value in costs.items()}
        return rounded | {"step-time": max(map(statistics.median, steps))} if steps else rounded

    def _stored_series(self) -> tuple[Series, ...]:
        names = sorted({name: 0 for _, name in self._series}, key=lambda name: "loss" not in name)
        is_compared, chief = bool(self.job.repro.compare), {*names[:_MOST_NAMES], "step-time"}
        share = max(_MOST_STORED // max(len(self._series), 1) * is_compared, _FEWEST_STORED)
        return tuple(
            Series(name, rank, one.first(share if name in chief else 20), self._written(rank, name))
            for (rank, name), one in self._series.items()
            if is_compared or name in chief
        )

    def _add_times(self, ranks: Sequence[Process]) -> None:
        """Add those of the slowest rank, whose processes follow one another."""
        work: dict[int | None, float] = defaultdict(float)
        imports = work.copy()
        for process in ranks:
            record, waited = process.last("measured"), _waited_for_imports(process)
            work[process.rank] += max(record["work"] - waited, 0.0)
            imports[process.rank] += record["imports"] + waited
        if ranks:
            self._sums.update({"time": max(work.values()), "import-time": max(imports.values())})

    def _add_printed(
        self, ranks: Mapping[int, Sequence[Process]], folder: Path, stdout: Stream | None
    ) -> None:
        copies = []
        for rank, processes in sorted(ranks.items()):
            printed, errors = (Stream.copied(processes, folder, name) for name in (STDOUT, STDERR))
            copies.append(printed)
            shown = stdout if stdout and len(ranks) == 1 else printed
            named = self._read(shown, STDOUT, rank)
            if shown.size != printed.size:  # a shell may have filtered it
                named = self._read(printed, STDOUT, rank, is_shown=False) | named
            self._add_series(rank, named, self._read(errors, STDERR, rank), processes)
        if stdout and not ranks:
            self._add_series(0, self._read(stdout, STDOUT, 0), {}, ())
        elif stdout and len(ranks) > 1 and stdout.size != sum(copy.size for copy in copies):
            self._read(stdout.without(copies), STDOUT, None)

    def _read(self, source: Stream, stream: str, rank: int | None, is_shown: bool = True) -> _Named:
        """Add a stream to the output, and return the numbers in it."""
        lock = self.job.trial.lock
        steady = output.Steady(lock.versions | {"python": lock.python.version}, self._began)
        pages = self._streams.setdefault((stream, rank), Pages(self._folder))
        # A run that failed is never compared, and may have printed without end.
        is_cut = source.is_cut or (self._has_failed and source.size > _ENOUGH_OF_A_FAILURE)
        pages.is_cut |= is_cut and is_shown
        named: _Named = {}
        for block in output.blocks(source.ends() if is_cut and self._has_failed else source.read()):
            text = self._clean(block)
            text = steady.text(output.with_blanks_named(text) if stream == STDOUT else text)
            text = output.without_warnings(text) if stream == STDERR else text
            found = output.numbers(text, whole_too=stream == STDOUT)
            for name, values in found.items():
                if name not in named and ("loss" in name or len(named) < _MOST_NAMES):
                    named[name] = Numbers(self._folder, is_cut)
                if name in named:
                    named[name].add(values)
            if is_shown:
                lines = output.lines_of(output.without_times(text))
                pages.add(lines)
                filled = [line for line in lines if line != output.BLANK]
                self._excerpts[stream].add(filled, f"[rank {rank}] " if rank else "")
        return named

    def _add_series(
        self, rank: int, printed: _Named, errors: _Named, processes: Sequence[Process]
    ) -> None:
        records = [process.last("measured") for process in processes]
        cut = {name for record in records for name in record["series_cut"]}
        self._lacks_series |= "" in cut
        # Of two sources with one name, the later has more digits.
        named = errors | printed
        for source in ("wandb", "trainer", "steps"):
            logged: _Named = {}
            for name, values in (i for one in records for i in one["series"][source].items()):
                numbers = logged.setdefault(name, Numbers(self._folder, name in cut))
                for start in range(0, len(values), _FEWEST_STORED):
                    numbers.add([*map(repr, values[start : start + _FEWEST_STORED])])
            named |= logged
        beside = {name: errors[name] for name in printed if name in errors}
        for kept, found in ((self._series, named), (self._beside, beside)):
            for name, numbers in found.items():
                kept.setdefault((rank, name), Numbers(self._folder)).extend(numbers)

    def _written(self, rank: int, name: str) -> tuple[Transcript, ...]:
        if not self.job.repro.compare:
            return ()
        both = ((STDOUT, self._series), (STDERR, self._beside))
        return tuple(of[rank, name].finish(s, rank) for s, of in both if (rank, name) in of)

    @property
    def _folder(self) -> Path | None:
        return self.job.logs / PAGES if self.job.repro.compare else None


def _waited_for_imports(process: Process) -> float:
    """Estimate how long a process only waited for its children to import."""
    waited = sum(max(map(_imports, together)) for together in _overlapping(process.children))
    return float(min(waited, max(process.last("measured").get("idle", 0.0), 0.0)))


def _imports(process: Process) -> float:
    return float(process.last("measured").get("imports", 0.0)) + _waited_for_imports(process)


def _overlapping(children: Sequence[Process]) -> Iterator[list[Process]]:
    together: list[Process] = []
    for child in sorted(children, key=lambda child: child.began):
        if together and child.began > max(one.ended for one in together):
            yield together
            together = []
        together.append(child)
    if together:
        yield together
