"""`list`: the catalogue."""

from firstbad.commands.inputs.catalog import catalog
from firstbad.commands.inputs.load import load_repros
from firstbad.model.repro import Repro


def list_repros() -> list[Repro]:
    """List the repros that ship with firstbad."""
    return load_repros(catalog().values(), {})
