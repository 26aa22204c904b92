"""Have the kernel hold a probe's system calls until firstbad has seen them.

That takes a moment each time, so the filter lets pass what can tell nothing.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from firstbad.trials.supervisor.sandbox import kernel
from firstbad.trials.supervisor.sandbox.calls import CALLS, Act, Call, Place

UNWATCHED = 0x1BAD1BAD
"""As the descriptor that an absolute path starts from, which the kernel ignores, this lets an
instrument's own call pass. The same number is in inside/_firstbad/records.py."""
OWN_MESSAGE = socket.MSG_EOR | socket.MSG_DONTROUTE | socket.MSG_WAITALL
"""The flags of the message that hands over the listener, which nobody could answer yet."""

_SECCOMP, _ARCHITECTURES, _IO_URING_SETUP = (317, 277), (0xC000003E, 0xC00000B7), 425
_SET_FILTER, _SPECULATE, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 2, 1 << 3, 1 << 5
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _SEND, _SET_FLAGS, _WAKE_AT_ONCE, _CONTINUE = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_AT_FDCWD, _AT_EMPTY_PATH = -100 & 0xFFFFFFFF, 0x1000

Instruction = tuple[int, int, int, int]


@dataclass(slots=True)
class Notice:
    """A call that is being held. Reading from its process raises OSError if that is closed."""

    pid: int
    call: Call
    arguments: tuple[int, ...]
    reader: kernel.Memory

    def memory(self, address: int, size: int) -> bytes:
        return self.reader.read(self.pid, address, size) if address and size else b""

    def text(self, argument: int) -> str:
        address = self.arguments[argument]
        return os.fsdecode(self.reader.text(self.pid, address)) if address else ""

    def path(self, place: Place) -> str:
        """Return it as an absolute one. It is empty for a pipe or a socket."""
        start, name = place
        path = "" if name is None else self.text(name)
        if path.startswith("/"):
            return path
        descriptor = _AT_FDCWD if start is None else self.arguments[start] & 0xFFFFFFFF
        link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
        try:
            folder = os.readlink(f"/proc/{self.pid}/{link}")
        except FileNotFoundError:  # a bad descriptor, as the kernel will say
            return ""
        return (f"{folder}/{path}" if path else folder) if folder.startswith("/") else ""


def install(acts: Collection[Act]) -> int | None:
    """Filter this process and its descendants. Return the listener, where one can be had."""
    if kernel.COLUMN is None or _release() < (5, 5):  # before that, no held call could go on
        return None
    code = b"".join(struct.pack("HBBI", *one) for one in _program(acts, kernel.COLUMN))
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    flags = _SPECULATE | _NEW_LISTENER | _WAIT_KILLABLE * (_release() >= (5, 19))
    with contextlib.suppress(OSError):  # a process can have only one listener above it
        return kernel.call("syscall", _SECCOMP[kernel.COLUMN], _SET_FILTER, flags, program)
    return None


def serve(listener: int, stop: int, decide: Callable[[Notice | None], int]) -> None:
    """Answer calls until `stop` is readable. `decide` gives an errno, or 0 to let one go on.

    It gets None for a call of another architecture.
    """
    with contextlib.suppress(OSError):  # from Linux 6.6, this halves the time of each
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_AT_ONCE)
    own, waiting = _ARCHITECTURES[kernel.COLUMN or 0], select.poll()
    empty, reader = bytes(_NOTICE.size), kernel.Memory()
    for descriptor in (listener, stop):
        waiting.register(descriptor, select.POLLIN)
    while waiting.poll() == [(listener, select.POLLIN)]:
        try:
            notice = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, empty))
            id, pid, _, number, architecture, _ = notice[:6]
            held = Notice(pid, CALLS[number], notice[6:], reader) if architecture == own else None
            error = decide(held)
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(id, 0, -error, 0 if error else _CONTINUE))
        except (FileNotFoundError, InterruptedError):
            continue  # a signal came first


def _program(acts: Collection[Act], column: int) -> Iterator[Instruction]:
    yield from [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURES[column]), _return(_NOTIFY)]
    yield _LOAD, 0, 0, 0
    # What goes through io_uring is never seen. Docker forbids it too, so libraries do without.
    yield from [(_IF_EQUAL, 0, 1, _IO_URING_SETUP), _return(_FAIL | errno.ENOSYS)]
    for number, call in CALLS.items():
        if call.act in acts:
            block = [*_exemptions(call), _return(_NOTIFY)]
            yield from [(_IF_EQUAL, 0, len(block), number), *block]
    yield _return(_ALLOW)


def _exemptions(call: Call) -> Iterator[Instruction]:
    def allow_if(argument: int, test: int, value: int) -> list[Instruction]:
        return [(_LOAD, 0, 0, 16 + 8 * argument), (test, 0, 1, value), _return(_ALLOW)]

    if call.act in (Act.OPEN, Act.LOOK, Act.RENAME) and call.places[0][0] is not None:
        yield from allow_if(0, _IF_EQUAL, UNWATCHED)
    if call.act is Act.LOOK and call.flags is not None:  # this is how glibc makes `fstat`
        yield from allow_if(call.flags, _IF_ANY_BIT, _AT_EMPTY_PATH)
    if call.act is Act.SEND_TO:  # with no address, on a socket that is connected
        yield from allow_if(5, _IF_EQUAL, 0)
    if call.act is Act.SEND_MESSAGE and call.flags is not None:
        yield from allow_if(call.flags, _IF_EQUAL, OWN_MESSAGE)


def _return(value: int) -> Instruction:
    return _RETURN, 0, 0, value


def _release() -> tuple[int, ...]:
    return tuple(int(part) for part in os.uname().release.replace("-", ".").split(".")[:2])
