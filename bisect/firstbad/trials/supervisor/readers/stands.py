"""Tell a hang or a crash of virtual GPUs from the program's, by where the processes stand."""

import re
import signal
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from firstbad.model.evidence import Frame
from firstbad.trials.supervisor.job import INSIDE
from firstbad.trials.supervisor.readers import printed
from firstbad.trials.supervisor.readers.processes import Process
from firstbad.trials.supervisor.readers.step import Step

Stack = Sequence[Frame]
"""Of one thread, the innermost frame first."""
Folders = Mapping[str, Path]
"""Where the files of frames are, by how their names start."""

_EMULATION = "site-packages/firstbad/inside/_firstbad/virtual/"
_WAITS_ON_PURPOSE = f"{_EMULATION}distributed/journal.py"
_KERNELS = ("site-packages/torch/_ops.py", "site-packages/triton/runtime/interpreter.py")
_C10D = "site-packages/torch/distributed/distributed_c10d.py"
_MAKES_A_GROUP = "_new_process_group_helper"
_ENDS_A_GROUP = ("destroy_process_group", "_shutdown_backend", "_abort_process_group")
_GAVE_UP = re.compile(r"^Timeout \([\d:.]+\)!$", re.MULTILINE)
"""How `faulthandler.dump_traceback_later` begins."""
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)

_MOSTLY_KERNELS = 0.7
"""Of the looks. A loop over small tensors, which no GPU would speed up much, has far fewer."""
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Stand:
    what: str
    is_sure: bool = True
    """If not, a failure that the user has described still counts."""
    is_unfinished: bool = False


def read(step: Step, site: Path) -> Stand | None:
    """Say how the emulation may have ended a launch, or kept it from ending."""
    if any(not record["ended"] for record in step.all("mismatch")):
        return None  # that is the failure, and what follows has made-up data
    folders = {"site-packages/firstbad/inside/": INSIDE, "site-packages/": site, "": step.work}
    dead = (one for one in step.processes if one.code and -one.code in _CRASHES)
    crashed = {one: _crashed(one, folders) for one in dead}
    gave_up = any(_entry(stack).file == _WAITS_ON_PURPOSE for stack in crashed.values())
    waited_for = (one for one in step.processes if one.hung or (gave_up and one.code is None))
    looks = {one: _looks(step, one, folders) for one in waited_for}
    for process, own in looks.items():
        has_gpus = process.top or process.all("emulated")
        if process.hung and has_gpus and (place := _stuck_in(process, own, looks)):
            return Stand(f"the emulation hung in {place}")
    if step.all("emulated") and any(map(_computes, looks.values())):
        limit = "a collective timed out" if gave_up else "the time was up; raise --timeout"
        what = f"the CPU was still at a GPU's work when {limit}"
        return Stand(what, is_unfinished=not gave_up)
    for process in (one for one in step.processes if one.code and _GAVE_UP.search(one.output)):
        look = _threads(step.clean(_GAVE_UP.split(process.output)[-1]), folders)
        stuck = _stuck_in(process, [look], {}) if look else None
        if place := "a CPU kernel" if _computes([look]) else stuck:
            return Stand(f"the program's watchdog found the emulation in {place}", is_sure=False)
    places = (_crashed_in(*one) for one in crashed.items())
    return next((Stand(f"the emulation crashed in {one}", False) for one in places if one), None)


def has_only_our_gloo(processes: Sequence[Process]) -> bool:
    """Whether gloo stands in for NCCL, and the program has not asked for it as well."""
    backends = [record["backend"] for process in processes for record in process.all("group")]
    return bool(backends) and all("nccl" in one and "gloo" not in one for one in backends)


def _looks(step: Step, process: Process, folders: Folders) -> list[list[Stack]]:
    """List, for each look at it, its threads. The main one is the last."""
    more = step.clean(printed.read_dump(step.folder / f"{process.pid}.looks", 10_000_000))
    dumps = [process.dump, *re.split(r"(?<!\n)\n(?=(?:Current t|T)hread 0x)", more)]
    return [threads for dump in dumps if (threads := _threads(dump, folders))]


