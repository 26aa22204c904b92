"""Smooth over the few ways in which a sandbox shows to a program, and name the hosts it seeks."""

from __future__ import annotations

import errno
import os

from .. import builtin, hooks, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WITH_LINKS = (records.SCRATCH, f"{records.SCRATCH}/home")
_asked: set[object] = {None, "", "localhost"}


def install() -> None:
    if records.SANDBOX != "none":
        for name in ("rename", "replace"):
            builtin.replace(os, name, _across_mounts(getattr(os, name)))
        hooks.after_import("shutil", _remove_through_links)
        for event in ("socket.getaddrinfo", "socket.gethostbyname"):
            hooks.on_event(event, _on_lookup)


def _across_mounts(real: Any) -> Any:
    """Each overlay is a file system of its own, and cannot rename a folder that was there."""

    def rename(src: Any, dst: Any, **options: Any) -> None:
        try:
            real(src, dst, **options)
        except OSError as error:
            if error.errno != errno.EXDEV or any(fd is not None for fd in options.values()):
                raise
        else:
            return
        _move(os.fsdecode(src), os.fsdecode(dst), real)

    return rename


def _move(old: str, new: str, rename: Any) -> None:
    import shutil

    is_folder = os.path.isdir(old) and not os.path.islink(old)
    copy = f"{new.rstrip('/')}.{os.urandom(4).hex()}"
    remove: Any = shutil.rmtree if is_folder else os.remove
    if is_folder:
        shutil.copytree(old, copy, symlinks=True)
    else:
        shutil.copy2(old, copy, follow_symlinks=False)
    try:
        rename(copy, new)
    except OSError as error:
        remove(copy)
        raise OSError(error.errno, error.strerror, old, None, new) from None
    remove(old)


def _remove_through_links(shutil: Any) -> None:
    """A probe's `~` and `..` link to the folders in the user's, and `rmtree` refuses a link."""
    real = shutil.rmtree

    def rmtree(path: Any, *args: Any, **kwargs: Any) -> Any:
        link = os.path.abspath(os.fsdecode(path))
        if os.path.dirname(link) not in _WITH_LINKS or not os.path.islink(link):
            return real(path, *args, **kwargs)
        real(os.readlink(link), *args, **kwargs)
        return os.remove(link)

    builtin.replace(shutil, "rmtree", rmtree)
    shutil.rmtree.avoids_symlink_attacks = real.avoids_symlink_attacks


def _on_lookup(host: Any, *_: object) -> None:
    name = os.fsdecode(host) if host else ""
    is_an_address = ":" in name or name.replace(".", "").isdecimal()
    if not (name in _asked or is_an_address or name == os.uname().nodename):
        _asked.add(name)
        records.write("host", name=name)
