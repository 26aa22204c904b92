"""Write what is generated from the table of options: the reference, and the keywords' types."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from firstbad.commands.inputs.shared import HEADER, OF_THE_LINE, SHARED, Command
from firstbad.commands.inputs.table import COMMANDS
from firstbad.model.options.kinds import end
from firstbad.model.options.row import PROBING, Group, Option, Scope

ROOT = Path(__file__).resolve().parents[1]
NOTE = "Generated from the table of options by `nox -s docs`. Do not edit."
SCOPES = {
    Scope.ALWAYS: "Every run",
    Scope.OWN: "All but the catalogue's repros",
    Scope.SUBJECT: "A run that names no REPRO, `--command` or `--downstream`",
    Scope.PROGRAM: "Any command; your scripts too, if the file has no `command`",
    Scope.COMMAND: "The file's `command`; if it has none, your scripts and commands",
}
INTRODUCTION = """\
REPRO is a script's path, or a name in the catalogue. Each flag but `--json`, `--verbose` and \
`--no-config` is also a keyword of the command's Python function, with `_` for `-`.
"""
KEYS = """\
A key has its [flag's](commands.md) name and meaning. A repeatable flag is a list.

## A script's header

Beside `requires-python` and `dependencies`, under `[tool.firstbad]`: {header}.

## pyproject.toml

A key under `[tool.firstbad]` holds for each command that takes it, and one under \
`[tool.firstbad.COMMAND]` for that command. A flag wins over a header, and a header over this \
file. `--with` and `--env` add to it, `--no-fix` turns off `fix = true`, and `--no-config` \
ignores it all.

The file is the nearest one with that table, up to the top of the repository. Its `command` runs \
in its folder. Its paths start from there and cannot leave it, `python` is a version, and an \
environment must not be tracked by git. The Python functions do not read it.
"""
TYPES = f'''\
"""The keywords that the functions take beside their own parameters.

{NOTE}
"""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Literal, TypedDict

from firstbad.model.listener import Listener

Place = str | Path | None


class Options(TypedDict, total=False):
    listener: Listener | None'''


def pages() -> dict[Path, str]:
    written = {
        "docs/reference/commands.md": _commands(),
        "docs/reference/keys.md": _keys(),
        "bisect/firstbad/commands/options.py": _types(),
    }
    return {ROOT / name: "\n".join(lines).rstrip() + "\n" for name, lines in written.items()}


def _commands() -> Iterator[str]:
    yield f"<!-- {NOTE} -->\n\n# Commands\n"
    yield INTRODUCTION
    for command in COMMANDS.values():
        yield from _command(command)
    yield "## Shared flags\n"
    yield f"For the commands that run probes: {_listed(PROBING)}.\n"
    probing = [COMMANDS[name] for name in PROBING]
    for group in Group:
        rows = [row for row in (*SHARED.values(), *OF_THE_LINE) if row.group is group]
        if rows := [row for row in rows if any(row in one.flags.values() for one in probing)]:
            yield f"### {'Common' if group is Group.COMMON else group}\n"
            yield from _flags(rows)


def _command(command: Command) -> Iterator[str]:
    yield f"## {command.name}\n"
    yield f"{command.summary} {command.details}".strip() + "\n"
    yield f"    firstbad {command.name} [OPTIONS] {command.arguments}".rstrip() + "\n"
    flags = [row for row in command.flags.values() if row in command.own]
    shared = [row for row in flags if row.help == getattr(SHARED.get(row.name), "help", None)]
    yield from _flags([row for row in flags if row not in (*shared, *OF_THE_LINE)])
    if command.name not in PROBING:
        plain = (
            key
            for key, row in command.flags.items()
            if row in (*shared, *OF_THE_LINE) and not row.needs
        )
        yield f"Also {_listed(f'--{key}' for key in plain)}." + _needing(shared) + "\n"
    elif said := _needing(shared) + " `--compare` is repeatable." * _takes_several(command):
        yield said.strip() + "\n"


def _needing(rows: Sequence[Option]) -> str:
    flags = [f"--{row.key}" for row in rows if row.needs]
    needed = next((row.needs for row in rows if row.needs), "")
    return f" Only with `--{needed}`: {_listed(flags)}." if flags else ""


def _takes_several(command: Command) -> bool:
    return command.keywords["compare"].kind is not SHARED["compare"].kind


def _flags(rows: Sequence[Option]) -> Iterator[str]:
    cells = []
    for row in rows:
        said = row.described + f" In Python, `{row.name}`." * bool(row.flag)
        is_shared = row is SHARED.get(row.name)
        said += f" Not for {_listed(row.not_for)}." * bool(is_shared and row.not_for)
        cells.append((f"`{row.usage}`", said))
    return _table(("Flag", "Meaning"), cells)


def _keys() -> Iterator[str]:
    yield f"<!-- {NOTE} -->\n\n# Keys\n"
    yield KEYS.format(header=_listed(HEADER))
    rows = [
        row for one in COMMANDS.values() for row in (*one.flags.values(), *one.keywords.values())
    ]
    held = [(_listed(row.key for row in rows if row.project is one), SCOPES[one]) for one in SCOPES]
    yield from _table(("Keys", "Hold for"), held)
    yield "The file may be a stranger's, so these are an error there:\n"
    reasons = dict.fromkeys(row.refusal for row in rows if row.refusal)
    never = [(_listed(row.key for row in rows if row.refusal == why), why) for why in reasons]
    yield from _table(("Key", "Because"), never)


def _types() -> Iterator[str]:
    commands = [COMMANDS[name] for name in PROBING]
    taken = {one.name: _keywords(one) for one in commands}
    common = [line for line in taken["run"] if all(line in lines for lines in taken.values())]
    yield from (TYPES, *common)
    written = {"Options": {*common}}
    # The smallest come first, so that each can extend the largest that it has all the keys of.
    for command in sorted(taken, key=lambda command: len(taken[command])):
        name, lines = f"{command.title()}Options", taken[command]
        bases = (one for one in written if written[one] <= {*lines})
        base = max(bases, key=lambda one: len(written[one]))
        if own := [line for line in lines if line not in written[base]]:
            yield from (f"\n\nclass {name}({base}, total=False):", *own)
        else:
            yield f"\n\n{name} = {base}"
        written[name] = {*lines}


def _keywords(command: Command) -> list[str]:
    """List the shared options. An end that may be an environment is a parameter instead."""
    rows = [row for row in command.keywords.values() if row.name in SHARED]
    types = {row.name: row.kind.annotation for row in rows if row.kind is not end}
    optional = {name: one if one == "bool" else f"{one} | None" for name, one in types.items()}
    return [f"    {name}: {one}".replace("'", '"') for name, one in optional.items()]


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}"
        yield from (
            "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
        )
        yield ""


def _listed(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in dict.fromkeys(words))


if __name__ == "__main__":
    for path, text in pages().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
