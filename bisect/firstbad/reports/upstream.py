"""The Markdown report, in the shape of an upstream bug template."""

import ast
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, zip_longest
from statistics import median

from firstbad.model.answers.bisection import Suspect
from firstbad.model.answers.patch import Patch
from firstbad.model.basics.syntax import parsed
from firstbad.model.basics.text import counted
from firstbad.model.measure import Curves, Spread, spelled
from firstbad.model.miniature import with_all_ranks
from firstbad.model.repro import Repro
from firstbad.reports import facts, recipes
from firstbad.reports.answer import ABSENT, Answer, Blame, Context, ShownFile, ShownProbe
from firstbad.reports.facts import Fact
from firstbad.reports.markup import block, code, folded, link, shortened, table, words

GITHUB_LIMIT = 65_536

_MOST_STEPS = 8
_MOST_FILES = 30
_MOST_GUILTY = 5
_LONGEST_OPEN_SCRIPT = 60
_ERROR_LINES, _WIDTH = 10, 400
_STACK = ("torch", "transformers", "accelerate", "trl", "peft", "datasets", "wandb", "numpy")


@dataclass(frozen=True)
class _Room:
    traceback: int
    rows: int
    files: int
    script: bool = True
    details: bool = True
    commands: bool = True


# The script and the commands matter most, so they go last.
_ROOMS = (
    _Room(20_000, 100, 40_000),
    _Room(6_000, 40, 30_000),
    _Room(6_000, 40, 10_000),
    _Room(2_000, 10, 0, details=False),
    _Room(6_000, 40, 0, script=False, details=False),
    _Room(2_000, 10, 0, script=False, details=False, commands=False),
)


Again = Callable[[Answer], Sequence[str]]
"""Gives the line that repeats a bisection, and after it any that shows its measure."""


def markdown(answer: Answer, context: Context, again: Again) -> str:
    for room in _ROOMS:
        text = "\n\n".join(filter(None, _sections(answer, context, again, room))) + "\n"
        if len(text.encode("utf-16-le")) // 2 <= GITHUB_LIMIT:
            break
    return text


def _sections(answer: Answer, context: Context, again: Again, room: _Room) -> Iterator[str]:
    """Lead with what a maintainer reads first, and fold the rest."""
    script = context.script
    blame, sides = answer.blame, answer.sides
    probes = [probe for probe in answer.judged if probe.repro == answer.repro]
    shown = sides.get("bad") or next((probe for probe in probes if probe.outcome == "fail"), None)

    yield f"# {words(facts.title(answer, script), 250)}"
    if blame and (blame.status != "found" or answer.summary):
        yield f"**{words(facts.message(answer) or '', 3000)}**"
    bullets = _bullets(one for one in facts.finding(answer) if one.text or not blame)
    if answer.requirement:
        bullets.append(f"- **Pin meanwhile:** {code(answer.requirement, 4000)}")
    if script.source:
        bullets.append(f"- **Related:** {link(script.source[:500])}")
    yield "\n".join(bullets)
    if cure := answer.patch if answer.patch and answer.patch.diff else None:
        yield from _cause(cure, room)

    yield "## Reproduction"
    yield from _script(context, room)
    if script.compare:
        yield from filter(None, map(_figures, answer.plots[-1:]))
    elif shown and shown.traceback:
        yield f"The failure with {words(shown.version)}{_place(script, shown)}:"
        yield block(_ending(shown))
    should = _should(answer, script)
    yield f"**Expected:** {words(_purpose(script.script), 400)} {should}".replace("  ", " ")
    for first in answer.suspects[:1] if room.details and not cure else ():
        yield "## Likely cause"
        yield f"{code(first.function)} in {code(first.file)} changed: {words(first.reason)}."
        yield block("\n".join(facts.glimpse(first.diff)), "diff")

    yield "## System Info"
    yield ", ".join(_system(context, shown or probes[0]))
    yield from (f"**{words(caveat, 2000)}**" for caveat in facts.caveats(answer.probes))
    if answer.confirm:
        yield "This confirms it on the real thing, in two runs:"
        yield block(answer.confirm[:10_000], "sh")

    for summary, parts in _details(answer, context, again, room, shown):
        if body := "\n\n".join(filter(None, parts)):
            yield folded(summary, body)


