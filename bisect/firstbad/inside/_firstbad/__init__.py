"""Code that runs inside the probed interpreter: standard library only, Python 3.8 and later.

The supervisor steers it through environment variables:

FIRSTBAD_RECORDS  folder for each process's records
FIRSTBAD_EMULATE  set where FSDP is to be emulated on CPU
"""

from __future__ import annotations

import os


def start() -> None:
    if "FIRSTBAD_RECORDS" not in os.environ:
        return
    from . import loopback

    loopback.install()
    if os.environ.get("FIRSTBAD_EMULATE"):
        from . import emulation

        emulation.install()
