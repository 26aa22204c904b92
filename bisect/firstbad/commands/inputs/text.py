"""Text files as people save them, and paths as they type them."""

import contextlib
import os
import re
import tomllib
from datetime import date
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from firstbad.model.errors import BadInput

MAX_SCRIPT_BYTES = 1 << 20

_UNHEARD_OF = ["utf_32", "utf_32_be", "utf_32_le"]
"""As text, but short binary files pass for them."""
_CODING = re.compile(r"\A((?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")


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
    """Read a file in whatever encoding it was saved, and make each line end `\\n`."""
    if path.suffix == ".py":
        return read_script(path, limit)
    return _decoded(read_bytes(path, limit), path)


def read_table(path: Path) -> dict[str, Any]:
    text = read_text(path, 1 << 20)
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None


def read_script(path: Path, limit: int) -> str:
    """Read code as Python does. It is written out as UTF-8, so its coding line then says that."""
    data = read_bytes(path, limit)
    if b"\0" in data:  # Python reads no UTF-16, which is what PowerShell writes
        return _CODING.sub(r"\1utf-8", _decoded(data, path))
    data = re.sub(rb"\r\n?", b"\n", data)
    try:
        text = decode_source(data)
        is_unchanged = text.encode() in data
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise BadInput(
            f"Python cannot read {path}: {error}. Save it as UTF-8, or name its encoding in a "
            "first line such as `# coding: cp1252`."
        ) from None
    return text if is_unchanged else _CODING.sub(r"\1utf-8", text)


def _decoded(data: bytes, path: Path) -> str:
    text = "\0"
    with contextlib.suppress(UnicodeError):  # a short text in UTF-8 can be guessed wrong
        text = data.decode("utf-8-sig")
    if "\0" in text:
        import charset_normalizer

        text = str(charset_normalizer.from_bytes(data, cp_exclusion=_UNHEARD_OF).best() or text)
    if "\0" in text:
        raise BadInput(f"{path} is not a text file. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def typed_path(given: str | Path) -> Path:
    """Expand `~` in a path, and refuse one that cannot be looked up."""
    text = os.fspath(given)
    if "\0" in text or any(len(os.fsencode(part)) > 255 for part in text.split("/")):
        raise BadInput(f"{text[:60]!r} cannot be a path: it is too long, or has a null character.")
    return Path(os.path.expanduser(text))


def nearest_existing(path: Path) -> Path:
    return next(filter(Path.exists, (path, *path.parents)))


def writable(given: str | Path) -> Path:
    """Check a file that is to be written, before any work."""
    path = typed_path(given).absolute()
    existing = nearest_existing(path)
    if path.is_dir() or (existing != path and not existing.is_dir()):
        raise BadInput(f"Cannot write {given}: it is a folder, or its folder is a file.")
    if not os.access(existing, os.W_OK):
        raise BadInput(f"Cannot write {given}: permission denied.")
    return path


def is_side(given: str | Path | date) -> bool:
    """Whether an end names an environment, and not a release."""
    if not isinstance(given, str):
        return True
    is_a_version = re.fullmatch(r"v?\d(?!\d{3}-\d\d-)[\w.!+-]*|latest", given)
    return typed_path(given).exists() or not is_a_version


def is_a_python(path: Path) -> bool:
    return path.name.startswith("python") and path.parent.name == "bin"
