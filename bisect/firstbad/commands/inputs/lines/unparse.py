"""Write the firstbad command line that gives a bisection again, or follows one up."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from firstbad.commands.inputs import keys
from firstbad.commands.inputs.header import parse_header
from firstbad.commands.inputs.settings import read_settings
from firstbad.commands.options import Place
from firstbad.model.basics.text import without_credentials
from firstbad.model.measure import Measure
from firstbad.model.repro import Launcher, Repro
from firstbad.reports.answer import Context, Machine
from firstbad.reports.recipes import with_variables

_DEFAULTS = Repro("", "", "", "")
_OF_THE_MACHINE = ("python", "as_of", "device", "torch_backend", "index_url", "home", "cache")
_BUILT = re.compile(r"/wheels/[0-9a-f]{32}/")
"""In the URL of a wheel that was built of a project."""
_LAUNCHERS = {Launcher.ACCELERATE: ["accelerate", "launch"], Launcher.TORCHRUN: ["torchrun"]}


def bisect_line(context: Context, fix: bool) -> str:
    repo = ["--repo", context.repo] if context.repo else []
    return _line("bisect", context, [*repo, "--fix"] if fix else repo)


def _line(command: str, context: Context, own_flags: list[str]) -> str:
    script = context.script
    table = parse_header(script.script, "").table
    words = [script.filename]
    if script.command:
        line = [*_LAUNCHERS.get(script.launcher, []), *script.launcher_args, *script.command]
        words = ["--command", shlex.join(line)]
        if script.launcher is Launcher.ACCELERATE and script.ranks == 1:
            words += ["--ranks", "1"]  # or it takes every GPU
    declared = keys.requirements(table.get("dependencies", []))
    added = [one for one in script.dependencies if one not in declared]
    added = [one for one in added if not (script.projects and _BUILT.search(one))]
    words += [w for one in (*added, *(p.typed for p in script.projects)) for w in ("--with", one)]
    python = re.fullmatch(r"==([\d.]*\d)(\.\*)?", script.requires_python)
    if python and script.requires_python != table.get("requires-python"):  # from `uv run --python`
        words += ["--python", python[1]]
    words += own_flags
    flags = _flags(context, table.get("tool", {}).get("firstbad", {}))
    return with_variables(shlex.join(["firstbad", command, *words, *flags]), script.pass_env)


def with_command(
    measure: Measure, script: Repro, typed: Place, options: Mapping[str, Any]
) -> Measure:
    """Give a difference the line that bisects it, unless it is a cost that has fallen."""
    if measure.has_fallen:
        return measure
    compare = None if measure.name == "outcome" else measure.name
    context = Context.of(replace(script, compare=compare), Machine("", True, None), None)
    if typed:
        context = replace(context, script=replace(context.script, filename=str(typed)))
    switches = (name for name in ("pre", "network", "no_sandbox") if options.get(name))
    words = [f"--{name.replace('_', '-')}" for name in switches]
    words += [w for path in read_settings(options).rights.writable for w in ("--writable", path)]
    for name in (name for name in _OF_THE_MACHINE if options.get(name)):
        words += [f"--{name.replace('_', '-')}", without_credentials(str(options[name]))]
    return replace(
        measure, command=f"{bisect_line(context, fix=False)} {shlex.join(words)}".strip()
    )


def diff_line(context: Context, good: str, bad: str) -> str:
    script = replace(context.script, good=good, bad=bad, compare=None)
    return _line("diff", replace(context, script=script), [])


def in_folder(script: Repro, folder: str) -> str:
    """Write the line that bisects a repro which lies in another folder."""
    context = Context.of(script, Machine("", True, None), None)
    if script.command:
        return f"(cd {shlex.quote(folder)} && {bisect_line(replace(context, files=()), fix=False)})"
    script = replace(context.script, filename=os.path.join(folder, script.filename))
    return bisect_line(replace(context, script=script), fix=False)


def _flags(context: Context, header: dict[str, Any]) -> Iterator[str]:
    """Give a flag for each key that is not as the header has it."""
    for key, read in keys.TOOL_KEYS.items():
        name = key.replace("-", "_")
        used = getattr(context.script, name)
        if key == "files" and key not in header and not context.script.command:
            used = tuple(file.name for file in context.files)
        written = read(header[key]) if key in header else getattr(_DEFAULTS, name)
        if (used or used == 0) and used != written and key not in ("title", "source"):
            for value in _values(key, used):
                yield from (f"--{key}", value)


def _values(key: str, used: Any) -> list[str]:
    if key in ("args", "control", "launcher-args"):
        return [shlex.join(used)]
    if key == "steps":
        return [shlex.join(step) for step in used]
    if key == "env":
        return ["=".join(pair) for pair in used]
    return list(used) if isinstance(used, tuple) else [str(used)]
