"""Probes as tasks of a Ray cluster. Ray queues them, assigns their GPUs and retries lost ones."""

import base64
import json
import os
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.environments.hub.hub import Hub
from firstbad.environments.listing.routing import indexes_of
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.errors import BadInput, MachineFault
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Stage
from firstbad.model.settings import MAX_JOBS, Settings
from firstbad.model.trial import Trial
from firstbad.trials.gpus.choice import Choice
from firstbad.trials.gpus.inventory import Inventory
from firstbad.trials.machines import task
from firstbad.trials.machines.base import Machines, Tell, evidence_of
from firstbad.trials.machines.connection import Connection, Node
from firstbad.trials.machines.parcel import Parcel, kit
from firstbad.trials.supervisor.job import Show, Shown
from firstbad.trials.supervisor.process.logs import label_of

_RETRIES = 3
_USUAL_SLOTS = 7
"""Without `--jobs`: a round of a search then does the work of three steps."""
_LOOK_EVERY = 2.0
"""Seconds between looks at whether a waiting task still has a node to run on."""


class Cluster(Machines):
    where = "the cluster's largest node"

    def __init__(self, address: str, settings: Settings, uv: Uv, hub: Hub) -> None:
        self._hub = hub
        self._settings = settings
        self._uv = uv
        self._connection = Connection(address)
        self._ray = self._connection.ray
        self._ray.cloudpickle.register_pickle_by_value(task)
        # Without max_calls, Ray starts a new worker for each GPU task, lest it left memory behind.
        self._probe = self._ray.remote(max_calls=0)(task.probe)
        self._nodes = self._connection.nodes()
        """As they were at the start, so that the kind of GPU stays the same."""
        # Twice what can run, so that Ray has the next task in hand when one ends.
        cores = int(sum(node.cores for node in self._nodes))
        self.threads = settings.jobs or min(2 * cores or 1, MAX_JOBS)
        self._lock = threading.Lock()
        self._kept: dict[object, Any] = {}
        self._latest = (time.monotonic(), self._nodes)

    def inventories(self) -> Sequence[Inventory]:
        return [Inventory(node.gpus, assigned=True) for node in self._nodes]

    def slots(self, ranks: int, gpus: Callable[[], Choice]) -> int:
        choice, most = gpus(), self._settings.jobs or _USUAL_SLOTS
        nodes = _fitting(self._nodes, choice.kind, choice.count)
        by_cores = sum(int(node.cores // ranks) for node in nodes)
        return max(min(by_cores, choice.slots or most, most), 1)

    def execute(
        self, trial: Trial, logs: Path, alone: bool, tell: Tell, show: Show | None
    ) -> Evidence:
        if trial.existing:
            raise BadInput("--in-env names a Python of this machine, which --ray cannot send.")
        tell(Stage.SUBMITTED)
        indexes = indexes_of(trial.lock, self._uv)
        for _ in range(_RETRIES):
            parcel = Parcel.pack(trial, indexes, self._settings.max_bytes, self._hub)
            pending = self._submit(replace(parcel, verbose=bool(show)), logs)
            node, answer = self._result(pending, trial)
            # A node of another kind may have joined while the task waited.
            if not trial.gpu or node in {one.id for one in self._hosts(trial)}:
                evidence = _evidence(json.loads(answer), trial, logs, show)
                # Two nodes that began together may have met a repo before and after a change.
                if self._hub.adopt(evidence.revisions):
                    return evidence
        raise MachineFault(f"The cluster keeps running the probe on other GPUs than {trial.gpu}.")

    def close(self) -> None:
        self._kept.clear()
        self._connection.close()

    def _submit(self, parcel: Parcel, logs: Path) -> Any:
        trial, hosts = parcel.trial, self._hosts(parcel.trial)
        ranks: float = trial.repro.ranks
        if trial.afresh:  # all on one node, which it has to itself
            hosts = [min(hosts, key=lambda node: node.id)]
            ranks = hosts[0].cores
        options: dict[str, Any] = {
            "name": f"firstbad {logs.parent.name} {logs.name}",
            "num_cpus": min(ranks, max(node.cores for node in hosts)),
            "num_gpus": trial.repro.gpu_count if trial.gpu else 0,
            "max_retries": _RETRIES,
            "retry_exceptions": [ChildProcessError],
        }
        is_mixed = trial.gpu and {node.kind for node in self._alive()} - {trial.gpu, None}
        if is_mixed or trial.afresh:
            options["label_selector"] = {"ray.io/node-id": f"in({','.join(n.id for n in hosts)})"}
        name, archive = self._once("kit", self._put_kit)
        sent = [self._put_file(Path(path)) for path in parcel.paths]
        return self._probe.options(**options).remote(name, [archive], pickle.dumps(parcel), *sent)

    def _result(self, pending: Any, trial: Trial) -> tuple[str, bytes]:
        try:
            while not self._ray.wait([pending], timeout=0.5)[0]:
                self._uv.children.pause(0)
                self._hosts(trial)
            result: tuple[str, bytes] = self._ray.get(pending)
            return result
        except self._ray.exceptions.RayError as error:
            cause = " ".join(str(getattr(error, "cause", error)).split())[:500]
            raise MachineFault(f"The cluster could not run a probe: {cause}") from None
        except BaseException:
            self._ray.cancel(pending, force=True)
            raise

    def _hosts(self, trial: Trial) -> list[Node]:
        """List the nodes that can run a trial. Ray would wait for ever for one that is gone."""
        if hosts := _fitting(self._alive(), trial.gpu, trial.repro.gpu_count):
            return hosts
        wanted = f"{trial.repro.gpu_count} of {trial.gpu}" if trial.gpu else "a CPU"
        raise MachineFault(f"The cluster has no node left that offers {wanted}.")

    def _alive(self) -> list[Node]:
        with self._lock:
            if time.monotonic() - self._latest[0] > _LOOK_EVERY:
                self._latest = (time.monotonic(), self._connection.nodes())
            return self._latest[1]

    def _put_kit(self) -> tuple[str, Any]:
        name, archive = kit(self._uv.program)
        return name, self._ray.put(archive)

    def _put_file(self, path: Path) -> Any:
        return self._once(path, lambda: self._ray.put(path.read_bytes()))

    def _once(self, key: object, put: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._kept:
                self._kept[key] = put()
            return self._kept[key]


def _fitting(nodes: Sequence[Node], kind: str | None, ranks: int) -> list[Node]:
    if kind:
        return [node for node in nodes if node.kind == kind and len(node.gpus) >= ranks]
    return [node for node in nodes if node.cores]


def _evidence(answer: dict[str, Any], trial: Trial, logs: Path, show: Show | None) -> Evidence:
    if "unbuildable" in answer:
        raise Unbuildable(answer["unbuildable"])
    logs.mkdir(parents=True, exist_ok=True)
    for name, content in answer["logs"].items():
        path = logs / os.path.normpath(f"/{name}").lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(content))
    run = evidence_of(answer["evidence"], trial)
    if show:
        show(Shown(opened=run.opened, used=run.used if run.watched else None))
        for words in answer["launched"]:
            show(Shown(tuple(words)))
        for log in sorted(logs.glob("*.log")):
            text = log.read_bytes().decode(errors="replace")
            show(Shown(text=text, label=label_of(log, trial.repro)))
    return run
