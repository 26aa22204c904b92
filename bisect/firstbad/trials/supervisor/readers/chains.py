"""Chains of causes: read from what a process recorded, and joined one behind another."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from firstbad.model.evidence import Cause, Ending, Frame, RankEvidence, Via
from firstbad.trials.supervisor.readers import printed
from firstbad.trials.supervisor.readers.processes import Record

_PLUMBING = re.compile(r"(CancelledError|Stop(Async)?Iteration|GeneratorExit|SystemExit)$")

_AND_THEN = {
    Via.CHILD: "That was in a child process. Its parent:",
    Via.THREAD: "That was in a thread. The main thread:",
    Via.HANDLING: "While handling that, the program exited:",
    Via.LOGGED: "That was logged. Then the program ended:",
    Via.TEST: "That was a test's failure. Its runner:",
}


def of_record(record: Record, rank: int | None) -> list[RankEvidence]:
    """Read an exception that a process described."""
    found, text = [], printed.without_our_lines(record["traceback"])
    for links in record["chains"]:
        chain = [Cause(c["type"], c["message"], frames_of(c), Via(c["via"])) for c in links]
        ended = of_chain(_with_remote(chain), rank, text, record.get("time", 0.0))
        found.append(replace(ended, recovered=record.get("recovered", False)))
    return found


def of_chain(chain: Sequence[Cause], rank: int | None, text: str, time: float) -> RankEvidence:
    """Describe an exception, and mark the causes that the one before each only passes on."""
    outer, marked, direct = chain[0], [], True
    for before, cause in pairwise(chain):
        direct = direct and _passes_on(before, cause)
        marked.append(replace(cause, direct=direct))
    ended = RankEvidence(rank, Ending.EXCEPTION, outer.type, outer.message, outer.frames)
    return replace(ended, traceback=text, time=time, causes=tuple(marked))


def behind(outer: RankEvidence, inner: RankEvidence, via: Via, direct: bool) -> RankEvidence:
    """Join two failures. If `direct`, the inner one is the real one."""
    head = Cause(inner.type, inner.message, inner.frames, via, direct)
    first = [cause for cause in outer.causes if cause.direct]
    rest = [cause for cause in outer.causes if not cause.direct]
    deeper = [replace(cause, direct=direct and cause.direct) for cause in inner.causes]
    joined = replace(outer, causes=(*first, head, *deeper, *rest))
    joined = replace(joined, traceback=f"{inner.traceback}\n{_AND_THEN[via]}\n\n{outer.traceback}")
    if not direct:
        return joined
    rank = inner.rank or outer.rank or inner.rank
    return replace(joined, time=inner.time, rank=rank, beside=inner.beside)


def _with_remote(chain: Sequence[Cause]) -> list[Cause]:
    """Read the traceback that a pool, a data loader or a test loader put into a message."""
    *outers, last = chain
    remote = printed.tracebacks(last.message) if printed.TRACEBACK in last.message else []
    if not remote:
        return list(chain)
    head, *deeper = remote[-1]
    if outers and last.type.endswith("RemoteTraceback"):  # the one before is that same exception
        *outers, last = outers
        return [*outers, replace(last, frames=(*last.frames, *head.frames)), *deeper]
    return [*chain, replace(head, via=Via.FROM), *deeper]


def _passes_on(outer: Cause, inner: Cause) -> bool:
    if _PLUMBING.search(inner.type):
        return False
    if inner.via is Via.HANDLING and not inner.frames:  # the CPU's, which virtual GPUs reworded
        return False
    if inner.via is not Via.HANDLING or outer.in_repro:
        return True
    # A library may have gone on to a fallback, or put a lookup's error into better words.
    places = [(f.file, f.function) for f in (*outer.frames[-1:], *inner.frames[:1])]
    return outer.type in ("RuntimeError", "Exception") and len(set(places)) == 1


def frames_of(record: Record) -> tuple[Frame, ...]:
    return printed.without_ours([Frame(*frame) for frame in record.get("frames", ())])