def _cause(patch: Patch, room: _Room) -> Iterator[str]:
    yield "## Cause"
    yield words(patch.message)
    shown = patch.definitions[: _MOST_GUILTY if room.details else 1]
    for one, change in zip(shown, patch.changes, strict=False):
        yield f"{code(one.function)} in {code(one.file)} changed so:"
        yield block(shortened(change, room.traceback // max(len(shown), 2)), "diff")
    if others := patch.definitions[len(shown) :]:
        yield f"The others are {words(facts.some_of([one.function for one in others], 20))}."


def _should(answer: Answer, script: Repro) -> str:
    if script.compare:
        return f"Its {words(script.compare)} should stay as it was."
    if not (good := answer.sides.get("good")):
        return "The script should exit 0."
    where = words(f"without {good.package}" if good.version == ABSENT else f"on {good.version}")
    if answer.summary and answer.tests:  # the others may fail on the good side too
        return f"{words(facts.some_of(answer.tests))} should pass, as {where}."
    return f"The script should exit 0, as it does {where}."


def _details(
    answer: Answer, context: Context, again: Again, room: _Room, shown: ShownProbe | None
) -> Iterator[tuple[str, Iterable[str]]]:
    script = context.script
    if (patch := answer.patch) and patch.diff:
        fits = len(patch.diff) <= room.files and room.details
        said = block(patch.diff, "diff") if fits else "It is too long for an issue: see `--patch`."
        yield "The patch, for <code>patch -p1</code> in site-packages", [said]
    yield "The other files", _files(context, room)
    if {"good", "bad"} <= answer.sides.keys() and room.commands:
        yield "Commands for both sides", _commands(answer, context, again)
    if script.compare:
        yield "Over the releases", map(_figures, answer.plots[:-1])
    elif shown:
        yield "The whole traceback", _failure(shown, room)
    probes = [probe for probe in answer.judged if probe.repro == answer.repro]
    checks = "\n".join(_checks(answer.blame, answer, script)) if answer.blame else ""
    warnings = (f"> {words(warning)}" for warning in answer.warnings[:5])
    if patch and not patch.diff:
        checks += f"\n- **No patch:** {words(patch.message)}"
    yield "Evidence", [checks, *warnings, _probe_table(probes, room.rows)]
    if answer.suspects and room.details and not answer.is_proved:
        yield "Leads", _leads(answer.suspects[:5], room)


def _bullets(said: Iterable[Fact]) -> list[str]:
    return [f"- **{label}:** {words(text, 3000)}" for label, text in facts.in_full(said)]


def _system(context: Context, probe: ShownProbe) -> Iterator[str]:
    script, pins = context.script, probe.pins or {probe.package: probe.version}
    named = dict.fromkeys([probe.package, *_STACK])
    yield from (f"{code(name)} {words(pins[name])}" for name in named if name in pins)
    yield f"Python {probe.python}"
    yield words(context.machine.platform)
    yield words({"cuda": f"CUDA ({probe.gpu})", "cpu": "CPU"}.get(probe.device, "CPU, emulated"))
    for label, text in facts.in_full(facts.machine(probe)):
        yield f"{label}: {code(text, 2000)}"
    ranks = f"{script.ranks} ranks" if script.ranks > 1 else "one process"
    yield ranks if script.launcher == "direct" else f"{ranks}, started by {script.launcher}"


def _script(context: Context, room: _Room) -> Iterator[str]:
    script = context.script
    line = " && ".join(recipes.as_typed(with_all_ranks(script)))
    if not script.script:
        yield f"It runs as {code(line)}."
    elif room.script:
        yield f"Save this as {code(script.filename)}, and run {code(line)}:"
        lines, text = script.script.count("\n"), block(script.script, "python")
        yield text if lines <= _LONGEST_OPEN_SCRIPT else folded(f"The script, {lines} lines", text)
    else:
        yield f"{code(script.filename)} is too long for an issue's text: attach it."
    if script.pass_env:
        yield f"Set {code(', '.join(script.pass_env))} first."
    held = [file.name for file in _held(context, room)]
    omitted = [*(file.name for file in context.files if file.name not in held), *context.outside]
    for names, fate in ((held, "below"), (omitted, "not shown here: attach what you may")):
        if names:
            more = f" and {len(names) - _MOST_FILES} more" if names[_MOST_FILES:] else ""
            yield f"It needs {', '.join(map(code, names[:_MOST_FILES]))}{more} ({fate})."


def _held(context: Context, room: _Room) -> list[ShownFile]:
    """Choose the files to show, the smallest first, and list them in their own order."""
    whole = [file for file in context.files if file.whole and "\ufffd" not in file.text]
    smallest = sorted(whole, key=lambda file: len(file.text))[:_MOST_FILES]
    count = sum(size <= room.files for size in accumulate(len(file.text) for file in smallest))
    return [file for file in whole if file in smallest[:count]]


def _files(context: Context, room: _Room) -> Iterator[str]:
    for file in _held(context, room):
        yield f"{code(file.name)}:"
        yield block(file.text, "python" if file.name.endswith(".py") else "text")


def _commands(answer: Answer, context: Context, again: Again) -> Iterator[str]:
    script, sides = context.script, answer.sides
    count = counted(script.full_ranks or context.gpus or script.ranks, "GPU")
    gpus = f", on a machine with {count}" if sides["bad"].device != "cpu" else ""
    yield f"These commands need only [uv](https://docs.astral.sh/uv/){gpus}."
    if script.miniature:
        yield "They run the real thing, which these runs did not."
    if not context.machine.public_index:
        yield "The runs used local wheels, or an index other than the public one; point uv at them."
    verbs = ("is the reference", "has the change") if script.compare else ("passes", "fails")
    if answer.summary and answer.tests:
        verbs = (f"passes {words(facts.some_of(answer.tests))}", "does not")
    for name, verb in zip(("good", "bad"), verbs, strict=True):
        yield f"{code(f'{sides[name].package} {sides[name].version}')} {verb}:"
        yield block(recipes.with_uv(answer, context, name), "sh")
    if not answer.is_of_releases:
        return
    if answer.measure:
        yield "firstbad measures both sides in turn, and shows these figures:"
        yield block(again(answer)[-1], "sh")
    if any(probe.device == "cpu-emulated" for probe in answer.probes):
        yield "Without GPUs, firstbad repeats the whole bisection on the CPU:"
        yield block(again(answer)[0], "sh")


def _place(script: Repro, probe: ShownProbe) -> str:
    where = f" on rank {probe.rank}" if script.ranks > 1 and probe.rank is not None else ""
    if script.steps and probe.step is not None:
        where += f", in the step {code(shlex.join(script.steps[probe.step]))}"
    return where


def _ending(probe: ShownProbe) -> str:
    """Return a short traceback whole, and of a long one the last frames and the error."""
    lines = (probe.traceback or "").rstrip().split("\n")
    if len(lines) > _ERROR_LINES or max(map(len, lines)) > _WIDTH:
        error = (probe.error or "").split("\n")[:4]
        lines = [line for line in lines if line.strip(" ^~")]
        last = max((n for n, line in enumerate(lines) if line.endswith(error[0])), default=0)
        lines = [*(["  ...", *lines[max(last - 4, 0) : last]] if last else []), *error]
    return "\n".join(line[:_WIDTH] for line in lines)


def _failure(probe: ShownProbe, room: _Room) -> Iterator[str]:
    if probe.traceback and probe.traceback.rstrip() != _ending(probe):
        yield block(shortened(probe.traceback, room.traceback))
    others = [rank for rank in probe.other_ranks if rank.error != "Timeout" and room.details]
    for rank in others[:4]:
        summary, body = "failed too", rank.traceback
        if rank.echo:
            summary, body = "only lost its peer", rank.error
        elif rank.error == probe.error:
            summary, body = "failed the same way", rank.error
        yield folded(f"Rank {rank.rank} {summary}", block(shortened(body, room.traceback // 4)))


def _figures(plot: Spread | Curves) -> str:
    rows = []
    if isinstance(plot, Curves):
        first = max((plot.parts_at or 1) - 3, 0)
        steps = list(enumerate(zip_longest(plot.good, plot.bad), 1))
        for step, both in steps[first : first + _MOST_STEPS]:
            rows.append([str(step), *("none" if v is None else spelled(v, "") for v in both)])
        return table([f"Step of {words(plot.name)}", *map(words, plot.labels)], rows)
    unit = plot.unit if plot.unit in ("s", "bytes") else ""
    name = words(plot.name if unit or not plot.unit else f"{plot.name}, {plot.unit}")
    for label, values in plot.releases[:100]:
        figures = (spelled(pick(values), unit) for pick in (median, min, max))
        rows.append([words(label), *figures, str(len(values))])
    return table(["Release", f"Median {name}", "Lowest", "Highest", "Runs"], rows)


def _checks(blame: Blame, answer: Answer, script: Repro) -> Iterator[str]:
    if control := facts.control(blame).text:
        yield f"- **Control:** with {code(shlex.join(script.control))}, {words(control)}."
    yield from _bullets(facts.swap(blame, answer.sides))
    if blame.signature is not None:
        learned = ", learned from the bad end" if blame.learned else ""
        yield f"- **Signature**{learned}: {code(blame.signature)}"


def _leads(suspects: Sequence[Suspect], room: _Room) -> Iterator[str]:
    yield "Changed functions that the failing run executed, likeliest first. They are not proof."
    for number, one in enumerate(suspects, 1):
        yield f"{number}\\. {code(one.function)} in {code(one.file)}: {words(one.reason)}"
        yield folded("Diff", block(shortened(one.diff, room.traceback // 5), "diff"))


def _probe_table(probes: list[ShownProbe], most: int) -> str:
    def cells(probe: ShownProbe) -> tuple[str, ...]:
        error = code(probe.error, 100)
        return words(facts.release(probe)), probe.role, probe.outcome, error

    runs_of = [(row, len(list(runs))) for row, runs in groupby(map(cells, probes))]
    rows = [(a, f"{role} ({n} runs)" if n > 1 else role, *rest) for (a, role, *rest), n in runs_of]
    more = f"\n\n{len(rows) - most} more rows are left out." if len(rows) > most else ""
    return table(["Release", "Role", "Outcome", "Error"], rows[:most]) + more


def _purpose(script: str) -> str:
    """Return the first paragraph of the script's docstring, which says what ought to hold."""
    return (ast.get_docstring(parsed(script)) or "").partition("\n\n")[0]
