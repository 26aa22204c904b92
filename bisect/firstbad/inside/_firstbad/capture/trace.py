"""Note each line of the probed package that runs, once, and at once so that a crash keeps it."""

from __future__ import annotations

import os
import sys
import threading

from .. import records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any


def install() -> None:
    site, modules = os.environ["FIRSTBAD_SITE"], os.environ["FIRSTBAD_MODULES"].split()
    prefixes = tuple(os.path.join(site, *name.split(".")) + end for name in modules for end in "/.")
    output = os.open(records.path("lines"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    write, seen = os.write, set()

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        place = (frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and place not in seen:
            seen.add(place)
            write(output, f"{place[1]} {place[0][len(site) + 1 :]}\n".encode())
        return on_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        return on_line if frame.f_code.co_filename.startswith(prefixes) else None

    threading.settrace(on_call)
    sys.settrace(on_call)
