"""Bring loopback up: ranks meet on it, and a new network namespace has it down."""

import contextlib
import fcntl
import socket
import struct
import sys

_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_REQUEST = struct.Struct("16sH22x")


def raise_loopback() -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError), socket.socket() as handle:
            _, flags = _REQUEST.unpack(fcntl.ioctl(handle, _SIOCGIFFLAGS, _REQUEST.pack(b"lo", 0)))
            if not flags & _IFF_UP:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, _REQUEST.pack(b"lo", flags | _IFF_UP))
