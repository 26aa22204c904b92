"""Read failures out of text: dumped stacks, printed tracebacks and a native abort's last words."""

import re
import signal
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from firstbad.model.basics.text import printable
from firstbad.model.evidence import Cause, Frame, Via

_DUMPED_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_FATAL = {
    "Segmentation fault": signal.SIGSEGV,
    "Aborted": signal.SIGABRT,
    "Bus error": signal.SIGBUS,
    "Illegal instruction": signal.SIGILL,
    "Floating": signal.SIGFPE,
}

TRACEBACK = "Traceback (most recent call last):"
_PRINTED_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)(?:\n    (.*))?', re.MULTILINE)
_OUR_FRAMES = re.compile(
    r'^(  File "site-packages/firstbad/inside/.*\n(    .*\n)*)+'
    r'(  File "site-packages/torch/_ops\.py.*\n(    .*\n)*)?',
    re.MULTILINE,
)
_ERROR_LINE = re.compile(r"^([A-Za-z_][\w.]*)(?:: (.*))?$", re.MULTILINE)
_RANK_LABEL = re.compile(r"^\[rank\d+\]: ?", re.MULTILINE)

# Likeliest first: C++, NCCL's watchdog, then C's assert, glibc, glog, LLVM, Rust and Python.
_NATIVE = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^\s*what\(\): +(.+(?:\nnccl\w+Error: .*\nLast error:\n.*)?)",
        r"(Watchdog caught collective operation timeout.*|\bnccl\w+Error: .*)",
        r"(terminate called .*|\bAssertion [`'].{0,300} failed.*|^\w+\(\): (invalid|corrupted) .*"
        r"|double free .*|\bCheck failed: .*|LLVM ERROR: .*|\bpanicked at .*|Fatal Python error.*)",
    )
]
# With these a shell or a launcher takes over the log from a process that has ended.
_AFTERWARDS = re.compile(
    r"(^|\d +)Aborted\b|torch[./]distributed[./]elastic|^Traceback \(", re.MULTILINE
)


def read_dump(path: Path, most: int = 100_000) -> str:
    """Read the stacks that faulthandler wrote."""
    try:
        text = path.read_text(errors="replace")[:most]
    except FileNotFoundError:
        return ""
    # faulthandler escapes every character of a path that is not ASCII.
    escapes = re.compile(r"\\x([0-9a-f]{2})|\\u([0-9a-f]{4})")
    text = escapes.sub(lambda found: chr(int(found[1] or found[2], 16)), text)
    return text.partition("\nExtension modules:")[0]


def stack(dump: str, crashed: bool) -> tuple[Frame, ...]:
    """Read the thread that crashed, or else the main one, which faulthandler lists last."""
    threads = [block for block in dump.split("\n\n") if _DUMPED_FRAME.search(block)]
    current = [block for block in threads if crashed and "Current thread" in block]
    found = _DUMPED_FRAME.findall((current or threads or [""])[-1])
    return without_ours([Frame(file, int(line), name) for file, line, name in reversed(found)])


def threads(dump: str) -> list[Sequence[Frame]]:
    """Read every thread, with the instruments' frames, and the innermost frame first."""
    found = filter(None, map(_DUMPED_FRAME.findall, dump.split("\n\n")))
    return [[Frame(file, int(line), name) for file, line, name in one] for one in found]


def without_ours(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Leave out the instruments' frames, and the one through which they call an operator."""
    kept = []
    for before, frame in pairwise([Frame("", 0, ""), *frames]):
        if not (frame.is_ours or (before.is_ours and frame.file.endswith("/torch/_ops.py"))):
            kept.append(frame)
    return tuple(kept)


def frame_lines(frames: Sequence[Frame]) -> str:
    """Write frames as a traceback has them."""
    return "\n".join(
        f'  File "{f.file}", line {f.line}, in {f.function}\n    {f.code}' for f in frames
    )


def without_our_lines(traceback: str) -> str:
    return _OUR_FRAMES.sub("", traceback)


def fatal_signal(dump: str) -> int | None:
    return next((n for words, n in _FATAL.items() if f"Fatal Python error: {words}" in dump), None)


def tracebacks(text: str) -> list[list[Cause]]:
    """Read each traceback in a text as a chain of causes, the outermost first."""
    before, *blocks = _RANK_LABEL.sub("", text).split(f"{TRACEBACK}\n")
    chains: list[list[Cause]] = []
    for block in blocks:
        if error := _ERROR_LINE.search(block):
            found = _PRINTED_FRAME.findall(block[: error.start()])
            frames = tuple(Frame(file, int(line), *rest) for file, line, *rest in found)
            cause = Cause(error[1], error[2] or "", frames, Via.LOGGED)
            via = _joined_by(before.rstrip().rpartition("\n")[2])
            if via and chains:
                inner, *deeper = chains.pop()
                chains.append([cause, Cause(inner.type, inner.message, inner.frames, via), *deeper])
            else:
                chains.append([cause])
        before = block
    return chains


def error_lines(output: str) -> list[str]:
    """Find the last few exceptions that were printed without a traceback, each from its name on."""
    said = (line for line in output.splitlines() if not line.startswith("    "))
    found = (re.search(r"\b[A-Z]\w{0,60}(Error|Exception)[:(].{0,200}", line) for line in said)
    return [*dict.fromkeys(printable(match[0]) for match in found if match)][-5:]


def native_message(output: str) -> str:
    """Find what native code said as it gave up."""
    found = (pattern.search(output) for pattern in _NATIVE)
    return next((printable(match[1]).strip()[:1000] for match in found if match), "")


def last_line(output: str, own_log: bool) -> str:
    """Return the last line that a process wrote. In a shared log, that is a guess."""
    if not own_log and (taken_over := _AFTERWARDS.search(output)):
        output = output[: output.rfind("\n", 0, taken_over.start() + 1) + 1]
    return printable(next(reversed(output.strip().splitlines()), "")).strip()[:1000]


def _joined_by(sentence: str) -> Via | None:
    if sentence.startswith("The above exception was the direct cause"):
        return Via.FROM
    return Via.HANDLING if sentence.startswith("During handling of the above") else None
