"""The flags that commands share. Their values are checked by the functions behind them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
Flag = Callable[[Any], Any]


def flag(name: str, metavar: str, help: str, **settings: Any) -> Flag:
    return click.option(name, metavar=metavar, help=help, **settings)


def switch(name: str, help: str) -> Flag:
    return click.option(name, is_flag=True, help=help)


def repeatable(name: str, metavar: str, help: str) -> Flag:
    """Make a flag that may be given many times. Left out, it is None, and the header stands."""
    return flag(name, metavar, f"{help} Repeatable.", multiple=True, callback=_or_none)


def _or_none(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> object:
    return [value for value in values if value] if values else None


def flags(*groups: Sequence[Flag]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for one in reversed([one for group in groups for one in group]):
            command = one(command)
        return command

    return decorate


class Sectioned(click.Command):
    """Its help lists the command's own flags first, and the shared ones under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        headings = {name: heading for heading, group in _SECTIONS.items() for name in _names(group)}
        sections: dict[str, list[tuple[str, str]]] = {one: [] for one in ("Options", *_SECTIONS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[headings.get(parameter.opts[0], "Options")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _names(group: Sequence[Flag]) -> list[str]:
    return [one.opts[0] for one in flags(group)(click.Command(None)).params]


JSON = [click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")]

FOLDERS = [
    flag("--home", "DIR", "Holds results/ and envs/. [default: the clone, or ./.firstbad]"),
    flag("--cache", "DIR", "Holds built environments. [default: the user's cache folder]"),
]

INDEX = [flag("--index-url", "URL", "The default package index.")]

PACKAGE = [flag("--package", "NAME", "The package to test.")]

COMMAND = [
    flag("--command", "LINE", "Your own command, in the place of REPRO."),
    repeatable("--group", "NAME", "A dependency group of your project."),
    repeatable("--requirements", "FILE", "A file of further dependencies."),
]

_FURTHER = "A further dependency, wheel, or project such as .[test]. Repeatable."
WITH = [click.option("--with", "dependencies", metavar="PACKAGE", multiple=True, help=_FURTHER)]

ENDS = [
    flag("--good", "VERSION", "A release without the bug. [default: stride back to one]"),
    flag("--bad", "VERSION", "A release with the bug. [default: the newest that fails]"),
]

SCRIPT = [
    repeatable("--expect", "REGEX", "The bug's `Type: message` line."),
    flag("--expect-in", "FUNCTION", "A function that must be on the traceback."),
    flag(
        "--compare",
        "WHAT",
        "The bug is a change in output, time, memory, loss... qualify and diff take several.",
        multiple=True,
        callback=lambda context, parameter, values: [*values] or None,
    ),
    flag("--tolerance", "SHARE", "The change that does not count yet, such as 0.05 or 5%."),
    repeatable("--keep", "PATTERN", "Files to save from each run, beside its logs."),
    flag("--control", "ARGS", "Added arguments for a variant that must pass."),
    repeatable("--hold", "PIN", "A soft pin, dropped where it makes a release untestable."),
    flag("--ranks", "N", "How many processes.", type=int),
    flag("--gpus", "N", "How many GPUs it sees, real or virtual. 0 hides them.", type=int),
    flag("--gpu-memory", "GB", "The size of each virtual GPU. [default: 80]", type=float),
    flag("--launcher", "NAME", "direct, torchrun or accelerate."),
    flag("--launcher-args", "ARGS", "Arguments for the launcher."),
    flag("--args", "ARGS", "Arguments for the script."),
    repeatable("--steps", "ARGS", "The arguments of one of several launches."),
    repeatable("--files", "PATH", "A file or folder beside the script that it needs."),
    repeatable("--env", "NAME=VALUE", "A variable to set."),
    repeatable("--pass-env", "NAME", "A variable to pass on; * is a wildcard."),
    flag("--timeout", "SECONDS", "For each launch. [default: 300]", type=float),
    flag("--title", "TEXT", "The bug in one line."),
    flag("--source", "URL", "The upstream report."),
]

_ENVIRONMENTS = [
    flag("--python", "VERSION|PATH", "One Python for every probe."),
    flag("--as-of", "DATE|today", "Resolve all as of one day, not each release's own."),
    switch("--pre", "Include pre-releases."),
    *INDEX,
    flag("--torch-backend", "NAME", "As uv's: cpu, cu126, auto..."),
    flag("--max-disk", "GB", "For built environments. [default: 30]", type=float),
]

_PROBES = [
    flag(
        "--device", "auto|cuda|cpu", "auto takes real GPUs if there are enough, else virtual ones."
    ),
    flag(
        "--jobs",
        "N",
        "The most probes at once. [default: 1, or a sweep's idle cores; on Ray, all that fit]",
        type=int,
    ),
    flag("--ray", "ADDRESS", "Run the probes on this Ray cluster."),
    flag("--exec-prefix", "COMMAND", "Run each probe through this, such as 'srun --gpus 2'."),
    switch("--rerun", "Use no stored result."),
    switch("--plain", "Take none of the shortcuts that make probes quick."),
    *FOLDERS,
]

RIGHTS = [
    switch("--network", "Probes may reach the network, and this machine's services."),
    repeatable("--writable", "PATH", "Writes below this are real."),
    switch("--no-sandbox", "Probes run with your rights."),
]

MACHINE = [*_ENVIRONMENTS, *_PROBES, *RIGHTS, *JSON]

_SECTIONS = {
    "In the place of the header's keys": SCRIPT,
    "Environments": _ENVIRONMENTS,
    "Where and how probes run": _PROBES,
    "Beyond the sandbox": RIGHTS,
}
