"""Compile each wheel once, however many environments it is installed in.

A probe keeps its bytecode in a tree of its environment's own (PYTHONPYCACHEPREFIX). In that tree,
the folder of each installed package is a link to one that is shared by the same wheel on the
same Python. Python still checks every file against its source.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from firstbad.digests import digest
from firstbad.environments.contents import Distribution
from firstbad.environments.lock import Lock


def link(
    tree: Path, shared: Path, site: Path, lock: Lock, installed: Sequence[Distribution]
) -> list[str]:
    """Make the links, and return the names of the shared folders that they lead to."""
    hashes = {pin.name: pin.hashes for pin in lock.pins}
    owners = Counter(folder for one in installed for folder in one.folders)
    stdlib = Path(lock.python.path).parent.parent / "lib" / f"python3.{lock.python.minor}"
    targets = {stdlib: f"python-{digest(lock.python.path, lock.python.version)[:16]}"}
    for one in installed:
        wheel = digest(lock.python.version, one.name, one.version, hashes.get(one.name))[:16]
        targets |= {site / f: f"{f}-{wheel}" for f in one.folders if owners[f] == 1}
    for source, name in targets.items():
        (shared / name).mkdir(parents=True, exist_ok=True)
        place = tree / source.relative_to("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(shared / name)
    return list(targets.values())
