"""The Markdown report, in the shape of an upstream bug template."""

from __future__ import annotations

import ast
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from firstbad.reports import facts, recipes
from firstbad.reports.facts import Data
from firstbad.reports.markup import block, code, folded, link, shortened, table, words

GITHUB_LIMIT = 65_536

_STACK = ("torch", "transformers", "accelerate", "trl", "peft", "datasets", "wandb", "numpy")


@dataclass(frozen=True)
class _Room:
    traceback: int
    rows: int
    script: bool = True
    details: bool = True
    commands: bool = True


# The script and the commands matter most, so they go last.
_ROOMS = (
    _Room(20_000, 100),
    _Room(6_000, 40),
    _Room(2_000, 10, details=False),
    _Room(6_000, 40, script=False, details=False),
    _Room(2_000, 10, script=False, details=False, commands=False),
)


def markdown(answer: Data) -> str:
    for room in _ROOMS:
        text = "\n\n".join(filter(None, _sections(answer, room))) + "\n"
        if len(text.encode("utf-16-le")) // 2 <= GITHUB_LIMIT:
            break
    return text


def _sections(answer: Data, room: _Room) -> Iterator[str | None]:
    script = answer["script"]
    bisected = answer["command"] == "bisect"
    probes = [probe for probe in answer["probes"] if probe["repro"] == script["name"]]
    failing = next((probe for probe in probes if probe["outcome"] == "fail"), None)
    shown = answer["sides"].get("bad", failing) if bisected else failing

    yield f"# {words(facts.title(answer), 250)}"
    if bisected and answer["status"] != "found":
        yield f"**{words(answer['message'])}**"
    lines = facts.boundary(answer) if bisected else facts.affected(answer)
    bullets = [f"- **{label}:** {words(value)}" for label, value in lines]
    if requirement := facts.requirement(answer):
        bullets.append(f"- **Pin meanwhile:** {code(requirement, 4000)}")
    if script["source"]:
        bullets.append(f"- **Related:** {link(script['source'][:500])}")
    yield "\n".join(bullets)
    for warning in answer["warnings"][:5]:
        yield f"> {words(warning)}"

    yield "## System Info"
    yield _system(answer, shown or probes[0])
    if facts.emulated(answer):
        yield f"**{facts.EMULATED}**"

    yield "## Reproduction"
    yield from _reproduction(answer, room)
    if shown and shown["traceback"]:
        yield from _failure(answer, shown, room)

    yield "## Expected behavior"
    good = answer["sides"].get("good") if bisected else None
    as_before = f", as it does on {words(good['version'])}" if good else ""
    yield f"{words(_purpose(script['script']))} The script should exit 0{as_before}.".strip()

    yield "## Evidence"
    if bisected:
        yield from _checks(answer)
    yield _probe_table(probes, room.rows)
    if bisected and answer["suspects"] and room.details:
        yield from _leads(answer["suspects"][:5], room)


def _system(answer: Data, probe: Data) -> str:
    script, machine = answer["script"], answer["machine"]
    pins = probe.get("pins", {probe["package"]: probe["version"]})
    named = [name for name in dict.fromkeys([probe["package"], *_STACK]) if name in pins]
    device = {"cuda": f"CUDA ({machine['gpu']})", "cpu": "CPU"}.get(
        probe["device"], "CPU, emulated"
    )
    ranks = f"{script['ranks']} ranks" if script["ranks"] > 1 else "one process"
    if script["launcher"] != "direct":
        ranks += f", started by {script['launcher']}"
    return "\n".join(
        [
            *(f"- {code(name)} version: {words(pins[name])}" for name in named),
            f"- Python version: {probe['python']}",
            f"- Platform: {words(machine['platform'])}",
            f"- Device: {words(device)}",
            f"- Distributed set-up: {ranks}",
        ]
    )


