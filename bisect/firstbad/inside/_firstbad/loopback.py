"""Keep torch's rendezvous store off the network.

A master `TCPStore` listens on every interface, whatever host it is given, and asks for no
credentials. All ranks of a probe share one machine, so loopback is all that they need.
"""

from __future__ import annotations

import os
import sys
import time

from . import records
from .hooks import after_import, wrap

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from typing import Any

HOST = "127.0.0.1"
_POSITIONAL = (
    "host_name", "port", "world_size", "is_master", "timeout", "wait_for_workers", "multi_tenant",
    "master_listen_fd", "use_libuv",
)  # fmt: skip


def install() -> None:
    after_import("torch.distributed", _confine)


def _confine(distributed: Any) -> None:
    if not hasattr(distributed, "TCPStore"):  # a build without distributed support
        return
    if "master_listen_fd" in (distributed.TCPStore.__init__.__doc__ or ""):
        wrap(distributed.TCPStore, "__init__", _hand_over_a_socket)
    else:
        _meet_in_a_file(distributed)


def _hand_over_a_socket(real: Any, store: Any, /, *args: Any, **kwargs: Any) -> None:
    """Make torch 2.1 and later serve on a socket that we have bound."""
    import errno
    import socket

    options = dict(zip(_POSITIONAL, args), **kwargs)
    # Clients too: torchrun may hand them this machine's public name.
    options["host_name"] = HOST
    if options.get("is_master") and options.get("master_listen_fd") is None:
        with socket.socket() as listener:
            # The supervisor reserves the port with a socket that is bound the same way.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                listener.bind((HOST, options["port"]))
            except OSError as error:
                # Something listens there already. torch shares it if it is this process's
                # own multi-tenant server, and otherwise reports the busy port.
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                options["port"] = listener.getsockname()[1]
                options["master_listen_fd"] = listener.detach()
    elif records.SHORTCUTS and not options.get("is_master"):
        timeout = options.get("timeout")
        _await_server(options["port"], min(timeout.total_seconds() if timeout else 5, 5))
    try:
        real(store, **options)
    except NotImplementedError:
        # torch 2.4 to 2.7 default to a libuv server that takes no socket; the older one does.
        real(store, **{**options, "use_libuv": False})


def _await_server(port: int, seconds: float) -> None:
    """Wait for the port to listen: a client that comes too early would sleep for a second."""
    import socket

    for _ in range(int(seconds / 0.01) if sys.platform == "linux" else 0):
        with socket.socket() as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                trial.bind((HOST, port))  # refused once something listens there
            except OSError:
                return
        time.sleep(0.01)


def _meet_in_a_file(distributed: Any) -> None:
    """Make torch 2.0 and earlier meet in a file, as they cannot be told where to listen."""
    import itertools

    real = distributed.TCPStore
    rendezvous = itertools.count()

    class TCPStore(distributed.FileStore):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            options = dict(zip(_POSITIONAL, args), **kwargs)
            self.host, self.port = HOST, options["port"]
            # Every rank makes one multi-tenant store for each `init_process_group`, and a
            # second group must not find the first one's addresses.
            turn = next(rendezvous) if options.get("multi_tenant") else 0
            path = os.path.join(records.FOLDER, f"{self.port}-{turn}.store")
            _join(path)
            super().__init__(path, -1)
            if "timeout" in options:
                self.set_timeout(options["timeout"])

    for module in (distributed, sys.modules.get("torch.distributed.rendezvous")):
        if module is not None and vars(module).get("TCPStore") is real:
            vars(module)["TCPStore"] = TCPStore


def _join(path: str) -> None:
    """Empty the store's file if all who used it have ended, as a server's keys end with it."""
    import contextlib
    import fcntl

    users = os.open(f"{path}.users", os.O_CREAT | os.O_RDWR)  # held until this process ends
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.remove(path)
    fcntl.flock(users, fcntl.LOCK_SH)
