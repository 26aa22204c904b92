"""Time the main thread's imports apart from its work.

The clock stands still while the thread waits for a core, which is the doing of the machine's load.
It runs while the thread sleeps or waits for another, which a release may well be the cause of.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from io import FileIO
from time import perf_counter, thread_time

from .. import hooks, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

on_switch: list[Callable[[bool], None]] = []
"""Each is told whether the thread is now importing."""

_INSTALLED = (sys.prefix + os.sep, os.path.dirname(os.__file__), "<")
_importing = [False]
"""For the script, and then each module that is being imported: whether it counts as an import."""
_seen: set[str] = set()
_spent = {False: 0.0, True: 0.0}


class _Start:
    thread = 0
    lap = cpu = 0.0


def install() -> None:
    forget()
    hooks.around_imports(_before_import, _after_import)
    hooks.on_event("exec", _on_exec)


def forget() -> None:
    _Start.thread, _Start.lap, _Start.cpu = get_ident(), _now(), thread_time()
    _spent.update({False: 0.0, True: 0.0})
    del _importing[1:]


def work() -> float:
    """Return the seconds of work so far."""
    return _spent[False] + (0.0 if _importing[-1] else _now() - _Start.lap)


def totals() -> dict[str, float]:
    _lap()
    busy = thread_time() - _Start.cpu
    return {"work": _spent[False], "imports": _spent[True], "idle": sum(_spent.values()) - busy}


def _before_import(manager: Any) -> None:
    if get_ident() == _Start.thread:
        # A second try is work: a failing import in a loop is a known way to be slow.
        importing = _importing[-1] or manager._name not in _seen
        _switch(importing)
        _importing.append(importing)
        _seen.add(manager._name)


def _after_import(manager: Any) -> None:
    if get_ident() == _Start.thread and len(_importing) > 1:
        _switch(_importing[-2])
        _importing.pop()


def _on_exec(code: Any) -> None:
    """Take the body of one of the user's own modules for work."""
    file = code.co_filename
    is_own = code.co_name == "<module>" and not file.startswith((*_INSTALLED, records.OURS))
    if is_own and "site-packages" not in file and get_ident() == _Start.thread:
        _switch(False)
        _importing[-1] = False


def _switch(importing: bool) -> None:
    if importing != _importing[-1]:
        _lap()
        for action in on_switch:
            action(importing)


def _lap() -> None:
    now = _now()
    _spent[_importing[-1]] += max(now - _Start.lap, 0.0)
    _Start.lap = now


def _now() -> float:
    try:
        with FileIO("/proc/self/schedstat") as file:
            waited = int(file.readall().split()[1]) / 1e9
    except (OSError, IndexError):
        waited = 0.0
    return perf_counter() - waited
