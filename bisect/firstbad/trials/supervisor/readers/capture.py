"""Read what `capture` saw beside how the ranks ended: other failures, and how far a run got."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from firstbad.model.evidence import Device, Ending, Evidence, RankEvidence
from firstbad.trials.supervisor.readers import reach, remarks
from firstbad.trials.supervisor.readers.chains import of_record
from firstbad.trials.supervisor.readers.failures import endings
from firstbad.trials.supervisor.readers.processes import Process
from firstbad.trials.supervisor.readers.step import Reader, Step

_MOST_UNHEEDED = 20
_DEVICES = {"emulated": Device.EMULATED, "cuda": Device.CUDA}
"""By the kind of record that says that one was used."""


class Capture(Reader):
    def finish(self, run: Evidence, steps: Sequence[Step]) -> Evidence:
        for step in steps:
            processes, is_well = step.processes, all(r.ending is Ending.OK for r in step.ranks)
            said = map(step.clean, (*remarks.on_launch(self.job, processes), *step.idle))
            run = replace(
                run,
                device=next((_DEVICES[kind] for kind in _DEVICES if step.all(kind)), run.device),
                unheeded=run.unheeded + (_unheeded if is_well else _beside_tests)(processes),
                handled=run.handled + _handled(processes, step.ranks, step.clean),
                idle=run.idle or bool(step.idle),
                remarks=(*run.remarks, *said),
            )
        last, everyone = steps[-1], [process for step in steps for process in step.processes]
        unreached = tuple(map(last.steady, reach.unreached(self.job, last.processes, last.work)))
        return replace(run, imported=reach.imported(self.job, everyone), unreached=unreached)


def _unheeded(processes: Sequence[Process]) -> tuple[RankEvidence, ...]:
    """List what failed in a launch that exited 0: threads, the ranks' tests, and the import."""
    sound = [process for process in processes if process.code == 0]
    records = [(record, p.rank) for p in sound for record in p.all("thread")]
    records += [(record, p.rank) for p in sound for record in p.all("test") if p.top]
    found = [one for record, rank in records[:_MOST_UNHEEDED] for one in of_record(record, rank)]
    for process in (p for p in sound if p.top and p.last("unimported")):
        said = f"{process.last('unimported')['module']} could not be imported"
        found.append(RankEvidence(process.rank, Ending.EXCEPTION, "ImportError", said))
    return tuple(found)


def _beside_tests(processes: Sequence[Process]) -> tuple[RankEvidence, ...]:
    """List the threads that failed in a suite, whose exit code is that of its tests alone."""
    runners = [process for process in processes if process.all("test")]
    records = [(record, p.rank) for p in runners for record in p.all("thread")]
    return tuple(
        one for record, rank in records[:_MOST_UNHEEDED] for one in of_record(record, rank)
    )


def _handled(
    processes: Sequence[Process], ranks: Sequence[RankEvidence], clean: Callable[[str], str]
) -> tuple[RankEvidence, ...]:
    shown = {cause.error for rank in ranks for cause in rank.chain if cause.direct}
    failed = [process for process in processes if process.code and process.records]
    found = (one for process in failed[:_MOST_UNHEEDED] for one in endings(process, clean))
    return tuple(one for one in found if one.failed and one.real.error not in shown)
