"""Joining a Ray cluster that is already running, and what its nodes offer."""

import contextlib
import logging
import signal
import socket
import threading
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from firstbad.model.errors import BadInput, MachineFault
from firstbad.trials.gpus.inventory import Gpu

_KIND = "accelerator_type:"


@dataclass(frozen=True)
class Node:
    id: str
    cores: float
    gpus: tuple[Gpu, ...]

    @property
    def kind(self) -> str | None:
        return self.gpus[0].name if self.gpus else None


class Connection:
    def __init__(self, address: str) -> None:
        try:
            import ray
        except ImportError:
            raise BadInput(
                "--ray needs Ray, in the cluster's version. Install firstbad with its `ray` extra."
            ) from None
        self.ray: Any = ray
        self._address = address
        self._ours = not self.ray.is_initialized()
        if self._ours:
            self._join()
        if address == "auto":
            self._address = self.ray.get_runtime_context().gcs_address

    def nodes(self) -> list[Node]:
        """List the nodes that are alive."""
        self._check()
        return [_node(entry) for entry in self.ray.nodes() if entry["Alive"]]

    def close(self) -> None:
        with contextlib.suppress(MachineFault):
            if self._ours:
                self._check()
                self.ray.shutdown()

    def _join(self) -> None:
        if self._address != "auto":
            self._check()
        on_main = threading.current_thread() is threading.main_thread()
        handler = signal.getsignal(signal.SIGTERM)
        try:
            self.ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            cause = " ".join(str(error).split())[:400]
            raise MachineFault(f"Cannot join the Ray cluster at {self._address}: {cause}") from None
        finally:
            if on_main and handler is not None:
                signal.signal(signal.SIGTERM, handler)  # Ray's own would exit with 15

    def _check(self) -> None:
        """Fail now if the head is gone: Ray would wait for minutes, and then exit with 1."""
        place = urlsplit(f"//{self._address.removeprefix('ray://')}")
        try:
            socket.create_connection((place.hostname or "", place.port or 0), 20).close()
        except OSError as error:
            raise MachineFault(
                f"Cannot reach the Ray cluster at {self._address}: {error.strerror or error}."
            ) from None


def _node(entry: dict[str, Any]) -> Node:
    resources = entry["Resources"]
    named = (name.removeprefix(_KIND) for name in resources if name.startswith(_KIND))
    kind = entry.get("Labels", {}).get("ray.io/accelerator-type") or next(named, "GPU")
    gpus = tuple(Gpu(str(number), kind) for number in range(int(resources.get("GPU", 0))))
    return Node(entry["NodeID"], resources.get("CPU", 0), gpus)
