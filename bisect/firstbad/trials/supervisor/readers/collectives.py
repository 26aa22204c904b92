"""Read the ranks' journals of collectives: where they disagreed, and which was each one's last."""

import re
import signal
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from firstbad.model.basics.text import one_line
from firstbad.model.evidence import AFTER, MISMATCH, THEN, Cause, Ending, Frame, RankEvidence, Via
from firstbad.trials.supervisor.readers.chains import of_record
from firstbad.trials.supervisor.readers.printed import frame_lines
from firstbad.trials.supervisor.readers.processes import Process, Record, json_lines


def endings(record: Record) -> list[RankEvidence]:
    """Describe a mismatch on virtual GPUs, and then the error that the rank went on into.

    Each shows the other. But the mismatch has no cause, so what follows is never its signature.
    """
    first = _mismatch(record)
    later = [one for error in record["later"] for one in of_record(error, error["rank"])]
    if not later:
        return [first]
    cause = Cause(MISMATCH, first.message, first.frames, Via.EARLIER)

    def both(error: RankEvidence) -> str:
        went_on = f"NCCL may hang there, or carry on. Rank {error.rank} carried on, into this:"
        return f"{first.traceback}\n{went_on}\n\n{error.traceback}"

    after = AFTER + first.error.splitlines()[0]
    own = (
        replace(error, causes=(*error.causes, cause), traceback=both(error), beside=after)
        for error in later
        if error.rank == first.rank
    )
    then = THEN + one_line(later[0].error, 300)
    return [replace(first, traceback=both(later[0]), beside=then), *own]


def _mismatch(record: Record) -> RankEvidence:
    """Describe a rank that met a peer in another collective, or one that had ended."""
    calls = sorted(record["calls"], key=lambda call: call["rank"])
    who = [f"rank {call['rank']} called {_call(call)}" for call in calls]
    if len({call["channel"].partition(":")[0] for call in calls}) > 1:
        who[-1] += " in another group"
    if record["ended"]:
        who.append(f"rank {record['ended'][0]} had ended without it")
    places = [f"Rank {call['rank']} called it from {_place(call)}." for call in calls]
    message = "\n".join([", but ".join(who), *places])
    stacks = [
        f"Rank {call['rank']}, in {_call(call)}:\n{frame_lines(_frames(call))}" for call in calls
    ]
    text = "\n".join([*stacks, f"{MISMATCH}: {message}\n"])
    # Every rank tells it alike, so that the signature does not depend on which came first.
    frames, rank = _frames(calls[0]), record["rank"]
    return RankEvidence(rank, Ending.EXCEPTION, MISMATCH, message, frames, text, record["time"])


def note_last(processes: Sequence[Process], folder: Path) -> None:
    """Add its last collective to the dump of a rank that hung, and every rank's after an abort."""
    aborted = [process for process in processes if process.code == -signal.SIGABRT]
    for process in sorted(processes, key=lambda process: process.rank or 0):
        for last in deque(_journal(folder, process) if aborted or process.hung else (), maxlen=1):
            call = f"{_call(last)} from {_place(last)}"
            said = f"last collective, number {last['number'] + 1}: {call}"
            process.dump += f"Its {said}\n" if process.hung else ""
            for one in aborted:
                one.dump += f"Rank {last['rank']}'s {said}\n"


def with_mismatch(
    ranks: list[RankEvidence],
    processes: Sequence[Process],
    folder: Path,
    clean: Callable[[Record], Record],
) -> list[RankEvidence]:
    """On real GPUs nothing stops ranks that disagree, so put that behind whatever followed."""
    found = _first_mismatch(processes, folder) if any(rank.failed for rank in ranks) else None
    if not found:
        return ranks
    told = _mismatch(clean(found))
    cause = Cause(MISMATCH, told.message, told.frames, Via.NATIVE)

    def behind(rank: RankEvidence) -> RankEvidence:
        text = f"{MISMATCH}: {told.message}\n\n{rank.traceback}"
        return replace(rank, causes=(*rank.causes, cause), traceback=text)

    return [behind(rank) if rank.failed else rank for rank in ranks]


def _first_mismatch(processes: Sequence[Process], folder: Path) -> Record | None:
    # Each launcher's ranks have groups of their own.
    first: dict[int, dict[tuple[str, int], Record]] = defaultdict(dict)
    for process in processes:
        seen = first[process.last("start").get("parent", 0)]
        for call in (call for call in _journal(folder, process) if call["agreed"]):
            other = seen.setdefault((call["channel"], call["number"]), call)
            if other["agreed"] != call["agreed"] and other["rank"] != call["rank"]:
                return {"rank": call["rank"], "calls": [call, other], "ended": None, "time": 0.0}
    return None


def _journal(folder: Path, process: Process) -> Iterator[Record]:
    stacks: dict[int, object] = {}
    for call in json_lines(folder / f"{process.pid}.calls"):
        yield call | {"frames": stacks.setdefault(call["stack"], call.get("frames"))}


def _call(call: Record) -> str:
    return f"{call['name']} of {call['what']}" if call["what"] else str(call["name"])


def _frames(call: Record) -> tuple[Frame, ...]:
    return tuple(frame for frame in (Frame(*one) for one in call["frames"]) if not frame.is_ours)


def _place(call: Record) -> str:
    """Name the innermost caller outside torch."""
    frames = _frames(call)
    outside = [f for f in frames if not re.search(r"site-packages/torch/|^stdlib/", f.file)]
    frame = (outside or frames or [Frame("?", 0, "?")])[-1]
    return f"{frame.function} ({frame.file}:{frame.line})"