def _reproduction(answer: Data, room: _Room) -> Iterator[str]:
    script = answer["script"]
    if not script["script"]:
        yield "It runs in the reporter's own project."
    elif room.script:
        yield f"Save this as {code(script['filename'])}:"
        yield block(script["script"], "python")
    else:
        yield f"{code(script['filename'])} is too long for an issue's text: attach it."
    for file in script["files"][:20]:
        if room.details and file["whole"] and "\ufffd" not in file["text"]:
            yield f"And beside it, {code(file['name'])}:"
            yield block(file["text"])
        else:
            yield f"It needs {code(file['name'])} beside it: attach that."
    sides = answer.get("sides", {})
    if not ({"good", "bad"} <= sides.keys() and room.commands):
        return
    gpus = f", on a machine with {script['ranks']} GPUs" if sides["bad"]["device"] != "cpu" else ""
    yield f"These commands need only [uv](https://docs.astral.sh/uv/){gpus}."
    if not answer["machine"]["public_index"]:
        yield "The runs used local wheels, or an index other than the public one; point uv at them."
    if script["pass_env"]:
        yield f"Set {code(', '.join(script['pass_env']))} first."
    for name, verb in (("good", "passes"), ("bad", "fails")):
        yield f"{code(answer['package'] + ' ' + sides[name]['version'])} {verb}:"
        yield block(recipes.with_uv(answer, name), "sh")
    if facts.emulated(answer):
        yield "Without GPUs, firstbad repeats the whole bisection on CPU ranks:"
        yield block(recipes.with_firstbad(answer), "sh")


def _failure(answer: Data, probe: Data, room: _Room) -> Iterator[str]:
    script = answer["script"]
    where = f" on rank {probe['rank']}" if script["ranks"] > 1 and probe["rank"] is not None else ""
    if script["steps"] and "step" in probe:
        where += f", in the step {code(shlex.join(script['steps'][probe['step']]))}"
    yield f"The failure with {words(probe['version'])}{where}:"
    yield block(shortened(probe["traceback"], room.traceback))
    others = [rank for rank in probe.get("other_ranks", []) if rank["error"] != "Timeout"]
    for rank in others[:4] if room.details else ():
        if rank["echo"]:
            summary = "only lost its peer"
        else:
            summary = "failed the same way" if rank["error"] == probe["error"] else "failed too"
        whole = not rank["echo"] and rank["error"] != probe["error"]
        body = shortened(rank["traceback"] if whole else rank["error"], room.traceback // 4)
        yield folded(f"Rank {rank['rank']} {summary}", block(body))


def _checks(answer: Data) -> Iterator[str | None]:
    bullets = []
    if control := answer["control"]:
        arguments = code(shlex.join(answer["script"]["control"]))
        result = {"pass": "passes", "fail": "fails the same way"}.get(control["outcome"])
        version = words(control["version"])
        bullets.append(f"**Control:** with {arguments}, {version} {result or 'is untestable'}.")
    if answer["companions"]:
        moved = words(facts.changes(answer["companions"]), 3000)
        bullets.append(f"**Also changed at the boundary:** {moved}.")
    if swap := facts.swap(answer):
        bullets.append(words(swap))
    learned = ", learned from the bad end" if answer["learned"] else ""
    bullets.append(f"**Signature**{learned}: {code(answer['signature'])}")
    yield "\n".join(f"- {bullet}" for bullet in bullets)


def _leads(suspects: list[Data], room: _Room) -> Iterator[str]:
    yield "## Leads"
    yield "Changed functions that the failing run executed, likeliest first. They are not proof."
    for number, one in enumerate(suspects, 1):
        yield f"{number}\\. {code(one['function'])} in {code(one['file'])}: {words(one['reason'])}"
        yield folded("Diff", block(shortened(one["diff"], room.traceback // 5), "diff"))


def _probe_table(probes: list[Data], most: int) -> str:
    def cells(probe: Data) -> tuple[str, ...]:
        error = code(probe["error"], 100)
        return words(facts.release(probe)), probe["role"], probe["outcome"], error

    counted = [(row, len(list(runs))) for row, runs in groupby(map(cells, probes))]
    rows = [(a, f"{role} ({n} runs)" if n > 1 else role, *rest) for (a, role, *rest), n in counted]
    more = f"\n\n{len(rows) - most} more rows are left out." if len(rows) > most else ""
    return table(["Release", "Role", "Outcome", "Error"], rows[:most]) + more


def _purpose(script: str) -> str:
    """The first paragraph of the script's docstring, which says what ought to hold."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return (ast.get_docstring(ast.parse(script)) or "").partition("\n\n")[0]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ""
