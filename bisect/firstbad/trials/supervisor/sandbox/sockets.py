"""Watch where a probe connects to. Without a network of its own, refuse all but its own servers."""

import contextlib
import errno
import functools
import ipaddress
import os
import re
import socket
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from firstbad.model.basics.paths import is_below
from firstbad.model.sandbox import Sandbox
from firstbad.trials.supervisor.sandbox.calls import Act
from firstbad.trials.supervisor.sandbox.files import Files
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.sandbox.seccomp import Notice
from firstbad.trials.supervisor.sandbox.seen import Barrier, Denial

_LONGEST_ADDRESS = 128
_NETLINK, _DNS = 16, 53
_LISTENING = "0A"
# The C library and the GPU's driver try these unasked, and do without.
_OPTIONAL = re.compile(r"/(nscd|sss|systemd|nvidia[\w-]*)/|^/dev/log$|^@(cuda|nvidia)")
_HOST = re.compile(r"://(?:[^/\s@]*@)?([\w.-]+)")


class Sockets:
    def __init__(self, plan: Plan, kind: Sandbox, files: Files, mirror: int) -> None:
        """`mirror` is the port of the Hub's mirror."""
        self._plan, self._kind, self._files = plan, kind, files
        self._is_open = plan.network or kind is Sandbox.NONE
        self._own: set[tuple[str, int] | str] = {("tcp", mirror)}
        """The ports and names that are known to be the probe's."""

    def decide(self, notice: Notice) -> int:
        """Return the errno to refuse a call with, or 0."""
        address = _address(notice)
        family = int.from_bytes(address[:2], sys.byteorder)
        if family == socket.AF_UNIX:
            return self._to_a_name(notice, address[2:])
        if notice.call.act is Act.BIND or family in (socket.AF_UNSPEC, _NETLINK):
            return 0
        if family not in (socket.AF_INET, socket.AF_INET6):
            return self._outward(notice, Barrier.NETWORK, f"a socket of family {family}")
        host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
        host = getattr(host, "ipv4_mapped", None) or host
        port = int.from_bytes(address[2:4], "big")
        is_here = host.is_loopback or host.is_unspecified or str(host) in _own_addresses()
        if not port or (is_here and not self._is_the_users(notice, port)):
            # A port that nothing listens on may yet be passed on to a container.
            is_own = not port or self._is_open or self._is_apart or self._is_own(notice, port)
            return 0 if is_own else errno.ECONNREFUSED
        if port == _DNS:
            return self._outward(notice, Barrier.NAMES, "")
        error = errno.ECONNREFUSED if is_here else errno.ENETUNREACH
        return self._outward(notice, Barrier.NETWORK, f"{host}:{port}", error)

    @property
    def _is_apart(self) -> bool:
        """Whether it has a network of its own."""
        return self._kind is Sandbox.COPY_ON_WRITE and not self._plan.network

    def _is_the_users(self, notice: Notice, port: int) -> bool:
        if self._is_own(notice, port):
            return False
        return port == _DNS or port in listening(_protocol(notice))

    def _is_own(self, notice: Notice, port: int) -> bool:
        protocol = _protocol(notice)
        if (protocol, port) not in self._own:
            inodes = listening(protocol, notice.pid).get(port, set())
            if not (inodes and (self._is_apart or inodes & set(_sockets_of_the_probe()))):
                return False
            self._own.add((protocol, port))
        return True

    def _to_a_name(self, notice: Notice, raw: bytes) -> int:
        if raw.startswith(b"\0") or not raw:
            name = "@" + os.fsdecode(raw[1:])
        else:
            given = os.fsdecode(raw.partition(b"\0")[0])
            name = os.path.realpath(os.path.join(notice.path((None, None)), given))
        if notice.call.act is Act.BIND:
            if not _is_anothers(name):
                self._own.add(name)
            return self._files.write(name, is_new=True) if name.startswith("/") else 0
        if name in self._own or is_below(name, [self._plan.scratch]) or not _is_anothers(name):
            return 0
        if _OPTIONAL.search(name):
            return 0 if self._is_open else errno.ECONNREFUSED
        return self._outward(notice, Barrier.NETWORK, name.strip("\0"), errno.ECONNREFUSED)

    def _outward(
        self, notice: Notice, barrier: Barrier, what: str, error: int = errno.ENETUNREACH
    ) -> int:
        seen = self._files.seen
        if self._is_open:
            seen.is_whole &= barrier is Barrier.NAMES  # what a server says can change unseen
            return 0
        program = os.path.basename(os.readlink(f"/proc/{notice.pid}/exe"))
        by_python = program.startswith("python")
        if not (what or by_python):  # the instruments tell which name Python asked for
            line = Path(f"/proc/{notice.pid}/cmdline").read_bytes().decode(errors="replace")
            what = next(iter(_HOST.findall(line)), "")
        seen.deny(Denial(barrier, what, by_python=by_python))
        return error


def listening(protocol: str, pid: int | str = "self") -> dict[int, set[int]]:
    """Map each port that is served in a process's network to the inodes of its sockets."""
    found: dict[int, set[int]] = {}
    for table in (protocol, f"{protocol}6"):
        for row in _rows(f"/proc/{pid}/net/{table}"):
            if protocol != "tcp" or row[3] == _LISTENING:
                found.setdefault(int(row[1].rpartition(":")[2], 16), set()).add(int(row[9]))
    return found


def socket_names() -> dict[str, set[int]]:
    """Map the Unix sockets of this process's network to their inodes. `@` stands for NUL."""
    found: dict[str, set[int]] = {}
    for row in (row for row in _rows("/proc/self/net/unix", 7) if row[7:]):
        found.setdefault(row[7], set()).add(int(row[6]))
    return found


def _is_anothers(name: str) -> bool:
    """Whether it is served, and not known to be the probe that does so."""
    if not name.startswith("@"):
        return Path(name).is_socket()
    inodes = socket_names().get(name.replace("\0", "@"), set())
    return bool(inodes) and inodes.isdisjoint(_sockets_of_the_probe())


def _rows(path: str, most_splits: int = -1) -> list[list[str]]:
    with contextlib.suppress(FileNotFoundError):  # as without IPv6
        lines = os.fsdecode(Path(path).read_bytes()).split("\n")[1:-1]
        return [line.split(None, most_splits) for line in lines]
    return []


def _address(notice: Notice) -> bytes:
    arguments = notice.arguments
    start, size = arguments[4:6] if notice.call.act is Act.SEND_TO else arguments[1:3]
    if notice.call.act is Act.SEND_MESSAGE:
        start, size = struct.unpack("QI", notice.memory(arguments[1], 12))
    return notice.memory(start, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS))


def _protocol(notice: Notice) -> str:
    link = f"/proc/{notice.pid}/fd/{notice.arguments[0] & 0xFFFFFFFF}"
    return "udp" if os.getxattr(link, "system.sockprotoname").startswith(b"UDP") else "tcp"


def _sockets_of_the_probe() -> Iterator[int]:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(OSError):
            for entry in os.scandir(f"/proc/{process.pid}/fd"):
                with contextlib.suppress(OSError):
                    if found := re.fullmatch(r"socket:\[(\d+)\]", os.readlink(entry)):
                        yield int(found[1])


@functools.cache
def _own_addresses() -> set[str]:
    return {one.address for some in psutil.net_if_addrs().values() for one in some}
