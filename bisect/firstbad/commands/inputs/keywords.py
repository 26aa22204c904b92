"""Refuse the options that a command would ignore."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from firstbad.commands.inputs.keys import read_one
from firstbad.commands.inputs.shared import SHARED, Command
from firstbad.commands.inputs.table import COMMANDS
from firstbad.model.errors import BadInput, did_you_mean

P = ParamSpec("P")
R = TypeVar("R")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Have a command's function check its keywords before any work."""
    command, signature = COMMANDS[function.__name__], inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        given = signature.bind(*arguments, **keywords).arguments
        options = given.pop("options", {})
        known = [*command.keywords, "listener"]
        for name in sorted(options.keys() - known):
            if name in SHARED:
                raise BadInput(command.no_use(name))
            raise BadInput(f"{name} is not an option.{did_you_mean(name, [*known, *given])}")
        repros = [*filter(None, [given.get("repro")]), *given.get("repros", ())]
        check(command, given | options, repros)
        return function(*arguments, **keywords)

    return call


def check(command: Command, given: Mapping[str, Any], repros: Sequence[Any] = ()) -> None:
    """Check the command's own options, and that those which are given go together."""
    rows = command.keywords
    used = {name: row for name, row in rows.items() if is_given(given.get(name))}
    for name, row in used.items():
        if row in command.own:
            read_one(given[name], row.kind, f"--{row.key}")
        for other in (used[other] for other in row.excludes if other in used):
            raise BadInput(f"--{row.key} and --{other.key} do not go together. Pass one of them.")
        if row.needs and row.needs not in used and not _in_a_header(row.needs, repros, given):
            raise BadInput(command.no_use(f"--{row.key} without --{rows[row.needs].key}"))


def is_given(value: object) -> bool:
    return value is not None and value is not False and value not in ("", [], ())


def _in_a_header(name: str, repros: Sequence[Any], given: Mapping[str, Any]) -> bool:
    if not (name in SHARED and SHARED[name].header):
        return False
    from firstbad.commands.inputs.load import headers  # slow to import, and rarely needed

    found = headers(repros, given)
    # The catalogue and a list of downstreams have keys of their own.
    return not found or bool(given.get("downstream")) or any(name in one for one in found)
