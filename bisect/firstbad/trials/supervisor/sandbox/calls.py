"""The system calls that firstbad watches, and what their arguments mean."""

from dataclasses import dataclass
from enum import Enum, auto

from firstbad.trials.supervisor.sandbox import kernel


class Act(Enum):
    OPEN = auto()
    OPEN_HOW = auto()
    """Its flags are behind a pointer."""
    LOOK = auto()
    RUN = auto()
    CREATE = auto()
    MAKE = auto()
    """Of a name that must be new."""
    REMOVE = auto()
    ALTER = auto()
    """Of a file's size, mode, owner, times or attributes."""
    RENAME = auto()
    LINK = auto()
    SYMLINK = auto()
    CONNECT = auto()
    SEND_TO = auto()
    SEND_MESSAGE = auto()
    BIND = auto()
    KILL = auto()


Place = tuple[int | None, int | None]
"""Which arguments are a descriptor, and a path that starts from it."""


@dataclass(frozen=True)
class Call:
    act: Act
    numbers: tuple[int | None, int | None]
    """On x86-64 and on AArch64."""
    places: tuple[Place, ...] = ()
    flags: int | None = None
    """Which argument has them."""
    follows: bool = True
    """Whether it acts on what a link leads to, unless its flags say otherwise."""


_PATH, _AT, _DESCRIPTOR = ((None, 0),), ((0, 1),), ((0, None),)
_TWO_PATHS, _TWO_AT = ((None, 0), (None, 1)), ((0, 1), (2, 3))

_ALL = {
    "openat": Call(Act.OPEN, (257, 56), _AT, flags=2),
    "newfstatat": Call(Act.LOOK, (262, 79), _AT, flags=3),
    "open": Call(Act.OPEN, (2, None), _PATH, flags=1),
    "openat2": Call(Act.OPEN_HOW, (437, 437), _AT, flags=2),
    "stat": Call(Act.LOOK, (4, None), _PATH),
    "lstat": Call(Act.LOOK, (6, None), _PATH),
    "statx": Call(Act.LOOK, (332, 291), _AT, flags=2),
    "access": Call(Act.LOOK, (21, None), _PATH),
    "faccessat": Call(Act.LOOK, (269, 48), _AT),
    "faccessat2": Call(Act.LOOK, (439, 439), _AT),
    "readlink": Call(Act.LOOK, (89, None), _PATH),
    "readlinkat": Call(Act.LOOK, (267, 78), _AT),
    "chdir": Call(Act.LOOK, (80, 49), _PATH),
    "execve": Call(Act.RUN, (59, 221), _PATH),
    "execveat": Call(Act.RUN, (322, 281), _AT),
    "creat": Call(Act.CREATE, (85, None), _PATH),
    "mkdir": Call(Act.MAKE, (83, None), _PATH, follows=False),
    "mkdirat": Call(Act.MAKE, (258, 34), _AT, follows=False),
    "mknod": Call(Act.MAKE, (133, None), _PATH, follows=False),
    "mknodat": Call(Act.MAKE, (259, 33), _AT, follows=False),
    "unlink": Call(Act.REMOVE, (87, None), _PATH, follows=False),
    "rmdir": Call(Act.REMOVE, (84, None), _PATH, follows=False),
    "unlinkat": Call(Act.REMOVE, (263, 35), _AT, follows=False),
    "rename": Call(Act.RENAME, (82, None), _TWO_PATHS, follows=False),
    "renameat": Call(Act.RENAME, (264, 38), _TWO_AT, follows=False),
    "renameat2": Call(Act.RENAME, (316, 276), _TWO_AT, follows=False),
    "link": Call(Act.LINK, (86, None), _TWO_PATHS, follows=False),
    "linkat": Call(Act.LINK, (265, 37), _TWO_AT, follows=False),
    "symlink": Call(Act.SYMLINK, (88, None), ((None, 1),), follows=False),
    "symlinkat": Call(Act.SYMLINK, (266, 36), ((1, 2),), follows=False),
    "truncate": Call(Act.ALTER, (76, 45), _PATH),
    "chmod": Call(Act.ALTER, (90, None), _PATH),
    "fchmod": Call(Act.ALTER, (91, 52), _DESCRIPTOR),
    "fchmodat": Call(Act.ALTER, (268, 53), _AT),
    "fchmodat2": Call(Act.ALTER, (452, 452), _AT, flags=3),
    "chown": Call(Act.ALTER, (92, None), _PATH),
    "fchown": Call(Act.ALTER, (93, 55), _DESCRIPTOR),
    "lchown": Call(Act.ALTER, (94, None), _PATH, follows=False),
    "fchownat": Call(Act.ALTER, (260, 54), _AT, flags=4),
    "utime": Call(Act.ALTER, (132, None), _PATH),
    "utimes": Call(Act.ALTER, (235, None), _PATH),
    "futimesat": Call(Act.ALTER, (261, None), _AT),
    "utimensat": Call(Act.ALTER, (280, 88), _AT, flags=3),
    "setxattr": Call(Act.ALTER, (188, 5), _PATH),
    "lsetxattr": Call(Act.ALTER, (189, 6), _PATH, follows=False),
    "fsetxattr": Call(Act.ALTER, (190, 7), _DESCRIPTOR),
    "removexattr": Call(Act.ALTER, (197, 14), _PATH),
    "lremovexattr": Call(Act.ALTER, (198, 15), _PATH, follows=False),
    "fremovexattr": Call(Act.ALTER, (199, 16), _DESCRIPTOR),
    "connect": Call(Act.CONNECT, (42, 203)),
    "sendto": Call(Act.SEND_TO, (44, 206)),
    "sendmsg": Call(Act.SEND_MESSAGE, (46, 211), flags=2),
    "sendmmsg": Call(Act.SEND_MESSAGE, (307, 269), flags=3),
    "bind": Call(Act.BIND, (49, 200)),
    "kill": Call(Act.KILL, (62, 129)),
}

CALLS = {
    number: call
    for call in _ALL.values()
    if kernel.COLUMN is not None and (number := call.numbers[kernel.COLUMN]) is not None
}
"""By their numbers on this processor."""
