"""One probe on a node of a cluster: build the lock there, run it, and send the evidence back.

It reads a parcel from standard input and answers in JSON. A fault of the node is an exit with its
cause on standard error. When its input closes, it ends all that it has started.
"""

import base64
import contextlib
import json
import os
import pickle
import signal
import socket
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from firstbad.environments.building.build import Builder
from firstbad.environments.building.cache import Cache
from firstbad.environments.children import Children
from firstbad.environments.hub.access import users_cache
from firstbad.environments.hub.hub import Hub
from firstbad.environments.indexes import discover
from firstbad.environments.pythons import Pythons
from firstbad.environments.temporary import temporary_folder
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.errors import BadInput, FirstbadError, MachineFault
from firstbad.model.trial import Trial
from firstbad.trials.gpus.inventory import HeldGpus
from firstbad.trials.machines.base import interpreter_in
from firstbad.trials.machines.parcel import Parcel
from firstbad.trials.supervisor.client import Supervisors
from firstbad.trials.supervisor.job import Job, Show, Shown, Surroundings


def main() -> None:
    pickled, sent, program = pickle.load(sys.stdin.buffer)
    parcel: Parcel = pickle.loads(pickled)
    os.environ.update(parcel.credentials)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Ray may have it ignored
    children = Children()
    threading.Thread(target=_stop_when_alone, args=(children,), daemon=True).start()
    try:
        with temporary_folder("sent") as name:
            of_uv = {key: value for key, value in os.environ.items() if not key.startswith("PIP_")}
            own = discover(None, of_uv | {"PIP_CONFIG_FILE": os.devnull}, Path(name))
            trial, indexes = parcel.unpack(sent, Path(name), own)
            uv = Uv(indexes, children, _cache(), program)
            json.dump(_answer(parcel, trial, uv, Path(name, "logs")), sys.stdout)
    except KeyboardInterrupt:
        sys.exit("it was stopped")
    except (FirstbadError, OSError) as error:
        sys.exit(f"on {socket.gethostname()}: {' '.join(str(error).split())}")


def _cache() -> Path:
    return user_cache_path("firstbad").resolve()


def _stop_when_alone(children: Children) -> None:
    os.read(0, 1)
    children.stop()


def _answer(parcel: Parcel, trial: Trial, uv: Uv, logs: Path) -> dict[str, Any]:
    trial = _fitted(trial, parcel.lock_id, uv)
    unpatched = replace(trial.installed, edits=())
    uv.resolved[unpatched.id] = uv.indexes  # they were routed before they were sent
    builder = Builder(Cache(_cache(), uv), uv, parcel.max_bytes)
    launched: list[tuple[str, ...]] = []

    def show(shown: Shown) -> None:
        if shown.words:  # its lines travel in its logs
            launched.append(shown.words)

    try:
        hub = _hub(parcel, uv.children)
        evidence = _run(trial, logs, builder, uv.children, hub, show if parcel.verbose else None)
    except Unbuildable as failure:
        # The lock has been resolved, so this node's index lags behind or lacks upload times.
        if "No solution found" in failure.output and not failure.failed_build:
            raise MachineFault(f"Its index does not serve the lock: {failure}") from None
        return {"unbuildable": str(failure)}
    files = filter(Path.is_file, logs.rglob("*"))
    written = {str(p.relative_to(logs)): base64.b64encode(p.read_bytes()).decode() for p in files}
    return {"evidence": evidence, "logs": written, "launched": launched}


def _hub(parcel: Parcel, children: Children) -> Hub:
    """Mirror the Hub on this node, with its own caches and the command's login and revisions."""
    access = replace(parcel.hub, cache=users_cache(os.environ))
    hub = Hub(_cache(), lambda *progress: None, children.pause, access)
    hub.adopt(parcel.pins)
    return hub


def _fitted(trial: Trial, lock_id: str, uv: Uv) -> Trial:
    """Move a trial to this node's copy of the same Python, if all else is the same too."""
    version = trial.lock.python.version
    try:
        python = Pythons(uv, version).fixed
    except BadInput:
        raise MachineFault(
            f"Python {version} is not installed, and uv cannot fetch it. Install it on every "
            "node, or pass --python with a version that they have."
        ) from None
    assert python
    lock = replace(trial.lock, python=python)
    if lock.id != lock_id:
        raise MachineFault("The lock is for another system. Run firstbad on one like the nodes.")
    for file in trial.repro.files:
        if os.path.isabs(file.name) and not os.path.exists(file.name):
            raise MachineFault(f"The command names {file.name}, which this node does not have.")
    # Ray reserves a core for each rank, and torch would take them all.
    return replace(trial, lock=lock, passed={"OMP_NUM_THREADS": "1", **trial.passed})


def _run(
    trial: Trial, logs: Path, builder: Builder, children: Children, hub: Hub, show: Show | None
) -> Any:
    assigned = HeldGpus(tuple(os.environ["CUDA_VISIBLE_DEVICES"].split(",")) if trial.gpu else ())
    around = Surroundings.here(_cache())
    with contextlib.closing(hub), contextlib.closing(Supervisors(children, hub)) as supervisors:
        # An edit to the environment may have been a neighbour's, through a shared file.
        for _ in range(2):
            with builder.use(trial.installed, supervisors.warm_up) as built:
                built.is_exposed = True
                job = Job(
                    trial, interpreter_in(built, trial), logs, around, assigned, verbose=bool(show)
                )
                evidence = supervisors.execute(job, show)
            if not built.edited:
                break
    return evidence
