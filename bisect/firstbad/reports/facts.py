"""What is said of an answer, worded once for the terminal, Markdown and HTML."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from firstbad.model.answers.bisection import Status
from firstbad.model.answers.culprits import Cure
from firstbad.model.answers.diff import Divergence, Lead
from firstbad.model.answers.upgrade import Hold
from firstbad.model.basics.text import one_line
from firstbad.model.evidence import MISMATCH
from firstbad.model.measure import Measure, spelled
from firstbad.model.packages.candidate import short
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Probe
from firstbad.model.repro import Repro
from firstbad.model.stand_ins import merged, miniatures_among
from firstbad.reports.answer import ABSENT, Answer, Blame, ShownCommit, ShownProbe

_EMULATED = (
    "The GPUs were emulated on CPU: the libraries' own code ran, with a stand-in for NCCL. "
    "These runs used no real GPU."
)
OF_THE_MINIATURE = "Any time, memory or loss here is the miniature's, and not the real model's."
_DIFF_LINES = 14
_AGREED = {
    "batch": "the batches",
    "initial weights": "the initial weights",
    "forward": "every layer's output",
    "loss": "the losses",
    "gradients": "the gradients",
    "update": "the updates",
}


@dataclass(frozen=True)
class Fact:
    label: str
    text: str | None
    more: str = ""
    """What a report adds, for a reader who does not know firstbad."""


def in_full(facts: Iterable[Fact]) -> list[tuple[str, str]]:
    """Return each fact that has something to say, as a report shows it."""
    lines = ((one.label, "; ".join(filter(None, [one.text, one.more]))) for one in facts)
    return [(_capitalised(label), text) for label, text in lines if text]


def _capitalised(label: str) -> str:
    return (label[0].upper() + label[1:]).replace("Gpu-", "GPU ")


def title(answer: Answer, script: Repro) -> str:
    if not (blame := answer.blame):
        return f"{script.title or script.name} ({script.package})"
    bad = answer.sides.get("bad")
    what = script.title or (
        answer.measure and f"A change in {answer.measure.name}: {answer.measure}"[:160]
    )
    what = f"{what}, in miniature" if answer.measure and script.miniature else what
    what = what or (bad and bad.error and _symptom(bad.error, bad.where, script)) or script.name
    if blame.first_bad == ABSENT:
        return f"{what} (without {blame.package})"
    if blame.first_bad:
        return f"{what} (regression in {blame.package} {blame.first_bad})"
    if blame.status == "range":
        first, *_, last = blame.candidates
        return f"{what} (regression in one of {blame.package} {first} to {last})"
    return f"{what} ({script.package})"


def message(answer: Answer) -> str | None:
    if not (blame := answer.blame):
        return None
    said = answer.summary or blame.message
    if answer.summary and answer.causes[1:]:
        return f"{said} The reproduction, the runs and the checks here are for cause 1."
    if answer.culprits:
        return (
            f"{said} The runs and checks here move {blame.package}, with the rest changed already."
        )
    return said


def caveats(probes: Sequence[Probe | ShownProbe]) -> tuple[str, ...]:
    """Say how the runs were unlike the user's own, which every document has to."""
    said = [_EMULATED] if any(probe.device == "cpu-emulated" for probe in probes) else []
    if replaced := merged(one for probe in probes for one in probe.stand_ins):
        said.append(f"Stand-ins ran for {listed(replaced)}.")
    if miniatures_among(replaced):
        said.append(f"{OF_THE_MINIATURE} With --no-miniature, firstbad runs the real thing.")
    return tuple(said)


def _symptom(error: str, where: str, script: Repro) -> str:
    """Say what breaks, and where."""
    kind, _, said = one_line(error.partition("\n")[0], 110).partition(": ")
    who = where or script.filename or script.name
    if kind == "Timeout":
        return f"{who} hangs"
    if kind == "Signal":
        return f"{who} crashes with {said}"
    if kind == "Exit":
        return f"{who} exits with {said}"
    if kind == MISMATCH:
        return f"Ranks disagree on a collective in {who}, which hangs or aborts"
    return f"{who} raises {': '.join(filter(None, [kind.rpartition('.')[2], said]))}"


def release(probe: ShownProbe) -> str:
    notes = [probe.released[:10]] if probe.released else []
    if probe.yanked:
        notes.append("yanked")
    return f"{probe.version} ({', '.join(notes)})" if notes else probe.version


