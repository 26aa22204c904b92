"""What is said of an answer, worded once for the terminal, Markdown and HTML."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from firstbad.model.answers.bisection import Finding
from firstbad.model.answers.diff import Divergence, Lead
from firstbad.model.answers.explanation import Cure
from firstbad.model.basics.text import one_line
from firstbad.model.evidence import MISMATCH
from firstbad.model.measure import Curves, Measure, Spread, spelled
from firstbad.model.packages.candidate import short
from firstbad.model.repro import Repro
from firstbad.reports.answer import Bisected, ShownCommit, ShownProbe, Swept

EMULATED = (
    "The GPUs were emulated on CPU: the libraries' own code ran, with gloo in NCCL's place. "
    "These runs used no real GPU."
)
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


def title(answer: Bisected | Swept, script: Repro) -> str:
    if isinstance(answer, Swept):
        return f"{script.title or script.name} ({script.package})"
    bad = answer.sides.get("bad")
    what = script.title or (
        answer.measure and f"A change in {answer.measure.name}: {answer.measure}"[:160]
    )
    what = what or (bad and bad.error and _symptom(bad.error, bad.where, script)) or script.name
    if answer.first_bad:
        return f"{what} (regression in {script.package} {answer.first_bad})"
    if answer.status == "range":
        first, *_, last = answer.candidates
        return f"{what} (regression in one of {script.package} {first} to {last})"
    return f"{what} ({script.package})"


def _symptom(error: str, where: str, script: Repro) -> str:
    """Say what breaks, and where."""
    kind, _, message = one_line(error.partition("\n")[0], 110).partition(": ")
    who = where or script.filename or script.name
    if kind == "Timeout":
        return f"{who} hangs"
    if kind == "Signal":
        return f"{who} crashes with {message}"
    if kind == "Exit":
        return f"{who} exits with {message}"
    if kind == MISMATCH:
        return f"Ranks disagree on a collective in {who}, which hangs or aborts"
    return f"{who} raises {': '.join(filter(None, [kind.rpartition('.')[2], message]))}"


def release(probe: ShownProbe) -> str:
    notes = [probe.released[:10]] if probe.released else []
    if probe.yanked:
        notes.append("yanked")
    return f"{probe.version} ({', '.join(notes)})" if notes else probe.version


def device(probe: ShownProbe) -> str:
    if not probe.gpu:
        return probe.device
    return (
        f"cuda ({probe.gpu})" if probe.device == "cuda" else f"cpu (it left the {probe.gpu} unused)"
    )


def machine(probe: ShownProbe) -> Iterator[Fact]:
    """Say what of the machine's own reached a probe."""
    yield Fact("GPU driver", probe.driver if probe.device == "cuda" else None)
    settings = (f"{name}={value}" if value else name for name, value in probe.settings.items())
    yield Fact("machine's settings", " ".join(settings))


def finding(answer: Bisected | Swept, repro: str) -> Iterator[Fact]:
    """Say which releases have the bug."""
    if isinstance(answer, Swept):
        ranges = ", ".join(a if a == b else f"{a} to {b}" for a, b in answer.affected[repro])
        yield Fact("affected", ranges, "" if ranges else "none of the releases that were run")
        yield Fact("untestable", ", ".join(answer.untestable[repro]))
        yield from figures(answer.measures.get(repro))
        return
    sides = answer.sides
    if "good" in sides:
        yield Fact("last good", release(sides["good"]))
    if answer.first_bad:
        yield Fact("first bad", release(sides["bad"]))
    elif answer.status == "range":
        names = ", ".join(map(short, answer.candidates))
        yield Fact("first bad", f"one of {names}", "all but the last are untestable")
    yield from figures(answer.measure, *answer.differences)
    yield Fact("steps", listed(answer.shares))
    for commit in answer.commits[-10:]:
        yield Fact("commit", _commit(commit))
    fixed = answer.fix_message
    if fixed and "fixed" in sides:
        fixed = release(sides["fixed"]) + fixed.removeprefix(sides["fixed"].version)
    yield Fact("fixed in", fixed, "" if fixed else "not looked for")
    yield Fact("fix", _commit(answer.fix_commit) if answer.fix_commit else None)
    yield from causes(answer.causes)
    if answer.confidence:
        why = (
            "from runs in turn on one machine"
            if answer.measure
            else "the bug shows only in some runs"
        )
        yield Fact("confidence", f"{answer.confidence:.1%}", why)


def _commit(commit: ShownCommit) -> str:
    number = f" (pull request {commit.pull_request})" if commit.pull_request else ""
    return f"{commit.hash[:12]} {commit.subject}{number}"


def causes(findings: Sequence[Finding]) -> Iterator[Fact]:
    """Name the tests of each cause, with its own answer where there are several."""
    for number, one in enumerate(findings, 1):
        if len(findings) > 1 or not one.status.located:
            fixed = f" Fixed in {short(one.first_fixed)}." if one.first_fixed else ""
            yield Fact(f"cause {number}", one.error)
            yield Fact(one.status, one.message + fixed)
        yield Fact("tests", some_of(one.tests))


def some_of(tests: Sequence[str], most: int = 5) -> str:
    rest = f", and {len(tests) - most} more" if len(tests) > most else ""
    return listed([test or "all" for test in tests[:most]]) + rest


def plotted(answer: Bisected | Swept, repro: str) -> list[Spread | Curves]:
    if isinstance(answer, Swept):
        return [answer.spreads[repro]] if repro in answer.spreads else []
    return [plot for plot in (answer.spread, answer.curves) if plot]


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


def requirement(answer: Bisected | Swept, repro: str) -> str | None:
    return answer.requirements.get(repro) if isinstance(answer, Swept) else answer.requirement


def control(answer: Bisected) -> Fact:
    if not answer.control:
        return Fact("control", None)
    result = {"pass": "passes", "fail": "fails the same way"}.get(answer.control.outcome)
    return Fact("control", f"{short(answer.control.version)} {result or 'is untestable'}")


def swap(answer: Bisected, most_named: int = 1000) -> Iterator[Fact]:
    """Say whether the swap test bore the blame out, and what else moved at the boundary."""
    if answer.status.located or answer.status == "companion" or answer.companions:
        yield Fact("swap test", *_swap(answer))
    moved = listed(answer.companions[:most_named])
    if (rest := len(answer.companions) - most_named) > 0:
        moved += f", and {rest} more"
    yield Fact("also moved", moved)


def listed(things: Sequence[object]) -> str:
    return ", ".join(map(str, things))


def _swap(answer: Bisected) -> tuple[str, str]:
    good, bad = answer.sides["good"].version, answer.sides["bad"].version
    moved = f"{answer.package} {bad}, put into the last good environment,"
    if not answer.companions:
        return "confirmed: nothing else moved", ""
    if answer.confirmed:
        required = listed(answer.required)
        along = f", along with what it requires: {required}" if required else ""
        return f"confirmed{along}", f"{moved} shows the bug, which bears the blame out"
    if answer.status == "companion":
        return "the other packages alone bring the bug", f"{good} fails too among them"
    if answer.status == "inconclusive":
        return "undecided", f"{moved} does not show the bug, and {good} cannot run among the others"
    if answer.confirmed is None:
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
        words = {
            "python": "Python {0.version}",
            "remove": "no {0.package}",
            "build": "{0.requirement} as a build constraint",
        }
        said = [words.get(one.kind, "{0.requirement}").format(one) for one in pins]
        yield Fact("pin to", with_along(" and ".join(said), pins))
    if tried_upgrades and not upgrades:
        yield Fact("upgrade", "no newer release that was tried cures it")
