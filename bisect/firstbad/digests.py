"""Stable names for values."""

from __future__ import annotations

import hashlib
import json


def digest(*parts: object) -> str:
    """A sha256 of JSON-like values, which may hold bytes, dates and paths."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: object) -> str:
    return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else str(value)
