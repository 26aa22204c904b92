"""Run a command as on another kind of machine, and as another user.

    python kernels.py root|user FORBIDDEN,... PROGRAM ARGUMENT...

System calls are forbidden by a seccomp filter, as Docker's profile does it.
"""

import ctypes
import errno
import os
import struct
import sys
from pathlib import Path

import firstbad
from firstbad.trials.supervisor.sandbox import kernel

USER = 54321
FORBIDDEN = {
    "copy-on-write": "",
    "read-only": "unshare",
    "none": "unshare,landlock",
}
_CALLS = {"unshare": (272, 97), "mount": (165, 40), "landlock": (444, 444), "seccomp": (317, 277)}


def prefix(who, forbidden):
    return [sys.executable, __file__, who, forbidden]


def _forbid(names):
    program = [(0x20, 0, 0, 0)]
    for name in names:
        program += [(0x15, 0, 1, _CALLS[name][kernel.COLUMN]), (6, 0, 0, 0x50000 | errno.EPERM)]
    program.append((6, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in program))
    kernel.prctl(kernel.SET_NO_NEW_PRIVS, 1)
    kernel.call("prctl", 22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _become_a_user():
    """Python may lie below a folder that only root can enter, so show it in a private mount."""
    kernel.call("unshare", kernel.NEW_MOUNTS)
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)
    needed = (sys.base_prefix, sys.prefix, Path(firstbad.__file__).parent)
    for path in (Path(one).resolve() for one in needed):
        for closed in (up for up in reversed(path.parents) if not up.stat().st_mode & 1):
            _open_up(closed)
    os.setgroups([USER + 1])
    os.setgid(USER)
    os.setuid(USER)


def _open_up(folder):
    entries = {one: os.open(one, os.O_PATH) for one in folder.iterdir() if one.is_dir()}
    kernel.mount("tmpfs", str(folder), "tmpfs", options="mode=755")
    for path, descriptor in entries.items():
        path.mkdir()
        kernel.bind(f"/proc/self/fd/{descriptor}", str(path))


def _become_root():
    uid, gid = os.getuid(), os.getgid()
    kernel.call("unshare", kernel.NEW_USERS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1")):
        Path("/proc/self", name).write_text(text)


if __name__ == "__main__":
    who, forbidden, *command = sys.argv[1:]
    if (who == "root") != (os.getuid() == 0):
        (_become_root if who == "root" else _become_a_user)()
    _forbid(filter(None, forbidden.split(",")))
    os.execvp(command[0], command)
