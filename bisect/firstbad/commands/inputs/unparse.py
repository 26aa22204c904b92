"""Write the firstbad command line that gives a stored bisection again."""

import shlex
from collections.abc import Iterator
from typing import Any

from firstbad.commands.inputs import keys
from firstbad.commands.inputs.header import parse_header
from firstbad.model.repro import Launcher, Repro
from firstbad.reports.answer import Context
from firstbad.reports.recipes import with_variables

_DEFAULTS = Repro("", "", "", "")
_LAUNCHERS = {Launcher.ACCELERATE: ["accelerate", "launch"], Launcher.TORCHRUN: ["torchrun"]}


def bisect_line(context: Context, fix: bool) -> str:
    script = context.script
    table = parse_header(script.script, "").table
    words = [script.filename]
    if script.command:
        line = [*_LAUNCHERS.get(script.launcher, []), *script.launcher_args, *script.command]
        words = ["--command", shlex.join(line)]
    declared = keys.requirements(table.get("dependencies", []))
    words += [w for one in script.dependencies if one not in declared for w in ("--with", one)]
    if context.repo:
        words += ["--repo", context.repo]
    if fix:
        words.append("--fix")
    flags = _flags(context, table.get("tool", {}).get("firstbad", {}))
    return with_variables(shlex.join(["firstbad", "bisect", *words, *flags]), script.pass_env)


def _flags(context: Context, header: dict[str, Any]) -> Iterator[str]:
    """Give a flag for each key that is not as the header has it."""
    for key, read in keys.TOOL_KEYS.items():
        name = key.replace("-", "_")
        used = getattr(context.script, name)
        if key == "files" and key not in header:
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
