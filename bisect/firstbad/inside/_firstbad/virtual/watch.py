"""See each error that may come of the emulation, also one that the program catches."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

from ..capture import errors
from ..records import OURS
from . import faults, gaps
from .steps import EMULATION

_monitoring: Any = getattr(sys, "monitoring", None)
"""From Python 3.12, it reports each exception in each frame, and slows nothing else."""
_TOOL = 4
"""One of the two ids that Python has not set aside for debuggers, profilers and the like."""
_OF_NOTE = (RuntimeError, TypeError, ValueError)
"""Of the errors that are raised outside our code, these may be our doing."""
_CALLS_OPERATORS = "/torch/_ops.py"
_ENTRIES = ("torch.cuda", "torch._C")


def begin() -> None:
    errors.observers.append(functools.partial(gaps.look_at, is_caught=False))


def follow_every_error() -> None:
    """Left until a GPU is first used, since imports raise errors by the ten thousand."""
    if _monitoring and _monitoring.get_tool(_TOOL) is None:
        _monitoring.use_tool_id(_TOOL, "firstbad")
        _monitoring.register_callback(_TOOL, _monitoring.events.RAISE, _on_raise)
        _monitoring.set_events(_TOOL, _monitoring.events.RAISE)
        # Before the interpreter takes this module apart.
        __import__("atexit").register(_monitoring.set_events, _TOOL, 0)


def _on_raise(code: Any, offset: int, error: BaseException) -> None:
    """Look at an error where it begins or leaves our code. Within that, we may yet handle it."""
    inner = error.__traceback__ and error.__traceback__.tb_next
    while inner and inner.tb_frame.f_code.co_filename.endswith(_CALLS_OPERATORS):
        inner = inner.tb_next
    if inner:
        is_of_note = _is_ours(inner.tb_frame.f_code)
    elif isinstance(error, AttributeError):  # most of all that are raised
        is_of_note = str(type(getattr(error, "obj", None)).__module__).startswith(__package__)
    else:
        said = error.args[0] if isinstance(error, _OF_NOTE) and error.args else None
        is_of_note = type(said) is str and faults.may_tell(said)
    if is_of_note and not _is_ours(code):
        gaps.look_at(error)


def _is_ours(code: Any) -> bool:
    file: str = code.co_filename
    return file.startswith(EMULATION) or file.endswith(_CALLS_OPERATORS)


def guard_entries(torch: Any) -> None:
    """Before Python 3.12, have the functions that we gave torch report what they raise.

    Operators and the methods of tensors, which torch knows by their identity, do so themselves.
    """
    if _monitoring:
        return
    guards: dict[Any, Any] = {}
    modules = [one for name, one in list(sys.modules.items()) if name.startswith(_ENTRIES)]
    for owner in (*modules, type(torch.empty), getattr(torch.distributed, "ProcessGroup", None)):
        for name, member in list(getattr(owner, "__dict__", {}).items()):
            is_plain = inspect.isfunction(member) and name not in ("__eq__", "__hash__")
            if is_plain and member.__code__.co_filename.startswith(OURS):
                setattr(owner, name, guards.setdefault(member, _guarded(member)))


def _guarded(real: Any) -> Any:
    @functools.wraps(real)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return real(*args, **kwargs)
        except Exception as error:
            caller = sys._getframe().f_back
            if not (caller and _is_ours(caller.f_code)):
                gaps.look_at(error)
            raise

    return guarded
