"""What virtual GPUs cannot do, or only roughly. Each is recorded, whoever catches the error."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Callable, NoReturn

from .. import records
from ..capture import cases
from . import faults, stubs
from .steps import steps_of

met: list[str] = []
"""The gaps of this process so far."""
_written: set[tuple[object, ...]] = set()


def note(call: str, error: str = "", is_caught: bool = True) -> None:
    """Record a gap, and the words of the `error` that stands for it."""
    met.append(call)
    test, module = cases.running(), _being_imported() if is_caught else None
    if (call, test, module) not in _written:
        _written.add((call, test, module))
        records.write("gap", call=call, error=error[:300], test=test, importing=module)


def refuse(call: str) -> NoReturn:
    note(call, said := f"{call} needs a real GPU")
    raise RuntimeError(said)


def refusing(call: str) -> Any:
    """Make a function that is a gap once it is called."""
    return lambda *args, **kwargs: refuse(call)


@functools.lru_cache(maxsize=None)
def doubt(call: str) -> None:
    """Record a gap that counts only if the program then fails."""
    records.write("doubt", call=call)


@functools.lru_cache(maxsize=None)
def approximate(what: str, is_harmless: bool = False) -> None:
    """Record what is rough. Unless it `is_harmless`, it may be why a number has changed."""
    records.write("approximation", what=what, is_harmless=is_harmless)


def look_at(error: BaseException, is_caught: bool = True) -> None:
    """Record an error that comes of the emulation. Unless `is_caught`, it has ended something."""
    with contextlib.suppress(Exception):  # it would take the place of the program's own
        steps = steps_of(error)
        if steps and steps[-1].frame.f_code is refuse.__code__:
            if not is_caught:  # which the first record could not know
                note(str(error).rpartition(" needs a real GPU")[0], str(error), is_caught)
        elif what := faults.fault_in(error, steps, is_caught):
            note(what, str(error), is_caught)


def lacking(real: str) -> Callable[[Any, str], Any]:
    """Make the `__getattr__` of a class that stands for this one of `torch._C`.

    `getattr` with a default would hide that the real class has more.
    """

    def __getattr__(self: Any, name: str) -> NoReturn:
        said = f"'{type(self).__name__}' object has no attribute '{name}'"
        if not name.startswith("__") and name in stubs.members_of(real):
            note(f"torch._C.{real}.{name}", said)
        raise AttributeError(said)

    return __getattr__


def tf32_is_on() -> bool:
    with contextlib.suppress(RuntimeError):  # where its old and its new setting disagree
        return bool(sys.modules["torch"].backends.cuda.matmul.allow_tf32)
    return True


def _being_imported() -> str | None:
    """Name the installed module whose import is under way, if it is not the program's doing."""
    frame: Any = sys._getframe()
    while frame.f_back:
        if frame.f_code.co_name == "<module>":
            is_installed = "/site-packages/" in frame.f_code.co_filename
            name = frame.f_globals.get("__name__")
            return name if is_installed and name != "__main__" else None
        frame = frame.f_back
    return None
