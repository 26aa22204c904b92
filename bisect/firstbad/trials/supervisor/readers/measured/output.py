"""Read what a probe printed: its lines without what tells of this one run, and its numbers.

A log may have millions of lines. So each pattern runs over a block of them, and only where a quick
look has found that it may match.
"""

import functools
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from firstbad.model.basics.text import printable
from firstbad.model.measure import ANYTHING, NUMBER, TIMED_WORDS, cost_named

BLANK = "(blank line)"
_EMPTY = re.compile(r"^\n", re.MULTILINE)
_FIELDS, _LONGEST_LINE = 5000, 4 << 20
_FOLD = re.compile(rf"(?>.*?(?:[,;]|(?<=\d) )){{{_FIELDS}}}(?=.)")
"""Counts fields and not characters, so that more digits do not move the fold."""
_LONGEST_BAR = 2000
_BAR = re.compile(r"\d%\|.*\||\[\d+:[\d:]+[<,][^\]]{0,80}(s/it|/s)\b|[━█▏▎▍▌▋▊▉]{3}|\[[=>.]{8,}\]")
_OF_A_BAR = ("%|", "/s", "s/it", "=]", ">]", ".]", *"━█▏▎▍▌▋▊▉")
_PROGRESS = re.compile(r"\d ?(%|[kKMG]i?B\b)")
_WARNING = re.compile(r"^(?:\[\w+\]: ?)?\S+:\d+: \w*Warning: .*\n(  .*\n)?", re.MULTILINE)
_ADDRESS = re.compile(r"\b0x[0-9a-f]{9,}\b|\btmp[a-z0-9_]{8}\b")
_CLOCK = re.compile(r"(?<![\d:])(\d\d):(\d\d)(:\d\d([.,]\d+)?)?(?![\d:])")
_EPOCH = re.compile(r"(?<![\d.])\d{10}(\.\d+|\d{3})?(?!\d)")
_DURATION = re.compile(
    r"(?<![\w.])(\d++\.\d++ ?(s|secs?|seconds?|min)|[\d.]++ ?([mµun]s|\w{1,8}/s(ec)?|s/it))\b"
)
_OF_A_DURATION = re.compile(r"s(?:(?<=[\d /mµun]s)(?:ec|econd)?s?\b)|min\b")
_OF_THREE_PARTS = re.compile(r"\.\w+\.\w")
_NAMED = re.compile(
    r"[^\w./-](?=[A-Za-z])(?P<name>(?:(?i:train(?:ing)?|val(?:id(?:ation)?)?|eval|test) |)"
    r"""[A-Za-z][\w/.@-]{0,60}+)(?P<joint>['"]?[ \t]{0,3}+[=:][ \t]{0,8}+|[ \t]{1,8}+)"""
    rf"""(?=[-+.\d'"tnNiI])(?:['"]|tensor\(\[?|np\.\w+\()?(?P<number>{NUMBER.pattern})"""
    r"(?!:\d\d)"
)
"""It takes the character before a name too, so that it is tried nowhere else."""
_NO_RESULTS = re.compile(
    r"""^.*?(?:Warning: .*(?:\n {2,}\S.*)?|File ".*", line \d.*)""", re.MULTILINE
)
_PLACE = re.compile(r"(?i).*[./].*|cuda|cpu|xpu|mps|localhost|line|T\d\d")
"""Before a colon and a whole number: a file, a host, a device or an hour."""
_NO_NAME = re.compile(
    r"(?i)about|after|an|and|are|as|at|be|before|but|by|every|for|from|has|have|in|into|is|line|of"
    r"|on|only|or|over|pid|port|python|since|than|the|to|until|version|was|were|with|.*\."
)
"""Before a space and a number: the words of a sentence."""


def blocks(chunks: Iterable[str]) -> Iterator[str]:
    """Regroup a text into blocks of whole lines, with the very long ones folded."""
    held = ""
    for chunk in chunks:
        text = held + chunk
        end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
        last = text.rfind("\n", 0, max(end - 1, 0)) + 1
        if text.find("Warning: ", last, end) >= 0 and len(text) - last < _LONGEST_LINE:
            yield _folded(text[:last])  # the line that it quotes must come with it
            held = text[last:]
            continue
        whole, newline, held = _folded(text[end:]).rpartition("\n")
        yield _folded(text[:end]) + whole + newline
    if held:
        yield _folded(held) + "\n"


def with_blanks_named(block: str) -> str:
    """Tell the lines that the program left empty from those that a progress bar will leave."""
    return _EMPTY.sub(f"{BLANK}\n", block) if "\n\n" in f"\n{block}" else block


def lines_of(text: str) -> list[str]:
    return [*filter(None, map(str.rstrip, text.split("\n")))]


