"""From a process and its descendants to its failures, each with the chain of what is behind it."""

import re
import signal
from collections.abc import Callable, Sequence
from dataclasses import replace

from firstbad.model.evidence import MISMATCH, SKIP_CODE, Cause, Ending, RankEvidence, Via
from firstbad.trials.supervisor.readers import collectives, printed
from firstbad.trials.supervisor.readers.chains import behind, frames_of, of_chain, of_record
from firstbad.trials.supervisor.readers.processes import Process, Record

_MOST = 50
_MOST_ASIDES = 10
_NO_TESTS = (0, 5)
"""The exit codes of pytest and unittest when no test ran."""

_OF_A_CHILD = re.compile(
    r"(CalledProcess|ChildFailed|TerminatedWorker|ChildProcess)Error$|BrokenProcessPool$"
    r"|Process(Exited|Raised)Exception$"
)
_NAMES_AN_EXIT = re.compile(r"(?i)return_?code|exit ?_?(code|status)|exited|\.wait\(|system\(")

Clean = Callable[[str], str]
_Other = tuple[Via, RankEvidence, bool]
"""A failure beside a process's own, and whether it may be the real one."""


def endings(process: Process, clean: Clean) -> list[RankEvidence]:
    """Say how a process ended. Where tests, children or a group failed, there is one for each."""
    rank, code = process.rank, process.code
    if ran_no_test(process) and code in _NO_TESTS:
        return [RankEvidence(rank, Ending.SKIP, "Skip", "no test ran")]
    if code == 0:
        return [_ended_well(process)]
    if code == SKIP_CODE:
        return [RankEvidence(rank, Ending.SKIP, "Exit", str(code), frames_of(process.last("exit")))]
    if process.last("mismatch"):
        return collectives.endings(process.last("mismatch"))
    # A hang may well be inside a harmless `except`, so there a recovered exception is no cause.
    raised = [r for r in process.all("exception") if not (r["recovered"] and process.hung)]
    if raised:
        error = min(raised, key=lambda record: record["recovered"])
        output = error["chains"][0][0].get("output") or clean(process.output)
        own = of_record(error, rank)
    elif code is None and not process.hung:
        frames = printed.stack(process.dump, crashed=False)
        return [RankEvidence(rank, Ending.STOPPED, frames=frames, traceback=process.dump)]
    else:
        output = clean(process.output)
        own = _without_exception(process, output)
    return [whole for one in own for whole in _with_others(one, process, output, clean)][:_MOST]


def _ended_well(process: Process) -> RankEvidence:
    """Keep where it exited if that was within the repro, or may have been."""
    call = process.last("left")
    frames = frames_of(call)
    if call and (not frames or any(frame.in_repro for frame in frames)):
        return RankEvidence(process.rank, Ending.OK, "Exit", "0", frames)
    return RankEvidence(process.rank, Ending.OK)


def ran_no_test(process: Process) -> bool:
    runs = process.all("tests")
    ran = any(run["ran"] for run in runs)
    return bool(runs) and not ran and not process.all("test")


def _without_exception(process: Process, output: str) -> list[RankEvidence]:
    """Describe a hang, a crash or an exit."""
    rank, code, dump = process.rank, process.code, process.dump
    if code is None:
        text = f"{dump}\nTimeout\n".lstrip()
        return [RankEvidence(rank, Ending.TIMEOUT, "Timeout", "", printed.stack(dump, False), text)]
    if code < 0:
        name, frames = _signal_name(-code), printed.stack(dump, True)
        text = f"{dump}\nSignal: {name}\n".lstrip()
        crash = RankEvidence(rank, Ending.SIGNAL, "Signal", name, frames, text, process.ended)
        if name != "SIGABRT":
            return [crash]
        if said := printed.native_message(output):
            cause = Cause("Signal", f"{name}: {said}", frames, Via.NATIVE, direct=True)
            return [replace(crash, causes=(cause,), traceback=f"{said}\n{text}")]
        return [_with_last_line(crash, process, output)]
    call = process.last("exit")
    frames, said = frames_of(call), call.get("text", "")
    text = "\n".join(filter(None, [printed.frame_lines(frames), said, f"Exit: {code}\n"]))
    causes = (Cause("SystemExit", said, frames, Via.FROM, direct=True),) if said else ()
    exited = RankEvidence(rank, Ending.EXIT, "Exit", str(code), frames, text, process.ended)
    return [replace(exited, causes=causes)]


