"""Watch a probe's calls on files: stamp its inputs, and refuse what Landlock would let pass."""

import errno
import os
import re
import stat
import struct
from collections.abc import Callable

from firstbad.model.basics.paths import is_below, lineage
from firstbad.model.sandbox import Sandbox
from firstbad.trials import opened
from firstbad.trials.supervisor.sandbox.calls import Act
from firstbad.trials.supervisor.sandbox.layout import OF_THE_KERNEL, Layout
from firstbad.trials.supervisor.sandbox.original import Original
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.sandbox.seccomp import Notice
from firstbad.trials.supervisor.sandbox.seen import Barrier, Denial, Seen

SHARED_MEMORY = "/dev/shm"

_KERNELS = tuple(f"{folder}/" for folder in OF_THE_KERNEL)
_LOADER_SEARCH = re.compile(r"/(glibc-hwcaps|tls|haswell|avx512_1|x86_64|aarch64)(/|$)")
"""Folders that the dynamic loader tries for each library, and that hardly ever exist."""
_NO_FOLLOW = 0x100
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ONLY_THE_PATH = getattr(os, "O_PATH", 0)


class Files:
    def __init__(self, plan: Plan, kind: Sandbox, layout: Layout | None) -> None:
        self.seen = Seen()
        self.shared: set[str] = set()
        """The names that it has made in /dev/shm."""
        self.on_scratch: Callable[[str], None] = lambda path: None
        """Is told of a path in the scratch folder before the probe reads it or looks for it."""
        self._plan, self._kind, self._layout = plan, kind, layout
        self._scratch, self._original = f"{plan.scratch}/", Original(plan)
        self._known = tuple(f"{folder}/" for folder in plan.known)
        self._hidden = tuple(f"{folder}/" for folder in plan.hidden)
        self._links: dict[str, str] = {}
        """Those that it has made in an overlay, which do not show from outside."""

    def decide(self, notice: Notice) -> int:
        """Return the errno to refuse a call with, or 0."""
        call, act = notice.call, notice.call.act
        path = notice.path(call.places[0])
        flags = 0 if call.flags is None else notice.arguments[call.flags]
        if not path:
            return 0
        other = notice.path(call.places[1]) if act in (Act.RENAME, Act.LINK) else ""
        for one in () if self._kind is Sandbox.NONE else (path, other):
            self._original.lend(one, self.seen)
        if act is Act.OPEN_HOW:
            act, (flags,) = Act.OPEN, struct.unpack("Q", notice.memory(flags, 8))
        if act is Act.OPEN:
            return self._open(path, flags)
        if act in (Act.LOOK, Act.RUN):
            return self._input(path, opens=act is Act.RUN)
        if act is Act.CREATE:
            return self._open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        if act in (Act.RENAME, Act.LINK):
            return self._move(path, other, keeps=act is Act.LINK)
        real = self._real(path, follows=call.follows and not flags & _NO_FOLLOW)
        if act is Act.SYMLINK and self._layout and not is_below(real, self._plan.own):
            self._links[real] = os.path.join(os.path.dirname(real), notice.text(0))
        return self.write(real, is_new=act in (Act.MAKE, Act.SYMLINK))

    def write(self, real: str, is_new: bool | None = None, empties: bool = False) -> int:
        """Decide on a change. `is_new` says if the call needs the path to be new, or to exist."""
        plan, seen = self._plan, self.seen
        if not (is_new and os.path.lexists(real)):
            self._original.note_a_write(real, seen)
        if is_below(real, [plan.scratch]) or not real:
            return 0
        if _is_of_the_kernel(real):
            return self._refuse(real) if self._kind is not Sandbox.NONE and _is_vital(real) else 0
        exists = os.path.lexists(real)
        if is_new is not None or not (os.access(real, os.W_OK) if exists else empties):
            self._stamp(real, opens=False)
        if not exists:
            self._stamp(os.path.dirname(real), opens=False)  # whether it can be made there
        if is_new and exists:
            return 0  # it fails by itself, unless the probe has removed what was there
        is_made = not exists and is_new is not False
        if is_made and os.path.dirname(real) == SHARED_MEMORY:
            self.shared.add(real.rpartition("/")[2])
        is_free = is_below(real, plan.writable) or self._is_own_memory(real)
        if self._kind is Sandbox.READ_ONLY and not is_free:
            would_work = exists if is_new is False else os.path.isdir(os.path.dirname(real))
            return self._refuse(real) if would_work else 0
        if "/__pycache__" not in real:
            seen.written.add(real)
            if self._layout and not is_free and self._layout.hinders(real):
                seen.hindered.add(real)
        if empties or is_made:
            seen.made.add(real)
            if not exists and (is_free or not self._layout):
                seen.stamps.pop(real, None)  # it stays, and the next run is not to count it
        return 0

    def _open(self, path: str, flags: int) -> int:
        if not flags & _WRITING:
            return self._input(path, opens=not flags & _ONLY_THE_PATH)
        must_be_new = flags & os.O_CREAT and flags & os.O_EXCL
        empties = bool(flags & os.O_TRUNC)
        if flags & os.O_ACCMODE != os.O_WRONLY and not (empties or must_be_new):
            self._input(path, opens=True)
        is_new = True if must_be_new else None if flags & os.O_CREAT else False
        return self.write(self._real(path), is_new, empties)

    def _move(self, old: str, new: str, keeps: bool) -> int:
        """What is moved or linked may be read by its new name."""
        source = self._real(old, follows=False)
        if is_below(source, self._plan.hidden):
            return self._input(old, opens=True)
        if not is_below(source, [self._plan.scratch]) and not self._is_made(source):
            self._input(old, opens=True)
            self.seen.is_whole &= not os.path.isdir(source) or bool(self._layout)
        elif os.path.isfile(source):
            self._input(old, opens=True)
        refused = 0 if keeps else self.write(source, is_new=False)
        return refused or self.write(self._real(new, follows=False), empties=True)

    def _input(self, path: str, opens: bool) -> int:
        given = os.path.normpath(path)
        if given.startswith(self._known):
            return 0
        if opened.is_of_the_system(given) and not f"{given}/".startswith(self._hidden):
            if not (_LOADER_SEARCH.search(path) or self._is_made(path)):
                self.seen.is_whole &= opened.note(self.seen.stamps, path, opens)
            return 0
        plan, seen = self._plan, self.seen
        if _is_of_the_kernel(given):
            return 0
        if given.startswith(self._scratch):
            self.on_scratch(given)
        real = self._real(path)
        if self._kind is not Sandbox.NONE and f"{real}/".startswith(self._hidden):
            seen.deny(Denial(Barrier.LOGIN, given))
            return errno.ENOENT
        if opens and self._is_a_login_at_home(real):
            seen.deny(Denial(Barrier.LOGIN, given))
        self._original.note_a_read(real, seen)
        if real in seen.unwritten:
            seen.missed.add(real)
        # The name as it was given counts too, since a link on the way may come to lead elsewhere.
        for one in () if self._is_made(real) else {real, real if "/../" in path else given}:
            if one.startswith(work := f"{plan.scratch}/work/"):
                seen.used.add(one.removeprefix(work))
                seen.read.update([one.removeprefix(work)] * opens)
            elif not _is_of_the_kernel(one):
                self._stamp(self._in_the_users_home(one), opens)
        return 0

    def _stamp(self, path: str, opens: bool) -> None:
        if not (f"{path}/".startswith((self._scratch, *self._known)) or self._is_made(path)):
            self.seen.is_whole &= opened.note(self.seen.stamps, path, opens)

    def _in_the_users_home(self, path: str) -> str:
        """A probe's home shows the user's, so what it lacks may be there next time."""
        name = path.removeprefix(f"{self._plan.scratch}/home")
        is_shown = self._kind is not Sandbox.NONE and name != path and not name.startswith("/.")
        return os.path.expanduser(f"~{name}") if is_shown else path

    def _is_a_login_at_home(self, real: str) -> bool:
        """Whether the probe's home lacks it, and the user's has a saved login there."""
        name = real.removeprefix(f"{self._plan.scratch}/home")
        if name == real or not name.startswith("/.") or os.path.lexists(real):
            return False
        theirs = os.path.realpath(os.path.expanduser(f"~{name}"))
        return f"{theirs}/".startswith(self._hidden) and os.path.exists(theirs)

    def _real(self, path: str, follows: bool = True) -> str:
        if _is_of_the_kernel(given := os.path.normpath(path)):
            return given  # /proc/self would be this process
        folder, name = os.path.split(path.rstrip("/"))
        if not follows and name not in ("", ".", ".."):
            return os.path.join(self._real(folder), name)
        real = _real_path(path)
        if not real.startswith("/"):  # a link has led to one of this process's own streams
            return os.devnull
        for _ in range(min(len(self._links), 8)):
            if link := next(filter(self._links.__contains__, lineage(real)), None):
                real = os.path.realpath(self._links[link] + real.removeprefix(link))
        return real

    def _is_made(self, path: str) -> bool:
        return bool(self.seen.made) and not self.seen.made.isdisjoint(lineage(path))

    def _is_own_memory(self, path: str) -> bool:
        return path.startswith(f"{SHARED_MEMORY}/") and path.split("/")[3] in self.shared

    def _refuse(self, path: str) -> int:
        if "/__pycache__" not in path:  # Python does without
            self.seen.deny(Denial(Barrier.WRITE, path))
            self.seen.unwritten.add(path)
        return errno.EACCES


def _real_path(path: str) -> str:
    """As `os.path.realpath`, in three system calls for a path that is there."""
    try:
        descriptor = os.open(path, _ONLY_THE_PATH)
    except OSError:
        folder, name = os.path.split(path)
        is_plain = name not in ("", ".", "..") and not os.path.islink(path)
        return os.path.join(_real_path(folder), name) if is_plain else os.path.realpath(path)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _is_of_the_kernel(path: str) -> bool:
    return f"{path}/".startswith(_KERNELS) and not path.startswith(f"{SHARED_MEMORY}/")


def _is_vital(path: str) -> bool:
    """Whether it is a setting of the whole machine, or a disk."""
    try:
        return path.startswith("/proc/sys") or stat.S_ISBLK(os.stat(path).st_mode)
    except OSError:
        return False