class Steady:
    """Leaves out progress bars, and masks addresses, the time of day and the installed versions."""

    def __init__(self, versions: Mapping[str, str], since: float) -> None:
        self._versions, self._since, self._now = versions, since, time.time()
        seconds = (*range(int(since) - 1, int(self._now), 30), int(self._now))
        moments = [time.localtime(at) for at in seconds]
        self._minutes = {
            time.strftime("%H:%M", at) for at in (*moments, *map(time.gmtime, seconds))
        }
        self._epochs = {str(at)[:7] for at in seconds}
        forms = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%Y%m%d")
        self._days = sorted({time.strftime(form, at) for form in forms for at in moments})

    def text(self, block: str) -> str:
        text = _without_progress(block)
        if not text.replace("\n", "").isprintable():
            text = printable(text)
        if any(minute in text for minute in self._minutes):
            text = _CLOCK.sub(lambda m: ANYTHING if m[0][:5] in self._minutes else m[0], text)
        if any(start in text for start in self._epochs):
            text = _EPOCH.sub(lambda m: ANYTHING if self._is_now(m[0]) else m[0], text)
        if "0x" in text or "tmp" in text:
            text = _ADDRESS.sub(ANYTHING, text)
        for day in self._days:
            text = text.replace(day, ANYTHING)
        has_long = bool(_OF_THREE_PARTS.search(text))
        for name, version in self._versions.items():
            if (has_long or version.count(".") < 2) and version in text:
                text = _without_version(text, name, version)
        return text

    def _is_now(self, epoch: str) -> bool:
        return self._since - 1 <= int(epoch[:10]) <= self._now


def without_warnings(text: str) -> str:
    return _WARNING.sub("", text) if "Warning: " in text else text


def numbers(text: str, whole_too: bool) -> dict[str, list[str]]:
    """Collect `loss 0.3`, `loss=0.3` and `'loss': 0.3`. Only if `whole_too`, also `step 3`."""
    if "Warning: " in text or 'File "' in text:
        text = _NO_RESULTS.sub("", text)
    found = defaultdict(list)
    kinds: dict[tuple[str, str, bool], bool] = {}
    for name, joint, number in _NAMED.findall(f"\n{text}"):
        kind = name, joint, number.isdecimal()
        if kind not in kinds:
            kinds[kind] = _is_a_series(*kind, whole_too)
        if kinds[kind]:
            found[name].append(number)
    return found


def without_times(text: str) -> str:
    def masked(match: re.Match[str]) -> str:
        is_time = _is_a_time(match["name"])
        return match[0].removesuffix(match["number"]) + ANYTHING if is_time else match[0]

    if _OF_A_DURATION.search(text):
        text = _DURATION.sub(ANYTHING, text)
    lowered = text.lower()
    if any(word in lowered for word in TIMED_WORDS):
        text = _NAMED.sub(masked, f"\n{text}")[1:]
    return text


@functools.lru_cache(maxsize=1024)
def _is_a_time(name: str) -> bool:
    cost = cost_named(name)
    return bool(cost and cost.timed and name != "memory")


def _is_a_series(name: str, joint: str, is_whole: bool, whole_too: bool) -> bool:
    if joint.isspace():
        return (whole_too or not is_whole) and not _NO_NAME.fullmatch(name)
    is_a_file = name.endswith((".py", ".cpp", ".cc", ".cu", ".c", ".h"))
    return not (is_a_file or (joint == ":" and is_whole and _PLACE.fullmatch(name)))


def _folded(text: str) -> str:
    if max(map(len, text.split("\n"))) <= _FIELDS:
        return text
    return "".join("\n".join(_pieces(line)) for line in re.split(r"([\r\n])", text))


def _pieces(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > _FIELDS:
        fold = _FOLD.match(line, start, start + _LONGEST_LINE)
        end = fold.end() if fold else start + _LONGEST_LINE
        if end >= len(line):
            break
        yield line[start:end]
        start = end
    yield line[start:]


def _without_progress(text: str) -> str:
    if "\r" in text:
        *overwritten, last = text.replace("\r\n", "\n").split("\r")
        text = "\n".join([*map(_unless_progress, overwritten), last])
    if not any(sign in text for sign in _OF_A_BAR):
        return text
    lines = text.split("\n")
    return "\n".join(line for line in lines if len(line) > _LONGEST_BAR or not _BAR.search(line))


def _unless_progress(text: str) -> str:
    before, _, line = text.rpartition("\n")
    return before if len(line) <= _LONGEST_BAR and _PROGRESS.search(line) else text


def _without_version(text: str, name: str, version: str) -> str:
    literal = re.escape(version)  # a pattern that starts with one is far quicker
    spelled = re.compile(rf"{literal}(?<![\d.]{literal})(\+[\w.]+)?(?!\.?\d)")
    if version.count(".") > 1:
        return spelled.sub(ANYTHING, text)
    # One that looks like a number may be a result, unless the words beside it say otherwise.
    telling = re.compile(rf"(?i)version|{name.replace('-', '[-_]')}")

    def masked(found: re.Match[str]) -> str:
        before = text[max(found.start() - 200, 0) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + 200].partition("\n")[0]
        is_alone = "." in version and not (before or after.strip())
        return ANYTHING if is_alone or telling.search(f"{before} {after}") else found[0]

    return spelled.sub(masked, text)
