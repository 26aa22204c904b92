"""The files that a command is asked to write."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from firstbad.commands.inputs.lists.requirements import with_included
from firstbad.commands.inputs.text import typed_path, writable
from firstbad.commands.parts.wiring import Parts
from firstbad.model.answers.patch import Patch
from firstbad.model.errors import BadInput
from firstbad.model.repro import Repro

_PINS = re.compile(rb"([a-z\d-]+(==| @ )\S+\n)*")


def without_written(script: Repro, written: Collection[Path | None]) -> Repro:
    """Leave an earlier run's output out of a command's folder, or no probe would be reused."""
    files = (file for file in script.files if Path(script.folder, file.name) not in written)
    return replace(script, files=tuple(files)) if script.command else script


def patch_file(given: str | Path | None) -> Path | None:
    """Check where a patch goes. `--patch train.py` would otherwise cost the user their script."""
    if not given:
        return None
    path = writable(given).resolve()
    if path.suffix not in (".patch", ".diff") and _start_of(path) not in (b"", b"--- "):
        raise BadInput(f"--patch would overwrite {given}, which is no patch. Name another file.")
    return path


def write_patch(parts: Parts, path: Path | None, patch: Patch | None) -> None:
    if path and patch and patch.diff:
        write(path, patch.diff.encode(errors="surrogateescape"))
    elif path:
        stale = " The file of that name is an earlier one." if path.exists() else ""
        parts.warnings.add(f"No patch was found, so {path.name} is not written.{stale}")


def pins_file(given: str | Path | None, inputs: Iterable[object]) -> Path | None:
    """Check where pins go: over nothing but earlier pins, which are none of the `inputs`."""
    if not given:
        return None
    path = writable(given).resolve()
    is_read = any(path in with_included(typed_path(str(one))) for one in inputs)
    if is_read or (path.is_file() and not _PINS.fullmatch(path.read_bytes())):
        raise BadInput(f"--out would overwrite {given}, which is yours. Name another file.")
    return path


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4)
