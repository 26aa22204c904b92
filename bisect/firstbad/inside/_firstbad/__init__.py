"""Code that runs inside the probed interpreter: standard library only, Python 3.8 and later.

The supervisor steers it through environment variables:

FIRSTBAD_RECORDS    folder for each process's records
FIRSTBAD_MODULES    the probed package's modules, whose origin is recorded
FIRSTBAD_TRACE      the folder of those modules, set where their executed lines are wanted
FIRSTBAD_GUARD      set where the environment's files are shared with others
FIRSTBAD_EMULATE    set where FSDP is to be emulated on CPU
FIRSTBAD_SHORTCUTS  set where time may be saved
FIRSTBAD_BYTECODE   folder of the bytecode that environments share
"""

from __future__ import annotations

import os
import sys

from . import records


def start() -> None:
    _run_hidden_sitecustomize()
    if "FIRSTBAD_RECORDS" not in os.environ:
        return
    if os.environ.get("FIRSTBAD_BYTECODE"):
        from . import bytecode

        bytecode.install()
    from . import capture, collector, loopback

    capture.install()
    if records.SHORTCUTS:
        collector.install()
    if os.environ.get("FIRSTBAD_GUARD"):
        from . import unshare

        unshare.install()
    if os.environ.get("FIRSTBAD_TRACE"):
        from . import trace

        trace.install(os.environ["FIRSTBAD_TRACE"], os.environ["FIRSTBAD_MODULES"].split())
    loopback.install()
    if os.environ.get("FIRSTBAD_EMULATE"):
        from . import emulation

        emulation.install()


def _run_hidden_sitecustomize() -> None:
    """Python imports one sitecustomize only, and ours comes before the environment's own."""
    ours = os.path.dirname(os.path.dirname(__file__))
    for folder in sys.path:
        path = os.path.join(folder, "sitecustomize.py")
        if folder != ours and os.path.isfile(path):
            with open(path, "rb") as file:
                code = compile(file.read(), path, "exec")
            exec(code, {"__name__": "sitecustomize", "__file__": path})
            return
