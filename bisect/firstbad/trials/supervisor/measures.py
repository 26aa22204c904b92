"""From what each process measured of itself, to the costs, series and output of a probe."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from firstbad.model.evidence import Series
from firstbad.trials.supervisor import output
from firstbad.trials.supervisor.collect import Collected
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.memory import Memory
from firstbad.trials.supervisor.processes import Process, Record

_MOST_NAMES = 200
_LIMITS = {True: (4000, 100_000), False: (60, 2000)}
"""The most lines, and values of a series: where they are compared, and where only stored."""


@dataclass
class Measures:
    """Adds up the launches of one probe."""

    job: Job
    began: float
    _sums: Counter[str] = field(default_factory=Counter)
    _peaks: Counter[str] = field(default_factory=Counter)
    _series: dict[tuple[int, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    _stdout: list[str] = field(default_factory=list)
    _stderr: list[str] = field(default_factory=list)
    _clean: Callable[[str], str] = str

    def add(self, found: Collected, memory: Memory, stdout: str | None) -> None:
        """Add a launch. `stdout` is its standard output, if that was kept apart."""
        own = {p: record for p in found.processes if (record := p.last("measured"))}
        peaks = Counter({"memory": memory.peak({p.pid: one["peak"] for p, one in own.items()})})
        self._clean = found.clean
        by_rank: dict[int, list[Record]] = defaultdict(list)
        for process, record in own.items():
            if process.rank is not None:
                by_rank[record["rank"]].append(record)
        for records in by_rank.values():
            mine: Counter[str] = Counter()  # a rank's processes may follow one another
            for record in records:
                mine |= {f"gpu-memory:{gpu}": size for gpu, size in record["gpus"]}
                self._sums.update(record["counts"])
            peaks.update(mine)
        self._peaks |= peaks
        self._add_times([p for p in own if p.top and p.rank is not None])
        for rank in sorted(by_rank):
            self._add_printed(rank, by_rank[rank], stdout if len(by_rank) == 1 else None)
        if not by_rank:
            self._stdout += self._lines(stdout or "")

    def costs(self) -> dict[str, float]:
        costs = {name: value for name, value in (self._sums | self._peaks).items() if value}
        costs |= {name: self._sums[name] for name in ("time", "import-time") if name in self._sums}
        if gpus := [size for name, size in self._peaks.items() if name.startswith("gpu-memory:")]:
            costs["gpu-memory"] = max(gpus)
        if "operators" in costs:  # they were counted, so none is a result
            costs = dict.fromkeys(("collectives", "collective-bytes"), 0) | costs
        steps = [values for (_, name), values in self._series.items() if name == "step-time"]
        rounded = {name: round(float(value), 6) for name, value in costs.items()}
        return rounded | {"step-time": max(map(statistics.median, steps))} if steps else rounded

    def series(self) -> tuple[Series, ...]:
        most = _LIMITS[bool(self.job.repro.compare)][1]
        return tuple(
            Series(name, rank, tuple(map(float, values[:most])))
            for (rank, name), values in self._series.items()
        )

    def output(self) -> tuple[str, ...]:
        lines = [*map(output.without_times, self._stdout or self._stderr)]
        return output.shortened(lines, _LIMITS[bool(self.job.repro.compare)][0])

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

    def _add_printed(self, rank: int, records: Sequence[Record], stdout: str | None) -> None:
        printed = self._lines("".join(record["stdout"] for record in records))
        errors = self._lines(output.without_warnings("".join(one["stderr"] for one in records)))
        shown = printed if stdout is None else self._lines(stdout)
        label = f"[rank {rank}] " if rank else ""
        self._stdout += [label + line for line in shown]
        self._stderr += [label + line for line in errors]
        # Of two sources with one name, the later has more digits.
        named = output.numbers(errors, False) | output.numbers(printed, True)
        named = dict([*(named | output.numbers(shown, True)).items()][:_MOST_NAMES])
        for source in ("wandb", "trainer", "steps"):
            logged: dict[str, list[float]] = defaultdict(list)
            for name, values in (i for one in records for i in one["series"][source].items()):
                logged[name] += values
            named |= logged
        for name, values in named.items():
            self._series[rank, name] += values

    def _lines(self, text: str) -> list[str]:
        lock = self.job.trial.lock
        versions = lock.versions | {"python": lock.python.version}
        return list(output.steady_lines(self._clean(text), versions, self.began))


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