def _with_others(
    own: RankEvidence, process: Process, output: str, clean: Clean
) -> list[RankEvidence]:
    """Put behind a process's own ending the failure that best explains it, and then the rest."""
    call = process.last("exit") if own.ending is Ending.EXIT else process.last("exception")
    handled = _described([call["handled"]] if call.get("handled") else [], own)
    outers = [behind(own, error, Via.HANDLING, True) for error in handled] or [own]
    of_child = _stands_for_a_child(outers[0])
    children = _of_children(process, own, output, clean)
    if of_child and (skip := next((e for e in children if e.ending is Ending.SKIP), None)):
        return [skip]
    tests = [(r["runner"], e) for p in _runners(process) for r, e in _each(p, "test")]
    if own.ending is Ending.EXIT and tests:
        # pytest's exit code says no more than its failures do.
        found = [e if by == "pytest" else behind(own, e, Via.TEST, True) for by, e in tests]
        return found + [behind(own, e, Via.CHILD, True) for e in children if _crashed(e)]
    # The program's own check, or its exit, may only be how it noticed another failure.
    noticed = of_child or (outers[0].real.in_repro and own.ending is not Ending.TIMEOUT)
    seen = _described(call.get("seen", [])[::-1], own) if noticed else []
    known = {cause.error for cause in outers[0].chain}
    others = [
        *((Via.CHILD, e, of_child) for e in children if e.failed),
        *((Via.THREAD, e, noticed and not handled) for _, e in _each(process, "thread")),
        *((Via.LOGGED, e, of_child and own.ending is Ending.EXIT and not handled) for e in seen),
    ]
    others = [one for one in others if one[0] is not Via.LOGGED or one[1].error not in known]
    explained = [whole for one in outers for whole in _explained(one, others)]
    return [_with_printed(one, process, output) if noticed else one for one in explained]


def _explained(outer: RankEvidence, others: Sequence[_Other]) -> list[RankEvidence]:
    """Take for real a failure in a library before any other, and of children each one."""
    quotes_a_child = outer.type.endswith("ProcessRaisedException")
    if mismatches := [o for o in others if (o[2] or quotes_a_child) and _is_of_a_mismatch(o[1])]:
        if quotes_a_child:  # which child ended first is chance, and each has its own account
            outer = replace(outer, message=outer.message.partition(printed.TRACEBACK)[0], causes=())
        return [behind(outer, failure, via, True) for via, failure, _ in mismatches]
    likeliest = sorted((o for o in others if o[2]), key=lambda o: not _in_a_library(o[1]))
    chosen = likeliest[:1]
    if chosen and chosen[0][0] is Via.CHILD:
        alike = _in_a_library(chosen[0][1])
        chosen = [o for o in likeliest if o[0] is Via.CHILD and _in_a_library(o[1]) == alike]
    found = [behind(outer, failure, via, True) for via, failure, _ in chosen] or [outer]
    for via, failure, _ in [other for other in others if other not in chosen][:_MOST_ASIDES]:
        found = [behind(one, failure, via, False) for one in found]
    return found


def _is_of_a_mismatch(failure: RankEvidence) -> bool:
    return failure.real.type == MISMATCH or failure.follows_a_mismatch


def _in_a_library(failure: RankEvidence) -> bool:
    return _crashed(failure) or any(
        f.file.startswith("site-packages/") for f in failure.real.frames
    )


def _described(records: Sequence[Record], own: RankEvidence) -> list[RankEvidence]:
    return [one for record in records for one in of_record({**record, "time": own.time}, own.rank)]


def _each(process: Process, kind: str) -> list[tuple[Record, RankEvidence]]:
    records = process.all(kind)[:_MOST]
    return [(record, one) for record in records for one in of_record(record, process.rank)]


