"""Make click's commands, and their help, from the table of options."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import click

from firstbad.commands.inputs.shared import Command
from firstbad.commands.inputs.table import COMMANDS
from firstbad.model.errors import BadInput
from firstbad.model.options.row import Option


class Jobs(click.Group):
    """Its help lists the commands by their jobs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, commands in groupby(COMMANDS.values(), lambda command: command.job):
            with formatter.section(job):
                formatter.write_dl([(f"{one.name:<8}", one.summary) for one in commands])
        click.Command.format_options(self, ctx, formatter)


class Tabled(click.Command):
    """Its help lists the common flags first, and the others under their headings."""

    def __init__(self, command: Command, callback: Callable[..., int]) -> None:
        parameters = [*_arguments(command), *map(_flag, command.flags.values())]
        help = f"{command.summary}\n\n{command.details}"
        super().__init__(command.name, callback=callback, params=parameters, help=help)
        self.command = command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if any(error.option_name[2:] in one.flags for one in COMMANDS.values()):
                raise BadInput(self.command.no_use(error.option_name)) from None
            raise

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = groupby(self.command.flags.values(), lambda row: row.group)
        for number, (group, rows) in enumerate(groups):
            lines = [(row.usage, row.described) for row in rows]
            with formatter.section(str(group)):
                formatter.write_dl(lines + [("-h, --help", "Show this, and exit.")] * (not number))


def _arguments(command: Command) -> Iterator[click.Argument]:
    for word in command.arguments.split():
        name, many = word.strip("[].").lower(), word.endswith("...")
        is_required, count = not word.startswith("["), -1 if many else 1
        yield click.Argument([name + "s" * many], is_required, nargs=count, metavar=word)


def _flag(row: Option) -> click.Option:
    """Left out, a flag is None. No flag is required here, as the project may have a default."""
    typed = row.kind.typed
    if typed is bool:
        spelling = f"--{row.key}/--no-{row.key}" if row.project else f"--{row.key}"
        return click.Option([spelling, row.name], is_flag=True, default=None)
    return click.Option(
        [f"--{row.key}", row.name],
        type=click.Choice(typed) if isinstance(typed, tuple) else typed,
        multiple=row.kind.many,
        callback=_without_empty_words if row.kind.many else None,
    )


def _without_empty_words(context: click.Context, flag: click.Parameter, values: Any) -> object:
    return [value for value in values if value] if values else None