def _stuck_in(
    process: Process, looks: Sequence[Sequence[Stack]], everyone: dict[Process, list[list[Stack]]]
) -> str | None:
    in_gloo = _has_our_gloo(process)
    if not looks:  # Python is gone, and C++ takes its groups apart
        return "gloo, as the process ended" if in_gloo and process.last("end") else None
    places = {_in_c10d(threads[-1]) for threads in looks}
    if in_gloo and places <= {*_ENDS_A_GROUP}:
        return "gloo, as its group was destroyed"
    if places == {_MAKES_A_GROUP} and "gloo" not in process.last("group").get("backend", "gloo"):
        # NCCL connects at the first collective, and gloo at once. A peer at large may be to blame.
        ranks = (own for one, own in everyone.items() if one.top and one.rank is not None)
        held = (_in_c10d(own[-1][-1]) or _entry(own[-1][-1]).is_ours for own in ranks if own)
        return "gloo, as its group was made" if all(held) else None
    own = [[*_in_own_code(threads)] for threads in looks]
    if not all(own):
        return None
    stacks = [stack for some in own for stack in some]
    functions = Counter((_entry(stack).file, _entry(stack).function) for stack in stacks)
    (file, function), count = functions.most_common(1)[0]
    runs_operators = any(frame.function == "_dispatch" for stack in stacks for frame in stack)
    is_stuck = count >= _NEARLY_ALL * len(looks) or not runs_operators
    return f"{function} ({file.removeprefix(_EMULATION)})" if is_stuck else None


def _in_own_code(threads: Sequence[Stack]) -> Iterator[Stack]:
    """Pick those that work for the program, in our code, and wait for no peer."""
    for stack in threads:
        entry = _entry(stack)
        is_the_programs = any(not one.is_ours and not _is_stdlib(one) for one in stack)
        waits = any(frame.file == _WAITS_ON_PURPOSE for frame in stack)
        is_own = entry.file.startswith(_EMULATION) and "real(" not in entry.code
        if is_own and is_the_programs and not waits:
            yield stack


def _computes(looks: Sequence[Sequence[Stack]]) -> bool:
    busy = sum(any(map(_in_a_kernel, threads)) for threads in looks)
    return bool(looks) and busy >= _MOSTLY_KERNELS * len(looks)


def _in_a_kernel(stack: Stack) -> bool:
    """Whether our code has called one, and that has not come back to the dispatch mode."""
    for at, frame in enumerate(stack):
        if frame.file.startswith(_EMULATION):
            return any(inner.file in _KERNELS for inner in stack[:at])
    return False


def _crashed(process: Process, folders: Folders) -> Stack:
    """Return the thread that crashed. Empty if Python does not know it."""
    blocks = (one for one in process.dump.split("\n\n") if "Current thread" in one)
    return next((stack for one in blocks for stack in _threads(one, folders)), ())


def _crashed_in(process: Process, stack: Stack) -> str | None:
    entry = _entry(stack)
    if process.all("emulated") and _in_a_kernel(stack):
        return "a CPU kernel"
    if entry.file.startswith(_EMULATION) and entry.file != _WAITS_ON_PURPOSE:
        is_passed_on = "real(" in entry.code
        return None if is_passed_on else f"{entry.function} ({entry.file.removeprefix(_EMULATION)})"
    if not _has_our_gloo(process):
        return None
    said = printed.native_message(process.output)
    is_gloos = "gloo" in said.lower() or "without an active exception" in said
    return "gloo" if is_gloos or not stack or _in_c10d(stack) else None


def _has_our_gloo(process: Process) -> bool:
    return any(record["backend"] != "gloo" for record in process.all("group"))


def _in_c10d(stack: Stack) -> str:
    """Name the function of torch's that makes or ends a group, if a thread is in its own code."""
    inner = stack[0] if stack else Frame("", 0, "")
    if inner.file == _C10D and inner.function in (_MAKES_A_GROUP, *_ENDS_A_GROUP):
        return inner.function
    # The group is freed with that function's variables, once its frame is gone.
    return _ENDS_A_GROUP[0] if f"{_ENDS_A_GROUP[0]}(" in inner.code else ""


def _entry(stack: Stack) -> Frame:
    """Return the innermost frame that is not of the standard library."""
    return next(dropwhile(_is_stdlib, stack), Frame("", 0, ""))


def _is_stdlib(frame: Frame) -> bool:
    return frame.file.startswith(("stdlib/", "<frozen "))


def _threads(dump: str, folders: Folders) -> list[Stack]:
    """Read a dump, and the source of each thread's `_entry`, which a dump lacks."""
    return [
        [replace(one, code=_source(one, folders)) if one is _entry(stack) else one for one in stack]
        for stack in printed.threads(dump)
    ]


def _source(frame: Frame, folders: Folders) -> str:
    start = next(start for start in folders if frame.file.startswith(start))
    path = folders[start] / frame.file.removeprefix(start)
    lines = path.read_text(errors="replace").split("\n") if path.is_file() else []
    return "".join(lines[frame.line - 1 : frame.line])
