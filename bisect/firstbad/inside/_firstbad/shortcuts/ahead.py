"""A process beside the ranks that compiles what they are about to import.

Ranks import in step, so on their own they would all wait for each file in turn. This reads the
import lines of each file that they have had to compile, and follows them. It runs none of it.
"""

from __future__ import annotations

import gc
import os
import re
import sys
import time
from collections.abc import Iterator

from . import bytecode

# Unindented only: the others may never run.
_IMPORT = re.compile(rb"^(?:import ([\w.]+)|from (\.*)([\w.]*) import (\([^)]*|.*))", re.MULTILINE)


def main() -> None:
    gc.disable()
    site, parent = sys.argv[1], os.getppid()
    waiting: list[str] = []
    known: set[str] = set()
    with open(bytecode.WANTED, "rb") as log:
        while os.getppid() == parent:
            wanted = [os.fsdecode(line.rstrip(b"\n")) for line in log.readlines()]
            for path in wanted:
                if path not in known:
                    known.add(path)
                    waiting += imported(_read(path), path, site)
            if not waiting:
                time.sleep(0.005)
            elif (path := waiting.pop()) not in known:  # the last first, to keep out of their way
                known.add(path)
                source = _read(path)
                if source and not os.path.exists(place := bytecode.place_of(source)):
                    bytecode.compile_once(source, place, wanted=None)
                    waiting += imported(source, path, site)


def imported(source: bytes, path: str, site: str) -> Iterator[str]:
    """List the files that the import lines of `source` may mean. Not all of them exist."""
    for plain, dots, package, names in _IMPORT.findall(source):
        folder = site
        if dots:
            folder = os.path.normpath(os.path.join(path, *[".."] * len(dots)))
        modules = []
        for part in filter(None, (plain or package).decode().split(".")):
            folder = os.path.join(folder, part)
            modules.append(folder)
        if os.path.isdir(folder):
            modules += [os.path.join(folder, name.decode()) for name in re.findall(rb"\w+", names)]
        for module in modules:
            yield f"{module}/__init__.py" if os.path.isdir(module) else f"{module}.py"


def _read(path: str) -> bytes:
    try:
        return bytecode.read(path)
    except OSError:
        return b""
