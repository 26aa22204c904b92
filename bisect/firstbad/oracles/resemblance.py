"""Compare two failures in full, also in what a signature leaves out.

A signature is weak where it masks a value or ignores a library's frames, since those drift. But
two bugs may differ in nothing else, and then the older one's release would get the blame.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum

from firstbad.model.evidence import Cause, Ending, Frame, RankEvidence, Via
from firstbad.oracles.fingerprint import Fingerprint, gist, is_own_check, steady

_CODE = re.compile(
    r"(?i)\b(?:\w*code|errno|error|status|signal|exit|http)\W{1,3}(-?\d{1,5})\b(?!\.\d)"
)
_FILE = re.compile(r"[/\\]([\w-]+)\.([A-Za-z]\w{0,10})\b(?![/\\])")
_DRAWN = re.compile(r"tmp\w{6,}|[0-9a-f]{8,}|\d+")
_FRACTION = re.compile(r"\d+\.\d+(e[-+]?\d+)?")
_RUNNERS = ("site-packages/_pytest/", "site-packages/pluggy/")


class Likeness(IntEnum):
    SAME = 0
    DOUBTFUL = 1
    DIFFERENT = 2


def likeness(one: RankEvidence, other: RankEvidence, learned: bool = True) -> Likeness:
    """Say whether two failures are one bug. Unless `learned`, the user's `expect` fits both."""
    if Ending.TIMEOUT in (one.ending, other.ending):
        # A hang is caught wherever it happens to be, but within one statement of the repro's.
        return Likeness.SAME if _place(one)[:1] == _place(other)[:1] else Likeness.DOUBTFUL
    return max(_differences(one, other, learned), default=Likeness.SAME)


def _differences(one: RankEvidence, other: RankEvidence, learned: bool) -> Iterator[Likeness]:
    first, second = one.real, other.real
    frames = _in_library(one), _in_library(other)
    elsewhere = _apart(frames[0][-1:], frames[1]) and _apart(frames[1][-1:], frames[0])
    by_other_way = _apart(*frames) and _apart(*reversed(frames))
    in_kind = Likeness.DIFFERENT if elsewhere else Likeness.DOUBTFUL
    texts = gist(first.message), gist(second.message)

    words = [(_name(real), steady(real.message)) for real in (first, second)]
    if words[0] != words[1] and Fingerprint.of(one).matches(other):
        # One's real failure is the other's wrapper, or the script's own check saw other values.
        yield Likeness.DOUBTFUL if learned or not is_own_check(first) else Likeness.SAME
    elif _name(first) != _name(second):
        yield in_kind
    elif is_own_check(first) and is_own_check(second):
        if _place(one) != _place(other) or (learned and len(set(map(_rounded, texts))) > 1):
            yield Likeness.DOUBTFUL
    elif steady(first.message) != steady(second.message):
        yield in_kind
    else:
        codes, files = [_CODE.findall(text) for text in texts], [_files(text) for text in texts]
        if all(codes) and codes[0] != codes[1]:
            yield Likeness.DIFFERENT
        if all(files) and files[0] != files[1]:
            kinds = [{extension for _, extension in named} for named in files]
            yield in_kind if kinds[0] != kinds[1] else Likeness.DOUBTFUL
        # The same words from other functions: a refactoring, unless the words say little.
        if by_other_way and (_is_stock(first) or _unnamed(texts[0]) != _unnamed(texts[1])):
            yield Likeness.DOUBTFUL
        if not elsewhere and _called_by_others(*frames):
            yield Likeness.DOUBTFUL
        lines = {frame.code for side in frames for frame in side[-1:] if frame.code}
        if (len(lines) > 1 and _is_stock(first)) or _details(first) != _details(second):
            yield Likeness.DOUBTFUL
    yield from _other_causes(one, other)


def _other_causes(one: RankEvidence, other: RankEvidence) -> Iterator[Likeness]:
    """Compare the wrappers, the causes that are not direct, and the hints in the output."""
    hints, asides, wrappers = [], [], []
    for rank in (one, other):
        hints.append({_said(c) for c in rank.causes if c.via is Via.OUTPUT})
        asides.append({_said(c) for c in rank.causes if not c.direct and c.via is not Via.OUTPUT})
        wrappers.append({_said(c) for c in [c for c in rank.chain if c.direct][:-1]})
    for pair in (hints, asides, wrappers):
        only = pair[0] - pair[1], pair[1] - pair[0]
        kinds = [{said.partition(":")[0] for said in side} for side in only]
        if all(only):
            in_kind = pair is asides and kinds[0].isdisjoint(kinds[1])
            yield Likeness.DIFFERENT if in_kind else Likeness.DOUBTFUL
        elif any(only) and pair is asides and one.real.in_repro:
            yield Likeness.DOUBTFUL  # the script's own check fails for two reasons


def _name(cause: Cause) -> str:
    return cause.type.rpartition(".")[2]


def _said(cause: Cause) -> str:
    return " ".join(
        [f"{_name(cause)}: {steady(cause.message)}", *_CODE.findall(gist(cause.message))]
    )


def _details(cause: Cause) -> list[str]:
    return [steady(line) for line in cause.message.splitlines() if line.strip()][1:5]


def _place(rank: RankEvidence) -> list[tuple[str, int]]:
    return [(frame.file, frame.line) for frame in rank.path if frame.in_repro]


def _in_library(rank: RankEvidence) -> list[Frame]:
    installed = (frame for frame in rank.real.frames if frame.file.startswith("site-packages/"))
    return [frame for frame in installed if not frame.file.startswith(_RUNNERS)]


def _apart(frames: Sequence[Frame], others: Sequence[Frame]) -> bool:
    """Whether a frame has no match: a function keeps its name, or if renamed, its line."""

    def name(frame: Frame) -> str:
        return frame.function.rpartition(".")[2].strip("_")

    names, lines = set(map(name, others)), {frame.code for frame in others if frame.code}
    return bool(others) and any(name(f) not in names and f.code not in lines for f in frames)


def _called_by_others(frames: Sequence[Frame], others: Sequence[Frame]) -> bool:
    """Whether one function raised both, as a shared check does, but for different callers."""
    ours, theirs = ([frame.function for frame in side] for side in (frames, others))
    if min(len(ours), len(theirs)) < 2 or ours[-1] != theirs[-1]:
        return False
    return ours[-2] not in theirs and theirs[-2] not in ours


def _is_stock(cause: Cause) -> bool:
    """Whether the words are the interpreter's, as in `division by zero`, or there are none."""
    own_words = bool(cause.frames and re.search(r"\b(raise|assert)\b", cause.frames[-1].code))
    return not (own_words and cause.message)


def _files(text: str) -> list[tuple[str, str]]:
    named = ((_DRAWN.sub("", stem), extension) for stem, extension in _FILE.findall(text))
    return [one for one in named if one[1] not in ("py", "so", "cpp", "cc", "cu", "h")]


def _unnamed(text: str) -> str:
    """Leave out the addresses and paths of a message, and keep its numbers."""
    return re.sub(r"0x[0-9a-f]+|\S*/\S*", "", text)


def _rounded(text: str) -> str:
    return _FRACTION.sub(lambda found: f"{float(found[0]):.1e}", _unnamed(text))
