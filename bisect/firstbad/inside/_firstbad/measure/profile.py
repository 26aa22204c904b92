"""Note the time in each function, without the imports."""

from __future__ import annotations

import _lsprof
import os

from .. import records
from ..capture import exits
from . import clock

_MOST = 3000


def install() -> None:
    # Without built-ins, the time in compiled code counts for the Python function that called it.
    profiler = _lsprof.Profiler(builtins=False)

    def switch(importing: bool) -> None:
        if importing:
            profiler.disable()
        else:
            profiler.enable()

    def write() -> None:
        profiler.disable()
        entries = sorted(profiler.getstats(), key=lambda entry: -entry.totaltime)[:_MOST]
        rows = [
            (code.co_filename, getattr(code, "co_qualname", code.co_name), own, whole, calls)
            for code, own, whole, calls in (
                (one.code, one.inlinetime, one.totaltime, one.callcount) for one in entries
            )
            if not isinstance(code, str)
        ]
        records.write("profile", functions=rows)

    clock.on_switch.append(switch)
    exits.before_end.append(write)
    os.register_at_fork(after_in_child=profiler.clear)
    profiler.enable()
