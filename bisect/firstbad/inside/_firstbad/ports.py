"""Record the addresses that a process binds or connects to, which another probe may use too."""

from __future__ import annotations

import os

from . import events, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SCRATCH = os.path.dirname(records.FOLDER) + "/"
_noted: set[object] = set()


def install() -> None:
    for event in ("socket.bind", "socket.connect", "socket.sendto"):
        events.on(event, _on_address)


def _on_address(socket: object, address: Any) -> None:
    """Port 0 asks for any free one. A Unix socket has a name in the place of a port."""
    port = address[1] if isinstance(address, tuple) else os.fsdecode(address)
    if port and port not in _noted and not str(port).startswith(_SCRATCH):
        _noted.add(port)
        records.write("port", port=port)
