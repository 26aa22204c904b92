"""Read what a probe printed: its lines without what tells of this one run, and its numbers."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from firstbad.model.digests import digest
from firstbad.model.measure import ANYTHING, NUMBER, cost_named
from firstbad.model.text import printable

_LONGEST_LINE = 2000
_BAR = re.compile(r"\d%\|.*\||\[[\d:]+[<,].*(it/s|s/it|/s)\b|[━█▏▎▍▌▋▊▉]{3}|\[[=>.]{8,}\]")
_WARNING = re.compile(r"^\S+:\d+: \w*Warning: .*\n(  .*\n)?", re.MULTILINE)
_ADDRESS = re.compile(r"\b0x[0-9a-f]{9,}\b|\btmp[a-z0-9_]{8}\b")
_CLOCK = re.compile(r"(?<![\d:])(\d\d):(\d\d)(:\d\d([.,]\d+)?)?(?![\d:])")
_EPOCH = re.compile(r"(?<![\d.])\d{10}(\.\d+|\d{3})?(?!\d)")
_DURATION = re.compile(
    r"(?<![\w.])(\d+\.\d+ ?(s|secs?|seconds?|min)|[\d.]+ ?([mµun]s|\w{1,8}/s(ec)?|s/it))\b"
)
_NAMED = re.compile(
    r"(?<![\w./-])(?P<name>(?i:(?:train|training|val|valid|validation|eval|test) )?"
    r"""[A-Za-z][\w/.@-]{0,60})(?:['"]?\s{0,3}(?P<joint>[=:])\s{0,8}|\s{1,8})"""
    rf"""(?:['"]|tensor\(\[?|np\.\w+\()?(?P<number>{NUMBER.pattern})"""
)


def steady_lines(text: str, versions: Mapping[str, str], since: float) -> Iterator[str]:
    """Leave out progress bars, and mask addresses, the time of day and the installed versions."""
    now = time.time()
    moments = [time.localtime(at) for at in (*range(int(since), int(now), 30), now)]
    minutes = {(at.tm_hour, at.tm_min) for at in moments}
    minutes |= {time.gmtime(time.mktime(at))[3:5] for at in moments}
    forms = ("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%Y%m%d")
    days = re.compile("|".join({time.strftime(form, at) for form in forms for at in moments}))
    for whole in text.replace("\r\n", "\n").split("\n"):
        line = printable(whole.rpartition("\r")[2][:_LONGEST_LINE]).rstrip()
        if line and not _BAR.search(line):
            line = _CLOCK.sub(
                lambda m: ANYTHING if (int(m[1]), int(m[2])) in minutes else m[0], line
            )
            line = _EPOCH.sub(
                lambda m: ANYTHING if since - 1 <= int(m[0][:10]) <= now else m[0], line
            )
            yield _without_versions(days.sub(ANYTHING, _ADDRESS.sub(ANYTHING, line)), versions)


def without_warnings(text: str) -> str:
    return _WARNING.sub("", text)


def numbers(lines: Iterable[str], whole_too: bool) -> dict[str, list[float]]:
    """Collect `loss 0.3`, `loss=0.3` and `'loss': 0.3`. Only if `whole_too`, also `step 3`."""
    found = defaultdict(list)
    for match in (match for line in lines for match in _NAMED.finditer(line)):
        if whole_too or match["joint"] or not match["number"].isdecimal():
            found[match["name"]].append(float(match["number"]))
    return found


def without_times(line: str) -> str:
    def masked(match: re.Match[str]) -> str:
        cost = cost_named(match["name"])
        is_time = cost and cost.timed and match["name"] != "memory"
        return match[0].removesuffix(match["number"]) + ANYTHING if is_time else match[0]

    return _NAMED.sub(masked, _DURATION.sub(ANYTHING, line))


def shortened(lines: list[str], most: int) -> tuple[str, ...]:
    """Keep the head and the tail, and a digest of the rest with its numbers rounded."""
    if len(lines) <= most:
        return tuple(lines)
    middle = "\n".join(lines[most // 2 : -most // 2])
    rounded = re.sub(r"\d*\.\d{4,}(e[-+]?\d+)?", lambda found: f"{float(found[0]):.3g}", middle)
    summary = f"[{len(lines) - most} more lines, with the digest x{digest(rounded)[:12]}]"
    return (*lines[: most // 2], summary, *lines[-most // 2 :])


def _without_versions(line: str, versions: Mapping[str, str]) -> str:
    for name, version in versions.items():
        if version in line:
            # One that looks like a number may be a result, unless the line says otherwise.
            told = re.search(rf"(?i)version|{name.replace('-', '[-_]')}", line)
            if told or version.count(".") > 1 or (line == version and "." in version):
                spelled = rf"(?<![\d.]){re.escape(version)}(\+[\w.]+)?(?!\.?\d)"
                line = re.sub(spelled, ANYTHING, line)
    return line
