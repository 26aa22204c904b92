"""Each command: the function it calls, what it prints, and its exit code."""

import functools
import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any

import click

import firstbad as api
from firstbad.cli.columns import table
from firstbad.cli.flags import Jobs, Tabled
from firstbad.cli.progress import Lines, progress
from firstbad.commands.inputs.shared import NO_CONFIG, Command
from firstbad.commands.inputs.table import COMMANDS
from firstbad.model.basics.text import counted, printable, without_credentials
from firstbad.model.errors import BadInput
from firstbad.model.options.row import PROBING


class Exit(IntEnum):
    OK = 0
    BUG = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    MACHINE = 4
    INTERRUPTED = 130


_ANSWERS = ("found", "fixed", "not-fixed", "shrunk", "different", "same", "qualified", "pass")
_EXITS = dict.fromkeys((*_ANSWERS, "upgraded"), Exit.OK)
_EXITS |= dict.fromkeys(("regressed", "fail", "held-back"), Exit.BUG)
"""By the status of a command that runs probes. Any other is no answer."""


@click.group(
    cls=Jobs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="firstbad")
def firstbad() -> None:
    """Find the release that brought a bug, and the one that fixed it.

    REPRO is a name in the catalogue (see `firstbad list`) or a script's path.
    """


def _probe(name: str, as_json: bool, *words: str, verbose: bool = False, **options: Any) -> Exit:
    """Call a command's function with progress on, and print its result."""
    from firstbad.cli.draw import draw  # not at the top, which keeps --help quick

    several = name == "qualify" or len(words) > 1
    with progress(several, verbose) as listener:
        result = getattr(api, name)(*words, listener=listener, **options)
    _show(as_json, result.to_dict(), lambda: draw(result, _for_real(name, words, options)))
    if name == "sweep":
        return Exit.OK if result.definite else Exit.NO_ANSWER
    return _EXITS.get(result.outcome if name == "run" else result.status, Exit.NO_ANSWER)


def _for_real(name: str, words: Sequence[str], options: Mapping[str, Any]) -> str:
    rows, changed = COMMANDS[name].keywords, {**options, "miniature": False}
    flags = (word for key in changed if key in rows for word in rows[key].words(changed[key]))
    return shlex.join(["firstbad", name, *words, *map(without_credentials, flags)])


def _report(
    as_json: bool, repro: str = "", format: Any = "md", bundle: str = "", **options: Any
) -> Exit:
    if not repro:
        raise BadInput("Missing argument 'REPRO'.")
    if bundle:
        from firstbad.cli import draw

        made = api.bundle(repro, bundle, listener=Lines(several=False), **options)
        _show(as_json, made.to_dict(), lambda: draw.bundle(made))
        return Exit.OK if made.verified else Exit.NO_ANSWER
    text = api.report(repro, format, listener=Lines(several=False), **options)
    _show(as_json, {"format": format, "report": text}, lambda: click.echo(text.encode(), nl=False))
    return Exit.OK


def _results(as_json: bool, format: str = "", **options: Any) -> Exit:
    from firstbad.cli import tables

    if as_json and format not in ("", "json"):
        raise BadInput(f"--json and --format {format} do not go together. Pass one of them.")
    format = "json" if as_json else format or "table"
    probes = api.results(tracebacks=format != "table", **options)
    tables.write(probes, format, options.get("matrix", False), wrapped=as_json)
    return Exit.OK


def _list(as_json: bool, home: str | None = None) -> Exit:
    from firstbad.commands.repros import answered

    fields, origins = ["name", "package", "good", "bad", "ranks", "title", "source"], answered(home)
    rows = [
        {name: getattr(repro, name) for name in fields} | {"answered": repro.origin in origins}
        for repro in api.list_repros()
    ]
    shown = [*fields[:5], "answered", "title"]
    cells = (["yes" if row[name] is True else row[name] or "" for name in shown] for row in rows)
    _show(as_json, {"repros": rows}, lambda: table([shown, *cells]))
    return Exit.OK


def _doctor(as_json: bool, **options: Any) -> Exit:
    from firstbad.cli.draw import checkup

    result = api.doctor(**options)
    _show(as_json, result.to_dict(), lambda: checkup(result))
    return Exit.MACHINE if result.status == "problem" else Exit.OK


def _gc(as_json: bool, **options: Any) -> Exit:
    done = api.gc(**options)
    summary = (
        f"Removed {counted(done.removed, 'environment')} ({_size(done.freed_bytes)}), "
        f"and kept {done.kept} ({_size(done.kept_bytes)}). "
        f"Results and their logs stay ({_size(done.results_bytes)})."
    )
    _show(as_json, done.to_dict(), lambda: click.echo(summary))
    return Exit.OK


def _new(as_json: bool, name: str, issue: str | None = None) -> Exit:
    made = api.new(name, issue=issue)
    summary = f"Wrote {made.path}. Marked TODO: {', '.join(made.missing) or 'read the code'}."
    _show(as_json, made.to_dict(), lambda: click.echo(summary))
    return Exit.OK


_OTHERS: dict[str, Callable[..., Exit]] = {
    "report": _report, "results": _results, "list": _list, "doctor": _doctor, "gc": _gc, "new": _new
}  # fmt: skip


def _show(as_json: bool, data: Mapping[str, Any], drawing: Callable[[], None]) -> None:
    if as_json:
        click.echo(json.dumps({"schema": 1, **data}, indent=2))
    else:
        drawing()


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _run(command: Command, /, **parsed: Any) -> Exit:
    from firstbad.commands.inputs.defaults import own_command, with_defaults
    from firstbad.commands.inputs.keywords import check

    rows = command.flags.values()
    options = {row.name: one for row in rows if (one := parsed.pop(row.name)) is not None}
    first = [parsed.pop("candidate")] if "candidate" in parsed else []
    words = [w for one in parsed.values() for w in ([one] if isinstance(one, str) else one or ())]
    as_json = options.pop("json", False)
    if NO_CONFIG in rows and not options.pop(NO_CONFIG.name, False):
        options, said = with_defaults(command, words, options)
        if said:
            click.echo(printable(said), err=True)
        if command.name == "report":
            words = words or own_command()
    for row in (row for row in rows if row.required and row.name not in options):
        raise BadInput(f"Missing option '--{row.key}'.")
    if command.name in PROBING:
        return _probe(command.name, as_json, *first, *words, **options)
    check(command, options)
    return _OTHERS[command.name](as_json, *words, **options)


for _command in COMMANDS.values():
    firstbad.add_command(Tabled(_command, functools.partial(_run, _command)))
