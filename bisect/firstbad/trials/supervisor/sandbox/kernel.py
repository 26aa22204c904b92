"""The system calls of Linux that Python has no function for."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import sys
from typing import Any

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
SET_PDEATHSIG, SET_DUMPABLE, SET_NAME, _SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 1, 4, 15, 36, 38
PAGE = 4096
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000

COLUMN = {"x86_64": 0, "aarch64": 1}.get(os.uname().machine)
"""Which of a pair of system call numbers is this processor's."""

_PIVOT_ROOT, _MOUNT_SETATTR = (155, 41), 442
_AT_FDCWD, _AT_RECURSIVE, _READ_ONLY, _DETACH = -100, 0x8000, 1, 2
_CAPABILITIES_3 = 0x20080522
# What root needs for files and children: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID,
# SETUID, NET_BIND_SERVICE, IPC_LOCK and SYS_NICE.
_KEPT_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 4, 5, 6, 7, 10, 14, 23))

_SPAN, _ONE = struct.Struct("2Q"), ctypes.c_ulong(1)

_libc = ctypes.CDLL(None, use_errno=True)

_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_REQUEST = struct.Struct("16sH22x")


def call(function: str, *arguments: Any) -> int:
    """Call a function of the C library. Raises OSError."""
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    encoded = (os.fsencode(one) if isinstance(one, str) else one for one in words)
    result: int = getattr(_libc, function)(*encoded)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


class Memory:
    """Reads other processes' memory, for one thread. Each watched call needs it, so it is lean."""

    def __init__(self) -> None:
        self._found = ctypes.create_string_buffer(PAGE)
        self._here = _SPAN.pack(ctypes.addressof(self._found), PAGE)

    def read(self, pid: int, address: int, size: int) -> bytes:
        self._fetch(pid, address, size)
        return self._found.raw[:size]

    def text(self, pid: int, address: int) -> bytes:
        self._fetch(pid, address, size := PAGE - address % PAGE)  # the next page may not exist
        if len(start := self._found.value) < size:
            return start
        self._fetch(pid, address + size, PAGE)
        return start[:size] + self._found.value

    def _fetch(self, pid: int, address: int, size: int) -> None:
        if _libc.process_vm_readv(pid, self._here, _ONE, _SPAN.pack(address, size), _ONE, None) < 0:
            raise OSError(ctypes.get_errno(), "process_vm_readv")


def prctl(option: int, value: int | str) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    call("mount", source, target, kind or None, flags, options or None)


def bind(source: str, target: str, read_only: bool = False) -> None:
    mount(source, target, flags=BIND | RECURSIVE)
    if read_only:
        wanted = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        try:
            call("syscall", _MOUNT_SETATTR, _AT_FDCWD, target, _AT_RECURSIVE, wanted, len(wanted))
        except OSError:
            call("umount2", target, _DETACH)  # it must never stay writable
            raise


def make_root(folder: str) -> None:
    """Make a mount the root, and let go of the old one."""
    if COLUMN is None:
        raise OSError(f"firstbad does not know the system calls of {os.uname().machine}")
    os.chdir(folder)
    call("syscall", _PIVOT_ROOT[COLUMN], ".", ".")
    call("umount2", ".", _DETACH)
    os.chdir("/")


def drop_capabilities() -> None:
    """Give up those with which root could leave a sandbox. No program may then regain them."""
    header, sets = struct.pack("Ii", _CAPABILITIES_3, 0), ctypes.create_string_buffer(24)
    call("capget", header, sets)
    kept = struct.unpack("6I", sets.raw)[1] & _KEPT_CAPABILITIES
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def adopt_orphans() -> None:
    """Keep detached descendants (torchrun's workers, wandb's service) below this process."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            prctl(_SET_CHILD_SUBREAPER, 1)


def raise_loopback() -> None:
    """Bring it up: ranks meet on it, and a new network namespace has it down."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), socket.socket() as handle:
            _, flags = _REQUEST.unpack(fcntl.ioctl(handle, _SIOCGIFFLAGS, _REQUEST.pack(b"lo", 0)))
            if not flags & _IFF_UP:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, _REQUEST.pack(b"lo", flags | _IFF_UP))
