"""Read how each test of a launch ended, with the failure behind it."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.model.evidence import WITHIN, Case, Ending, Evidence, RankEvidence
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.readers.chains import of_record
from firstbad.trials.supervisor.readers.failures import endings
from firstbad.trials.supervisor.readers.processes import Process, json_lines
from firstbad.trials.supervisor.readers.step import Reader, Step

_WEIGHT = {Ending.STOPPED: -1, Ending.SKIP: 0, Ending.OK: 1}
"""A test may end several times: in its teardown, on each rank, in each launch. A failure wins.
One that its process never got to is `STOPPED`."""
_LONGEST_TRACEBACK = 6000
_DRAWN = re.compile(r"\b0x[0-9a-f]+|\btmp\w{8}\b|\bpytest-\d+")
_ITSELF = "itself"
_Part = tuple[str | None, Ending, int | None]
"""A subtest's label, or None for the test's own body; how it ended; and its record's number."""
_OnRank = tuple[int | None, Case]
_OF_PYTEST = re.compile(r'^  File "site-packages/(_pytest|pluggy)/.*\n(    .*\n)*', re.MULTILINE)


class Cases(Reader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._by_id: dict[str, Case] = {}
        self._failures: list[RankEvidence] = []
        self._runs: Counter[tuple[str, int | None]] = Counter()
        """How often each rank has run each test."""

    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        return replace(run, cases=tuple(self._by_id.values()), failures=tuple(self._failures))

    def read(self, step: Step) -> None:
        found = [
            (process.rank, case)
            for process in step.processes
            for case in self._of(process, step.folder / f"{process.pid}.cases", step.steady)
        ]
        for rank, case in _stopped_once(found):
            self._runs[case.id, rank] += 1
            known, run = self._by_id.get(case.id), self._runs[case.id, rank]
            self._by_id[case.id] = _merged(known, case, run) if known else case

    def _of(self, process: Process, path: Path, clean: Callable[[str], str]) -> Iterator[Case]:
        ended: dict[str, Case] = {}
        parts: dict[str, list[_Part]] = defaultdict(list)
        running, planned = None, []
        for id, event, *more in json_lines(path):
            if event == "started":
                running = id
            elif event == "planned":
                planned += more[0]
            elif event == "raised":
                parts[id].append((more[1], Ending.EXCEPTION, more[0]))
            elif event == "subtest":
                parts[id].append((more[0], Ending(more[1]), None))
            elif id not in ended or _WEIGHT.get(event, 2) > _weight(ended[id]):
                ended[id] = Case(clean(id), Ending(event), is_group=more[0])
        records = {record["number"]: record for record in process.all("test")}

        @functools.cache
        def place(number: int | None) -> int:
            found = of_record(records[number], process.rank) if number in records else []
            unknown = RankEvidence(process.rank, Ending.EXCEPTION, "Failed", "it raised nothing")
            return self._keep(next(iter(found), unknown))

        for id, case in ended.items():
            if case.ending is not Ending.EXCEPTION:
                yield case
                continue
            first = next((number for _, _, number in parts[id] if number is not None), None)
            own = tuple(
                Case(case.id + WITHIN + label, ending, None if number is None else place(number))
                for label, ending, number in _labelled(parts[id], clean)
            )
            has_parts = len(own) > 1 and not case.is_group
            yield replace(case, failure=place(first), parts=own if has_parts else ())
        if running is not None and running not in ended:  # it took its process with it
            others = [one for one in process.records if one["kind"] not in ("test", "tests")]
            how = endings(replace(process, records=others), clean)[0]
            if not how.failed:
                how = RankEvidence(process.rank, Ending.EXIT, "Exit", "it ended its process")
            ended[running] = Case(clean(running), how.ending, failure=self._keep(how))
            yield ended[running]
        if running is not None:
            seen = Evidence((), cases=tuple(ended.values()))
            left = (clean(id) for id in planned if id not in ended)
            yield from (Case(id, Ending.STOPPED) for id in left if not seen.case(id))

    def _keep(self, failure: RankEvidence) -> int:
        self._failures.append(replace(failure, traceback=_without_runner(failure.traceback)))
        return len(self._failures) - 1


def _stopped_once(found: Sequence[_OnRank]) -> Iterator[_OnRank]:
    """Call a test stopped only if no process of its rank ran it: each worker of xdist plans all."""
    seen = {(rank, case.id) for rank, case in found if case.ending is not Ending.STOPPED}
    for rank, case in found:
        if case.ending is not Ending.STOPPED or (rank, case.id) not in seen:
            seen.add((rank, case.id))
            yield rank, case


def _weight(case: Case) -> int:
    return _WEIGHT.get(case.ending, 2)


def _labelled(
    parts: Sequence[_Part], clean: Callable[[str], str]
) -> Iterator[tuple[str, Ending, int | None]]:
    """Give each part a label that it has in every run, and that no other part has."""
    seen: Counter[str] = Counter()
    body = [] if any(label is None for label, _, _ in parts) else [(None, Ending.OK, None)]
    for given, ending, number in (*parts, *body):
        label = _DRAWN.sub("...", clean(given or _ITSELF))
        seen[label] += 1
        yield label + (f" #{seen[label]}" if seen[label] > 1 else ""), ending, number


def _merged(known: Case, case: Case, run: int) -> Case:
    """Keep the worse ending. A rank's later runs of a test, as with other flags, are its parts."""
    worse = max(known, case, key=_weight)
    if run == 1 or worse.is_group:
        return worse

    def parts_of(one: Case) -> tuple[Case, ...]:
        return one.parts or (replace(one, id=one.id + WITHIN + _ITSELF),)

    parts = {part.id: part for part in parts_of(known)}
    for part in (replace(part, id=f"{part.id} (run {run})") for part in parts_of(case)):
        parts[part.id] = max(parts.get(part.id, part), part, key=_weight)
    return replace(worse, parts=tuple(parts.values()))


def _without_runner(traceback: str) -> str:
    return _OF_PYTEST.sub("", traceback)[-_LONGEST_TRACEBACK:]
