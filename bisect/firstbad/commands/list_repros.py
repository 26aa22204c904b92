"""`list`: the catalogue."""

from __future__ import annotations

from firstbad.repro.catalog import catalog
from firstbad.repro.load import load_repros
from firstbad.repro.model import Repro


def list_repros() -> list[Repro]:
    """The repros that ship with firstbad."""
    return load_repros(catalog().values(), {})
