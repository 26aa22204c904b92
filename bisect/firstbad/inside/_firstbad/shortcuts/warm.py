"""Make a script's first imports, and leave a copy of the process from which later runs fork.

This happens before Python has opened the script. So a fork returns from here and runs the script
as it then is, with no frame of ours below it. The other end is `parents.py` in the supervisor.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import posix  # its functions are not watched
import sys
import time

from .. import capture, records
from . import brief

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATIENCE = 20.0
"""Seconds to wait for the other ranks' imports."""
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


def start() -> None:
    folder = os.environ["FIRSTBAD_WARM"]
    with open(f"{folder}/plan") as file:
        plan = json.load(file)
    if not (capture.TOP and os.path.realpath(sys.argv[0]) == plan["script"]):
        return
    del os.environ["FIRSTBAD_WARM"]
    place = f"{folder}/{os.environ.get('RANK', 0)}"
    if plan["brief"]:
        brief.begin(plan["ranks"])
    sys.path.insert(0, os.path.dirname(plan["script"]))
    try:
        exec(plan["imports"], {"__name__": "__main__"})
    except BaseException:
        # Begin again, so that it fails where it would have, and with nothing half imported.
        records.append(f"{folder}/no", b"")
        os.execv(sys.executable, getattr(sys, "orig_argv", [sys.executable, *sys.argv]))
    sys.path.remove(os.path.dirname(plan["script"]))
    threading = sys.modules.get("threading")
    has_threads = threading and threading.active_count() > 1  # a fork would lack the others
    if has_threads or any(name in sys.modules for name in plan["changing"]):
        records.append(f"{folder}/no", b"")
    elif _all_have_imported(folder, place):
        _leave_a_parent(place)


def _all_have_imported(folder: str, place: str) -> bool:
    """Wait while the supervisor saves what the imports have written."""
    records.append(f"{place}.ready", b"")
    deadline = time.monotonic() + _PATIENCE
    while not os.path.exists(f"{folder}/go"):
        if os.path.exists(f"{folder}/no") or time.monotonic() > deadline:
            records.append(f"{folder}/no", b"")
            return False
        time.sleep(0.005)
    return True


def _leave_a_parent(place: str) -> None:
    """Return in this process, and once more in each run that the parent starts."""
    with open(records.path("records")) as file:
        noted = [json.loads(line) for line in file]
    os.mkfifo(f"{place}.requests")
    if not _fork_for_the_supervisor():
        return
    quiet = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(quiet, descriptor)
    gc.freeze()  # or each run's collections would copy every page
    with open(os.open(f"{place}.requests", os.O_RDWR), "rb") as requests:
        records.append(f"{place}.parent", b"%d\n" % os.getpid())
        while True:
            request = json.loads(requests.readline())
            if _fork_for_the_supervisor():
                break
    _begin_a_run(request, noted)
    records.append(f"{place}.run", b"%d\n" % os.getpid())


def _fork_for_the_supervisor() -> bool:
    """Fork twice, so that the supervisor adopts the copy, in which alone this returns True."""
    import ctypes

    records.Fork.is_ours = True
    try:
        if between := os.fork():
            posix.waitpid(between, 0)
            return False
        between = os.getpid()
        if os.fork():
            posix._exit(0)
    finally:
        records.Fork.is_ours = False
    while os.getppid() == between:
        time.sleep(0.001)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
    if str(os.getppid()) != os.environ["FIRSTBAD_SUPERVISOR"]:
        posix._exit(1)
    os.setsid()
    return True


def _begin_a_run(request: dict[str, Any], noted: list[dict[str, Any]]) -> None:
    for descriptor, path in zip((1, 2), request["streams"]):
        pipe = os.open(path, os.O_WRONLY)
        os.dup2(pipe, descriptor)
        os.close(pipe)
    os.chdir(request["folder"])
    os.environ.update(request["variables"])
    sys.argv[1:] = request["arguments"]
    sys.path_importer_cache.pop(request["folder"], None)
    importlib.invalidate_caches()  # its environment may be another by now
    capture.begin_again()
    for record in (record for record in noted if record["kind"] != "start"):
        records.write(**{name: record[name] for name in record if name != "time"})
    # Python seeds `random` anew by itself.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if hasattr(sys.modules.get("torch"), "default_generator"):
        sys.modules["torch"].default_generator.seed()