def device(probe: ShownProbe) -> str:
    if probe.gpu and probe.device == "cuda":
        return f"cuda ({probe.gpu})"
    return f"cpu (it left the {probe.gpu} unused)" if probe.gpu else probe.device


def machine(probe: ShownProbe) -> Iterator[Fact]:
    """Say what of the machine's own reached a probe."""
    yield Fact("GPU driver", probe.driver if probe.device == "cuda" else None)
    settings = (f"{name}={value}" if value else name for name, value in probe.settings.items())
    yield Fact("machine's settings", " ".join(settings))


def finding(answer: Answer) -> Iterator[Fact]:
    """Say what was found. Each part of an answer has its words in one of these functions."""
    for words in (_ranges, _culprits, _boundary, _measures, _history, _causes, _confidence):
        yield from words(answer)


def _ranges(answer: Answer) -> Iterator[Fact]:
    if swept := answer.ranges:
        ranges = ", ".join(a if a == b else f"{a} to {b}" for a, b in swept.affected)
        yield Fact("affected", ranges, "" if ranges else "none of the releases that were run")
        yield Fact("untestable", ", ".join(swept.untestable))


def _culprits(answer: Answer) -> Iterator[Fact]:
    for one in answer.culprits:
        line = f"{one.package}, last good {one.last_good}" if one.last_good else one.package
        if one.first_bad or one.candidates:
            line += f", first bad {one.first_bad or 'one of ' + listed(one.candidates)}"
        yield Fact("culprit", line)
        yield Fact("moves with", listed(one.along))
        yield Fact("breaks", some_of(one.tests))
        if one.status is Status.FOUND:  # any other message lists them
            yield from (Fact("fails in", str(way)) for way in one.errors)


def _boundary(answer: Answer) -> Iterator[Fact]:
    if not (blame := answer.blame):
        return
    if "good" in answer.sides:
        yield Fact("last good", release(answer.sides["good"]))
    if blame.first_bad:
        yield Fact("first bad", release(answer.sides["bad"]))
    elif blame.status == "range":
        names = ", ".join(map(short, blame.candidates))
        yield Fact("first bad", f"one of {names}", "all but the last are untestable")


def _measures(answer: Answer) -> Iterator[Fact]:
    return figures(answer.measure, *answer.differences)


def _history(answer: Answer) -> Iterator[Fact]:
    if not (blame := answer.blame):
        return
    yield Fact("steps", listed(blame.shares))
    for commit in blame.commits[-10:]:
        yield Fact("commit", _commit(commit))
    fixed = blame.fix_message
    if fixed and (side := answer.sides.get("fixed")):
        fixed = release(side) + fixed.removeprefix(side.version)
    yield Fact("fixed in", fixed, "" if fixed else "not looked for")
    yield Fact("fix", _commit(blame.fix_commit) if blame.fix_commit else None)


def _confidence(answer: Answer) -> Iterator[Fact]:
    if confidence := answer.blame and answer.blame.confidence:
        timed, flaky = "from runs in turn on one machine", "the bug shows only in some runs"
        yield Fact("confidence", f"{confidence:.1%}", timed if answer.measure else flaky)


def _commit(commit: ShownCommit) -> str:
    number = f" (pull request {commit.pull_request})" if commit.pull_request else ""
    return f"{commit.hash[:12]} {commit.subject}{number}"


def _causes(answer: Answer) -> Iterator[Fact]:
    """Name the tests of each cause, with its own answer where there are several."""
    for number, one in enumerate(answer.causes, 1):
        if len(answer.causes) > 1 or not one.status.located:
            fixed = f" Fixed in {short(one.first_fixed)}." if one.first_fixed else ""
            yield Fact(f"cause {number}", one.error)
            yield Fact(one.status, one.message + fixed)
        yield Fact("tests", some_of(one.tests))


def some_of(tests: Sequence[str], most: int = 5, shown: Callable[[str], str] = str) -> str:
    rest = f", and {len(tests) - most} more" if len(tests) > most else ""
    return listed([shown(test or "all") for test in tests[:most]]) + rest


def figures(*measures: Measure | None) -> Iterator[Fact]:
    for measure in filter(None, measures):
        yield Fact(measure.name, str(measure))


def divergence(found: Divergence) -> Iterator[Fact]:
    """Say where two training runs part, and what was the same until then."""
    where = f"step {found.step}, rank {found.rank}, {found.phase}"
    if found.module is not None:
        where += f" of {found.module or 'the model itself'}"
    yield Fact("parts at", where)
    tensor = f"input {found.tensor}" if found.phase == "batch" else found.tensor
    yield Fact("tensor", f"{tensor}: {found.detail}")
    yield Fact("same so far", listed([_AGREED[phase] for phase in found.agreed]))


