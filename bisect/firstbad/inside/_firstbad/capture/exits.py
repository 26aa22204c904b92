"""Record each exit: its code, where it was asked for, and the exception that led to it."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from contextlib import suppress

from .. import builtin, records
from . import errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, NoReturn

before_end: list[Callable[[], None]] = []
"""Each is called as the process ends, also through `os._exit`."""
by_request: list[bool] = []
"""Has an entry once a SystemExit is ending the process."""

_asked: list[dict[str, Any]] = []
"""The latest call of `sys.exit`, which may yet be caught."""
_left: dict[int, list[tuple[str, int, str]]] = {}
"""Likewise for one with code 0: its stack, by the id of its SystemExit."""


def install() -> None:
    _watch_sys_exit()
    _watch_system_exit()
    _watch_hard_exit()
    # A process that leaves no such record was killed.
    atexit.register(_end)
    os.register_at_fork(after_in_child=_asked.clear)


def _end() -> None:
    for action in before_end:
        with suppress(Exception):  # it would be taken for the repro's
            action()
    records.write("end")


def _watch_sys_exit() -> None:
    """Note the caller's stack, which is gone by the time that the process ends."""
    real = sys.exit

    def exit(status: Any = None) -> NoReturn:
        _asked.clear()
        _left.clear()
        try:
            real(status)
        except SystemExit as error:
            if status:
                _asked.append(_describe(status, sys._getframe(1), error.__context__))
                _asked[-1]["of"] = id(error), id(status)
            else:
                _left[id(error)] = _stack(sys._getframe(1))
            raise

    builtin.replace(sys, "exit", exit)


def _watch_system_exit() -> None:
    """See the SystemExit that ends the process, however it was raised.

    No hook reports it, but the interpreter reads its `code`, with no Python frame left.
    """
    members = gc.get_referents(vars(SystemExit))[0]
    real = members["code"]

    def code(error: SystemExit) -> Any:
        status = real.__get__(error)
        if sys._getframe().f_back is None:
            by_request.append(True)
        if status and sys._getframe().f_back is None:
            behind = error.__cause__ or error.__context__
            asked = next((one for one in _asked if one["of"] == (id(error), id(status))), None)
            records.write("exit", **asked or _describe(status, None, behind))
        elif sys._getframe().f_back is None:
            records.write("left", frames=_left.get(id(error)) or _unwound(error))
        return status

    members["code"] = property(code, real.__set__, real.__delete__)
    members["_code"] = real  # the type's cache may point to it still


def _watch_hard_exit() -> None:
    real = os._exit

    def _exit(status: int) -> NoReturn:
        try:
            if status:
                note_hard_exit(status, sys._getframe(1))
            else:
                records.write("left", frames=_stack(sys._getframe(1)))
            _end()
        finally:
            real(status)

    builtin.replace(os, "_exit", _exit)


def note_hard_exit(status: int, caller: FrameType) -> None:
    # multiprocessing catches a child's SystemExit, and ends it this way.
    asked = next((one for one in _asked if one["code"] == status), None)
    records.write("exit", **asked or _describe(status, caller, sys.exc_info()[1]))


def _stack(frame: FrameType | None) -> list[tuple[str, int, str]]:
    """List where each caller is, outermost first. No source is read, since most programs end so."""
    found = []
    while frame:
        found.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return found[::-1]


def _unwound(error: BaseException) -> list[tuple[str, int, str]]:
    """List the frames that a `raise SystemExit` went through, where Python has kept them."""
    found, trace = [], error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        found.append((code.co_filename, trace.tb_lineno or 0, code.co_name))
        trace = trace.tb_next
    return found


def _describe(status: Any, caller: FrameType | None, handled: BaseException | None) -> Any:
    import traceback

    stack = reversed(list(traceback.walk_stack(caller))) if caller else ()
    while isinstance(handled, SystemExit):
        handled = handled.__context__
    return {
        "code": status & 255 if isinstance(status, int) else 1,
        "text": "" if isinstance(status, int) else errors.shorten(str(status), 10_000),
        "frames": errors.frames(stack),
        "handled": errors.describe(handled) if handled else None,
        "seen": [*errors.seen],
    }
