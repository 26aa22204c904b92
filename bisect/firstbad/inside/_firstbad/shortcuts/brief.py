"""End a warm run with its script, where the bug is an exception in that script.

Taking torch apart takes half a second, and wandb's farewell two. A fresh run keeps both.
"""

from __future__ import annotations

import atexit
import os
import posix  # its functions are not watched
import sys
import time

from .. import builtin, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATIENCE = 0.5
"""Seconds to wait for the other ranks, which may still need this one's sockets."""
_ranks: list[int] = []


def install() -> None:
    atexit.register(_leave)  # the first, and so the last to run


def begin(ranks: int) -> None:
    real, site = atexit.register, os.environ["FIRSTBAD_SITE"]

    def register(action: Any, /, *args: Any, **kwargs: Any) -> Any:
        module = sys.modules.get(getattr(action, "__module__", None) or "")
        is_a_librarys = (getattr(module, "__file__", None) or "").startswith(site)
        return action if is_a_librarys else real(action, *args, **kwargs)

    builtin.replace(atexit, "register", register)
    _ranks.extend(range(ranks))


def _leave() -> None:
    from ..capture import exits  # by now, it has been imported

    if not _ranks or exits.by_request:  # the code is then for Python to work out
        return
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    records.raise_flag(f"{os.environ.get('RANK', 0)}.done")
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline and not all(records.flag_is_up(f"{n}.done") for n in _ranks):
        time.sleep(0.005)
    posix._exit(int(hasattr(sys, "last_value")))
