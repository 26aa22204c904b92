"""Stable names for values."""

import hashlib
import json
import re
from pathlib import Path


def digest(*parts: object) -> str:
    """Return a sha256 of JSON-like values, which may hold bytes, dates and paths."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: object) -> str:
    return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else str(value)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def safe_name(*parts: str) -> str:
    """Join the parts into the name of a file."""
    return re.sub(r"[^\w.+-]+", "_", "-".join(part[:60] for part in parts if part)).lstrip(".")
