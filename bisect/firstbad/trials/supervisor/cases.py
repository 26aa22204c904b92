"""Read how each test of a launch ended, with the failure behind it."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from firstbad.model.evidence import Case, Ending, Evidence, RankEvidence
from firstbad.trials.supervisor.chains import of_record
from firstbad.trials.supervisor.failures import endings
from firstbad.trials.supervisor.processes import Process

_WEIGHT = {Ending.STOPPED: -1, Ending.SKIP: 0, Ending.OK: 1}
"""A test may end several times: in its teardown, on each rank, in each launch. A failure wins.
One that its process never got to is `STOPPED`."""
_LONGEST_TRACEBACK = 6000
_OF_PYTEST = re.compile(r'^  File "site-packages/(_pytest|pluggy)/.*\n(    .*\n)*', re.MULTILINE)


@dataclass
class Cases:
    """Adds up the launches of one probe."""

    by_id: dict[str, Case] = field(default_factory=dict)
    failures: list[RankEvidence] = field(default_factory=list)

    def add(self, processes: Sequence[Process], folder: Path, clean: Callable[[str], str]) -> None:
        for process in processes:
            for case in self._of(process, folder / f"{process.pid}.cases", clean):
                known = self.by_id.get(case.id)
                if not known or _WEIGHT.get(case.ending, 2) > _WEIGHT.get(known.ending, 2):
                    self.by_id[case.id] = case

    def _of(self, process: Process, path: Path, clean: Callable[[str], str]) -> Iterator[Case]:
        ended: dict[str, Case] = {}
        raised: dict[str, int] = {}
        running, planned = None, []
        for id, event, *more in _lines(path):
            if event == "started":
                running = id
            elif event == "planned":
                planned += more[0]
            elif event == "raised":
                raised.setdefault(id, more[0])
            elif id not in ended or _WEIGHT.get(event, 2) > _WEIGHT.get(ended[id].ending, 2):
                ended[id] = Case(clean(id), Ending(event), is_group=more[0])
        records = {record["number"]: record for record in process.all("test")}
        places: dict[int | None, int] = {}
        for id, case in ended.items():
            if case.ending is Ending.EXCEPTION and (number := raised.get(id)) not in places:
                found = of_record(records[number], process.rank) if number in records else []
                unknown = RankEvidence(
                    process.rank, Ending.EXCEPTION, "Failed", "it raised nothing"
                )
                places[number] = self._keep(next(iter(found), unknown))
            yield replace(case, failure=places[number]) if case.ending is Ending.EXCEPTION else case
        if running is not None and running not in ended:  # it took its process with it
            how = endings(replace(process, records=_without_tests(process)), clean)[0]
            if not how.failed:
                how = RankEvidence(process.rank, Ending.EXIT, "Exit", "it ended its process")
            ended[running] = Case(clean(running), how.ending, failure=self._keep(how))
            yield ended[running]
        if running is not None:
            seen = Evidence((), cases=tuple(ended.values()))
            left = (clean(id) for id in planned if id not in ended)
            yield from (Case(id, Ending.STOPPED) for id in left if not seen.case(id))

    def _keep(self, failure: RankEvidence) -> int:
        self.failures.append(replace(failure, traceback=_without_runner(failure.traceback)))
        return len(self.failures) - 1


def _without_tests(process: Process) -> list[Any]:
    return [record for record in process.records if record["kind"] not in ("test", "tests")]


def _without_runner(traceback: str) -> str:
    return _OF_PYTEST.sub("", traceback)[-_LONGEST_TRACEBACK:]


def _lines(path: Path) -> Iterator[Any]:
    with contextlib.suppress(FileNotFoundError), path.open() as lines:
        yield from (json.loads(line) for line in lines if line.endswith("\n"))
