"""Text files as people save them, and paths as they type them."""

import codecs
import io
import os
import tokenize
from pathlib import Path

from firstbad.model.errors import BadInput

MAX_SCRIPT_BYTES = 1 << 20


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise BadInput(f"{path} is over the limit of {limit >> 20} MB.")
    return data


def read_text(path: Path, limit: int) -> str:
    """Read UTF-8, UTF-16, a declared coding or Windows-1252, and make each line end `\\n`."""
    data = read_bytes(path, limit)
    try:
        text = data.decode(_encoding(data)).encode().decode()
    except (UnicodeError, LookupError):
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise BadInput(f"{path} is not a text file. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[1:2] == b"\0":
        return "utf-16-le"
    if data[:1] == b"\0":
        return "utf-16-be"
    try:
        return tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    except SyntaxError:
        return "utf-8-sig"


def typed_path(given: str | Path) -> Path:
    """Expand `~` in a path, and refuse one that cannot be looked up."""
    text = os.fspath(given)
    if "\0" in text or any(len(os.fsencode(part)) > 255 for part in text.split("/")):
        raise BadInput(f"{text[:60]!r} cannot be a path: it is too long, or has a null character.")
    return Path(os.path.expanduser(text))


def writable(given: str | Path) -> Path:
    """Check a file that is to be written, before any work."""
    path = typed_path(given).absolute()
    existing = next(place for place in (path, *path.parents) if place.exists())
    if path.is_dir() or (existing != path and not existing.is_dir()):
        raise BadInput(f"Cannot write {given}: it is a folder, or its folder is a file.")
    if not os.access(existing, os.W_OK):
        raise BadInput(f"Cannot write {given}: permission denied.")
    return path
