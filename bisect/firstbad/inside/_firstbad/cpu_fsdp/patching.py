"""The ways in which the emulation alters other people's code, and the record that it did."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

from .. import records
from ..wrapping import wrap


@functools.lru_cache(maxsize=None)
def mark_emulated() -> None:
    """Tell the supervisor, once, that this process's result depends on the emulation."""
    records.write("emulated")


def rewrite(owner: Any, name: str, **converters: Callable[[Any], Any]) -> None:
    """Convert the named arguments of `owner.name`, whether passed by position, name or default."""

    def around(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(real).bind(*args, **kwargs)
        call.apply_defaults()
        for key in converters.keys() & call.arguments.keys():
            given = call.arguments[key]
            call.arguments[key] = converted = converters[key](given)
            if converted is not given:
                mark_emulated()
        return real(*call.args, **call.kwargs)

    wrap(owner, name, around)


def stand_in(result: object = None) -> Callable[..., Any]:
    """A function that takes anything and returns `result`."""

    def function(*args: object, **kwargs: object) -> object:
        mark_emulated()
        return result

    return function
