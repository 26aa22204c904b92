"""A real Ray cluster on this machine, with simulated GPUs.

Ray contacts outside addresses unless it is told not to, so it is started only with both ways
switched off, and only in a network namespace that has nothing but loopback. Nodes are ended by
process id: `ray stop` kills by name.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from firstbad.trials.supervisor.sandbox.kernel import raise_loopback
from support.lab import wait_for

# As ray.cluster_utils does: `ray start --address` wants the lookup of the public address back on.
_NODE = """
import json, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
given = json.loads(sys.argv[1])
fixed = dict(node_ip_address="127.0.0.1", object_store_memory=200_000_000, include_dashboard=False)
ports = dict(dashboard_agent_listen_port=0, min_worker_port=0, max_worker_port=0)
node = Node(RayParams(**given, **fixed, **ports), head="gcs_address" not in given)
print("the node is up")
signal.pause()
"""
_HIDE = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'


def cut_off():
    """Whether this process has no way out. If so, its loopback is brought up."""
    # A kernel with tunnel modules puts their devices, down, into every namespace.
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    if up - {"lo"}:
        return False
    raise_loopback()
    return True


class Cluster:
    def __init__(self, hidden=()):
        """No node sees the folders in `hidden`, nor another's cache."""
        assert cut_off(), "start Ray only under `unshare -rn`"
        self.folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # sockets need short paths
        self._hidden = hidden
        self._nodes = {}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.variables = self._variables("driver")
        """For a process that joins the cluster."""

    def add(self, name, cores, gpus=0, kind=None):
        """The first node is the head."""
        settings = {"num_cpus": cores, "num_gpus": gpus, "temp_dir": f"{self.folder}/t"}
        settings["resources"] = {f"accelerator_type:{kind}": 1} if kind else {}
        if self._nodes:
            settings["gcs_address"] = self.address
        else:
            settings["gcs_server_port"] = int(self.address.rpartition(":")[2])
        command = [sys.executable, "-c", _NODE, json.dumps(settings)]
        log = self.folder / f"{name}.log"
        variables = os.environ | self._variables(name)
        variables |= {"XDG_CACHE_HOME": str(self.folder / name), "PYTHONUNBUFFERED": "1"}
        variables |= {"UV_HTTP_RETRIES": "0", "UV_PYTHON_DOWNLOADS": "never"}
        for ours in ("UV_CACHE_DIR", "CUDA_VISIBLE_DEVICES", "PYTHONPATH"):
            variables.pop(ours, None)
        with log.open("w") as out:
            self._nodes[name] = node = subprocess.Popen(
                ["unshare", "-m", "sh", "-c", _HIDE, "sh", *self._hidden, "--", *command],
                env=variables,
                cwd=self.folder,
                stdout=out,
                stderr=out,
            )
        wait_for(lambda: "the node is up" in log.read_text() or node.poll() is not None, 120)
        assert node.poll() is None, log.read_text()

    def kill(self, name):
        """Ray's own processes only: what firstbad started there must end by itself."""
        node = self._nodes.pop(name)
        waiting, victims = [psutil.Process(node.pid)] if node.poll() is None else [], []
        while waiting:
            with contextlib.suppress(psutil.Error):
                process = waiting.pop()
                if not any(word.endswith("boot.py") for word in process.cmdline()):
                    process.suspend()
                    victims.append(process)
                    waiting += process.children()
        for process in victims:
            with contextlib.suppress(psutil.Error):
                process.kill()
        node.wait()

    def close(self):
        for name in reversed([*self._nodes]):
            self.kill(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _variables(self, name):
        home = self.folder / name
        home.mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        return {
            "HOME": str(home),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.folder.name * 3,
        }
