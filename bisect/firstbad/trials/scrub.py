"""Take the secrets in a program's files and errors out of a run, before anything is stored."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.model.basics.digests import digest
from firstbad.model.evidence import Evidence
from firstbad.model.needed import FileKind, kind_of, needed_files
from firstbad.model.repro import File, Repro
from firstbad.model.secrets.scanner import secrets_in
from firstbad.model.secrets.vault import Vault, text_of
from firstbad.model.transcript import PAGES, Transcript, write_page
from firstbad.trials import opened

_TEXTS = ("message", "traceback", "code", "invalid", "remarks")
_MOST_OUTSIDE, _LARGEST_OUTSIDE = 100, 100_000


def scrubbed(run: Evidence, repro: Repro, logs: Path) -> Evidence:
    needed = {*needed_files(repro, [run])}
    files = [*(file for file in repro.files if file.name in needed), *_outside(run)]
    vault = Vault(repro, filter(_may_hold_logins, files))
    data = replace(run, output=()).to_dict()
    vault.learn("\n".join(_texts(data)))
    output = vault.text("\n".join(run.output))
    # Two runs that print different tokens must still differ.
    for value in secrets_in(output):
        output = output.replace(value, f"<secret x{digest(value)[:6]}>")
    for path in logs.glob("*.log") if vault.names else ():
        text = path.read_text(errors="surrogateescape")
        path.write_text(vault.text(text), errors="surrogateescape")
    run = Evidence.from_dict(_masked(data, vault)) if vault.names else run
    if vault.names:
        run = replace(
            run, transcripts=tuple(_paged(t, vault, logs / PAGES) for t in run.transcripts)
        )
    return replace(run, output=tuple(output.split("\n")) if output else ())


def _paged(transcript: Transcript, vault: Vault, folder: Path) -> Transcript:
    pages = (write_page(folder, vault.text(text)) for text in transcript.texts(str(folder)))
    return replace(transcript, pages=tuple(pages))


def _may_hold_logins(file: File) -> bool:
    text = text_of(file) or ""
    return len(text) <= _LARGEST_OUTSIDE or kind_of(file.name, text) is not FileKind.DATA


def _outside(run: Evidence) -> Iterator[File]:
    """Read the small files that it opened beyond its folder."""
    paths = [path for path in opened.files_read(run.opened) if not opened.is_of_the_system(path)]
    for path in paths[:_MOST_OUTSIDE]:
        with contextlib.suppress(OSError):
            if os.path.getsize(path) <= _LARGEST_OUTSIDE and "/models--" not in path:
                yield File(path, Path(path).read_bytes())


def _texts(value: Any, is_text: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (text for key in value for text in _texts(value[key], key in _TEXTS))
    elif isinstance(value, list | tuple):
        yield from (text for item in value for text in _texts(item, is_text))
    elif is_text and isinstance(value, str):
        yield value


def _masked(value: Any, vault: Vault, is_text: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, vault, key in _TEXTS) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, vault, is_text) for item in value]
    return vault.text(value) if is_text and isinstance(value, str) else value
