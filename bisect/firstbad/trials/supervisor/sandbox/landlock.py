"""Restrict this process and its descendants with Landlock, as far as the kernel's version goes."""

import contextlib
import os
import stat
import struct
import sys
from collections.abc import Collection, Iterator

from firstbad.model.basics.paths import lineage
from firstbad.trials.supervisor.sandbox import kernel
from firstbad.trials.supervisor.sandbox.plan import Plan

WITH_MOVES, WITH_TRUNCATION, WITH_TCP, WITH_SCOPES = 2, 3, 4, 6
"""The versions that added each. Before the first, no file may move to another folder."""

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_PATH_RULE, _PORT_RULE = 1, 2
_WRITE, _READ, _MOVE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = sum(1 << bit for bit in range(4, 13))
_CONNECT = 1 << 1
_ABSTRACT_SOCKETS, _SIGNALS = 1 << 0, 1 << 1


def version() -> int:
    with contextlib.suppress(OSError):
        return kernel.call("syscall", _CREATE, None, 0, 1) if sys.platform == "linux" else 0
    return 0


def keep_signals_inside() -> None:
    if version() >= WITH_SCOPES:
        _restrict(_ruleset(0, 0, _SIGNALS))


def make_read_only(plan: Plan) -> None:
    """Allow writes in the plan's own folders, and reads of all but what it hides."""
    abi = version()
    writing = _WRITE | _MAKE_AND_REMOVE | _MOVE * (abi >= WITH_MOVES)
    writing |= _TRUNCATE * (abi >= WITH_TRUNCATION)
    scopes = (_SIGNALS | _ABSTRACT_SOCKETS * (not plan.network)) * (abi >= WITH_SCOPES)
    rules = _ruleset(writing | _READ, 0, scopes)
    for path in _all_but(plan.hidden):
        _allow(rules, path, _READ)
    for path in (*plan.writable, "/proc", *_devices()):
        _allow(rules, path, writing)
    _allow(rules, plan.scratch, writing | _READ)
    _restrict(rules)


def close_ports(taken: Collection[int]) -> None:
    """Close the TCP ports that are served now, and the well-known ones.

    Landlock can do no more: its rules name no host, and ranks choose their ports as they go.
    """
    if version() >= WITH_TCP:
        rules = _ruleset(_MOVE, _CONNECT, 0)
        _allow(rules, "/", _MOVE)  # each layer forbids moves unless it allows them
        for port in set(range(1024, 1 << 16)).difference(taken):
            rule = struct.pack("2Q", _CONNECT, port)
            kernel.call("syscall", _ADD_RULE, rules, _PORT_RULE, rule, 0)
        _restrict(rules)


def _all_but(hidden: Collection[str]) -> Iterator[str]:
    """Landlock can only allow, so list all that lies beside the way to each hidden path."""
    on_the_way = {"/", *(step for path in hidden for step in lineage(path))}
    for folder in on_the_way:
        if set(lineage(folder)).isdisjoint(hidden):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                yield from (one.path for one in entries if one.path not in on_the_way)


def _devices() -> Iterator[str]:
    """List what is in /dev, but for disks."""
    with os.scandir("/dev") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if not stat.S_ISBLK(entry.stat(follow_symlinks=False).st_mode):
                    yield entry.path


def _ruleset(files: int, ports: int, scopes: int) -> int:
    handled = struct.pack("3Q", files, ports, scopes)
    return kernel.call("syscall", _CREATE, handled, len(handled), 0)


def _allow(rules: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _READ | _WRITE | _TRUNCATE
    with contextlib.suppress(OSError):  # then it stays closed
        rule = struct.pack("=Qi", rights, descriptor)
        kernel.call("syscall", _ADD_RULE, rules, _PATH_RULE, rule, 0)
    os.close(descriptor)


def _restrict(rules: int) -> None:
    kernel.call("syscall", _RESTRICT, rules, 0)
    os.close(rules)
