"""Compile each source file once, whichever release, environment or rank it turns up in.

Bytecode is kept under the hash of its source, so an edited file can never find stale code.
"""

from __future__ import annotations

import _imp
import _warnings
import os
import sys
from _frozen_importlib_external import SourceFileLoader

# Bound now, so that a repro's mocks neither see these calls nor answer them.
from builtins import compile
from fcntl import LOCK_EX, LOCK_NB, lockf
from io import FileIO
from marshal import dumps, loads
from os import fsencode, urandom
from posix import open as open_descriptor
from posix import replace

from .. import records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

WANTED = os.path.join(records.FOLDER, "wanted")
"""Lists the files that had to be compiled. A lock on one of its bytes says who is doing which."""

_STORE = os.environ.get("FIRSTBAD_BYTECODE", "")
_NAME = "<firstbad>"
_hash: Any = _imp.source_hash
_FOLDER = os.path.join(_STORE, f"{_hash(0, sys.version.encode()).hex()}-{sys.flags.optimize}")


def install() -> None:
    try:
        os.makedirs(_FOLDER, exist_ok=True)
    except OSError:
        return
    shared = (sys.prefix + os.sep, records.OURS + os.sep)
    loader: Any = SourceFileLoader
    real, usual = loader.get_code, (loader, loader.source_to_code, loader.get_data)

    def get_code(self: Any, name: str) -> Any:
        path = self.get_filename(name)
        # A subclass or a patch may rewrite what is loaded.
        ours = (type(self), loader.source_to_code, loader.get_data) == usual
        if not (ours and isinstance(path, str) and path.startswith(shared)):
            return real(self, name)
        source = read(path)
        return code_of(source, path) or self.source_to_code(source, path)

    loader.get_code = get_code


def read(path: str) -> bytes:
    with _opened(path, "r") as file:
        return file.readall()


def _opened(path: str, mode: str) -> FileIO:
    """Open a file that is no input of the probe's, without the sandbox holding the call."""

    def unwatched(path: str, flags: int) -> int:
        return open_descriptor(path, flags, 0o666, dir_fd=records.UNWATCHED)

    return FileIO(path, mode, opener=unwatched)


def place_of(source: bytes) -> str:
    return f"{_FOLDER}/{_hash(0, source).hex()}-{len(source)}"


def code_of(source: bytes, path: str) -> CodeType | None:
    """Load or compile a file. None leaves it to Python."""
    place = place_of(source)
    code = _load(place) or compile_once(source, place, wanted=path)
    if code:
        _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
    return code


def compile_once(source: bytes, place: str, wanted: str | None) -> CodeType | None:
    """Compile a file. If another process is at it, wait only if it is `wanted` now."""
    try:
        with _opened(WANTED, "a") as log:
            if wanted:
                log.write(fsencode(wanted) + b"\n")
            byte = int.from_bytes(_hash(0, source)[:7], "big")
            lockf(log, LOCK_EX | (0 if wanted else LOCK_NB), 1, byte)
            return _load(place) or _compile(source, place)
    except OSError:
        return None


def _load(place: str) -> CodeType | None:
    try:
        code: CodeType = loads(read(place))
    except (OSError, EOFError, ValueError, TypeError):
        return None
    return code


def _compile(source: bytes, place: str) -> CodeType | None:
    # A file that the compiler warns of is never kept. Its warning may be the bug, and would
    # otherwise show only in the first probe to import it.
    filters: Any = getattr(sys.modules.get("warnings"), "filters", _warnings.filters)
    strict = ("error", None, Warning, _NAME, 0)
    filters.insert(0, strict)
    try:
        code = compile(source, _NAME, "exec", dont_inherit=True)
    except Exception:
        return None
    finally:
        if strict in filters:
            filters.remove(strict)
    partial, data = f"{place}.{urandom(4).hex()}", dumps(code)
    with _opened(partial, "w") as file:
        whole = file.write(data) == len(data)
    if whole:
        replace(partial, place, src_dir_fd=records.UNWATCHED)
    return code
