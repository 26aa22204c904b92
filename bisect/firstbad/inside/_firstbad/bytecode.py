"""Compile each source file once, whichever release, environment or rank it turns up in.

Bytecode is kept under the hash of its source, so an edited file can never find stale code.
"""

from __future__ import annotations

import _imp
import _warnings
import marshal
import os
import sys
from _frozen_importlib_external import SourceFileLoader

from . import records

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
    shared = (sys.prefix + os.sep, os.path.dirname(__file__) + os.sep)
    loader: Any = SourceFileLoader
    real = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        path = self.get_filename(name)
        # A subclass may rewrite what it loads.
        if type(self) is not loader or not isinstance(path, str) or not path.startswith(shared):
            return real(self, name)
        source = self.get_data(path)
        return code_of(source, path) or self.source_to_code(source, path)

    loader.get_code = get_code


def place_of(source: bytes) -> str:
    return f"{_FOLDER}/{_hash(0, source).hex()}-{len(source)}"


def code_of(source: bytes, path: str) -> CodeType | None:
    """None leaves it to Python."""
    place = place_of(source)
    code = _load(place) or compile_once(source, place, wanted=path)
    if code:
        _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
    return code


def compile_once(source: bytes, place: str, wanted: str | None) -> CodeType | None:
    """If another process is at it, wait only if the file is `wanted` now."""
    import fcntl

    try:
        log = os.open(WANTED, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:
        return None
    try:
        if wanted:
            os.write(log, os.fsencode(wanted) + b"\n")
        byte = int.from_bytes(_hash(0, source)[:7], "big")
        fcntl.lockf(log, fcntl.LOCK_EX | (0 if wanted else fcntl.LOCK_NB), 1, byte)
        return _load(place) or _compile(source, place)
    except OSError:
        return None
    finally:
        os.close(log)


def _load(place: str) -> CodeType | None:
    try:
        with open(place, "rb", buffering=0) as file:
            code: CodeType = marshal.loads(file.read())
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
    os.makedirs(_FOLDER, exist_ok=True)
    partial = f"{place}.{os.urandom(4).hex()}"
    with open(partial, "wb") as file:
        file.write(marshal.dumps(code))
    os.replace(partial, place)
    return code