def lead(found: Lead) -> Fact:
    unit = "s" if found.measure == "time" else "bytes"
    change = " -> ".join(spelled(value, unit) for value in (found.good, found.bad))
    file = found.file.removeprefix("site-packages/")
    return Fact(found.measure, f"{found.function} in {file}: {change} ({found.note})")


def control(blame: Blame) -> Fact:
    if not blame.control:
        return Fact("control", None)
    result = {"pass": "passes", "fail": "fails the same way"}.get(blame.control.outcome)
    return Fact("control", f"{short(blame.control.version)} {result or 'is untestable'}")


def swap(blame: Blame, sides: Mapping[str, ShownProbe], most_named: int = 1000) -> Iterator[Fact]:
    """Say whether the swap test bore the blame out, and what else moved at the boundary."""
    if blame.status.located or blame.status == "companion" or blame.companions:
        yield Fact("swap test", *_swap(blame, sides["good"].version, sides["bad"].version))
    yield Fact("also moved", some_of([*map(str, blame.companions)], most_named))


def listed(things: Sequence[object]) -> str:
    return ", ".join(map(str, things))


def _swap(blame: Blame, good: str, bad: str) -> tuple[str, str]:
    moved = f"{blame.package} {bad}, put into the last good environment,"
    if not blame.companions:
        return "confirmed: nothing else moved", ""
    if blame.confirmed:
        required = listed(blame.required)
        along = f", along with what it requires: {required}" if required else ""
        return f"confirmed{along}", f"{moved} shows the bug, which bears the blame out"
    if blame.status == "companion":
        return "the other packages alone bring the bug", f"{good} fails too among them"
    if blame.status == "inconclusive":
        return "undecided", f"{moved} does not show the bug, and {good} cannot run among the others"
    if blame.confirmed is None and blame.required:
        return "not run", f"{blame.package} cannot move without the others"
    if blame.confirmed is None:
        return "untestable", f"{moved} neither passes nor shows the bug"
    return "it takes the other newer packages as well", f"{moved} passes, and they alone do no harm"


def glimpse(diff: str) -> list[str]:
    """Cut a diff short, in such a way that removed lines leave room for the added ones."""
    lines = diff.split("\n")
    if len(lines) <= _DIFF_LINES:
        return lines
    shown, most = [], _DIFF_LINES // 2 - 1
    for run in (list(run) for _, run in groupby(lines, key=lambda line: line[:1])):
        shown += run if len(run) <= most else [*run[:most], "..."]
    return [*shown[:_DIFF_LINES], "..."]


def cures(found: Sequence[Cure], tried_upgrades: bool) -> Iterator[Fact]:
    """List each upgrade, which cures it alone, and then the pins, which do so together."""

    def with_along(text: str, some: Sequence[Cure]) -> str:
        along = [str(change) for cure in some for change in cure.along]
        return f"{text}, which also moves {some_of(along, 3)}" if along else text

    upgrades = [cure for cure in found if cure.kind == "upgrade"]
    yield from (Fact("upgrade to", with_along(one.requirement, [one])) for one in upgrades)
    if pins := [cure for cure in found if cure not in upgrades]:
        yield Fact("pin to", with_along(together(pins), pins))
    if tried_upgrades and not upgrades:
        yield Fact("upgrade", "no newer release that was tried cures it")


def moves(changes: Sequence[PackageChange]) -> Iterator[Fact]:
    yield from (Fact("moved", str(one)) for one in changes if one.before and one.after)
    yield Fact("added", listed([f"{one.package} {one.after}" for one in changes if not one.before]))
    yield Fact("removed", listed([one.package for one in changes if not one.after]))


def hold(held: Hold) -> Iterator[Fact]:
    stop = f", since {held.first_bad} breaks it" if held.first_bad else ""
    yield Fact("held back", f"{held.package} at {held.last_good}{stop} (newest: {held.newest})")
    yield Fact("  error", held.error)
    yield Fact("  tests", some_of(held.tests))
    kept = [f"{one.package} at {one.before} (newest: {one.after})" for one in held.keeps_back]
    yield Fact("  keeps", listed(kept))


def together(pins: Iterable[Cure]) -> str:
    words = {
        "python": "Python {0.version}",
        "remove": "no {0.package}",
        "build": "{0.requirement} as a build constraint",
    }
    return " and ".join(words.get(one.kind, "{0.requirement}").format(one) for one in pins)
