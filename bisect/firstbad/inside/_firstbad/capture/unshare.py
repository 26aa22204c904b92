"""Give a file of the environment a copy of its own before the repro writes to it.

uv installs hard links, so an edit in place would reach its cache and every sibling environment.
A sandbox sees to that by itself.
"""

from __future__ import annotations

import os
import sys

from .. import records

_WRITING = os.O_WRONLY | os.O_RDWR


def install() -> None:
    if records.SANDBOX != "none":
        return
    prefix = os.path.realpath(sys.prefix) + os.sep

    def on_event(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open":
            flags = arguments[2]
            if not isinstance(flags, int) or not flags & _WRITING:
                return
        elif event not in ("os.truncate", "os.chmod", "os.utime"):
            return
        if isinstance(arguments[0], (str, bytes, os.PathLike)):
            path = os.path.realpath(os.fsdecode(arguments[0]))
            if path.startswith(prefix) and os.path.isfile(path) and os.stat(path).st_nlink > 1:
                import shutil

                os.replace(shutil.copy2(path, f"{path}.{os.getpid()}"), path)

    sys.addaudithook(on_event)