def _runners(process: Process) -> list[Process]:
    """List a test runner and its workers, which exit 0 whatever their tests do."""
    if not process.all("tests"):
        return [process]
    return [process, *(child for child in process.children if not child.all("tests"))]


def _of_children(
    process: Process, own: RankEvidence, output: str, clean: Clean
) -> list[RankEvidence]:
    """List how the last children to fail did. It went on after earlier ones, so it handled them."""
    failing = []
    for child in process.children:
        crashed = child.code is not None and child.code < 0
        in_time = crashed or child.hung or not own.time or _failed_at(child) <= own.time
        # Programs such as git and nvidia-smi are asked questions, and exit 1 for no.
        if (child.code or child.hung) and in_time and (child.records or crashed):
            failing.append(replace(child, output=output))
    latest = max((child.began for child in failing if not child.hung), default=0.0)
    together = (
        child
        for child in failing
        if child.hung or child.ended >= latest or child.code == -signal.SIGKILL
    )
    return [one for child in together for one in endings(child, clean)]


def _failed_at(child: Process) -> float:
    said = child.all("exception") + child.all("exit")
    return min((record["time"] for record in said), default=child.ended)


def _stands_for_a_child(failure: RankEvidence) -> bool:
    """Whether an error says only that something else went wrong, which may be a child."""
    real = failure.real
    if real.type in ("Exit", "SystemExit") or _OF_A_CHILD.search(real.type):
        return True
    line = real.frames[-1].code if real.frames else ""
    return real.type != "Timeout" and bool(_NAMES_AN_EXIT.search(f"{line} {real.message[:300]}"))


def _crashed(failure: RankEvidence) -> bool:
    return failure.ending is Ending.SIGNAL


def _with_printed(failure: RankEvidence, process: Process, output: str) -> RankEvidence:
    """Fall back on the output, where nothing recorded explains an exit or a child's."""
    if not _stands_for_a_child(failure):
        return failure if _in_a_library(failure) else _with_errors_printed(failure, process, output)
    captured = any(r["chains"][0][0].get("output") for r in process.all("exception"))
    known = {cause.type for cause in failure.chain}
    chains = [chain for chain in printed.tracebacks(output) if chain[0].type not in known]
    # A shared log also has the tracebacks of those above it, and of those before it.
    if not (chains and _lost_sight_of_a_child(process) and (process.own_log or captured)):
        explained = failure.real.type == "SystemExit"
        failure = failure if explained else _with_last_line(failure, process, output)
        return _with_errors_printed(failure, process, output)
    text = output[output.rfind(printed.TRACEBACK, 0, output.rfind(chains[-1][0].type)) :][:10_000]
    return behind(failure, of_chain(chains[-1], failure.rank, text, failure.time), Via.LOGGED, True)


def _with_errors_printed(failure: RankEvidence, process: Process, output: str) -> RankEvidence:
    """Add the errors that the program caught and printed."""
    if not process.own_log and (not process.top or process.last("start").get("world", 1) > 1):
        return failure  # its log has those of others too
    known = tuple(cause.type.rpartition(".")[2] for cause in failure.chain if cause.type)
    lines = (line for line in printed.error_lines(output) if not line.startswith(known))
    hints = (Cause("", line, via=Via.OUTPUT) for line in lines)
    return replace(failure, causes=(*failure.causes, *hints))


def _lost_sight_of_a_child(process: Process) -> bool:
    """Whether one may have failed that left no records, as with an environment of its own."""
    return not process.records or any(c.code and not c.records for c in process.children)


def _with_last_line(failure: RankEvidence, process: Process, output: str) -> RankEvidence:
    own_log = process.own_log and failure.ending is not Ending.EXCEPTION
    if not (line := printed.last_line(output, own_log)):
        return failure
    text = f"Its last output: {line}\n{failure.traceback}"
    return replace(
        failure, causes=(*failure.causes, Cause("", line, via=Via.OUTPUT)), traceback=text
    )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return str(number)
