"""Take the secrets in a program's files and errors out of a run, before it is stored or shown."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.model.basics.digests import digest
from firstbad.model.evidence import Evidence
from firstbad.model.listener import Listener
from firstbad.model.needed import FileKind, kind_of, needed_files
from firstbad.model.probe import Role
from firstbad.model.repro import File, Repro
from firstbad.model.secrets.scanner import secrets_in
from firstbad.model.secrets.vault import Vault, text_of
from firstbad.model.transcript import PAGES, Transcript, write_page
from firstbad.model.trial import Trial
from firstbad.trials import opened
from firstbad.trials.supervisor.job import Shown

_TEXTS = ("message", "traceback", "code", "invalid", "remarks")
_MOST_OUTSIDE, _LARGEST_OUTSIDE = 100, 100_000


def scrubbed(run: Evidence, repro: Repro, logs: Path) -> Evidence:
    vault = Vault(repro, filter(_may_hold_logins, _inputs(run, repro)))
    data = replace(run, output=()).to_dict()
    vault.learn("\n".join(_texts(data)))
    output = vault.text("\n".join(run.output))
    # Two runs that print different tokens must still differ.
    for value in secrets_in(output):
        output = output.replace(value, f"<secret x{digest(value)[:6]}>")
    if vault.names:
        for path in logs.glob("*.log"):
            text = path.read_text(errors="surrogateescape")
            path.write_text(vault.text(text), errors="surrogateescape")
        transcripts = tuple(_paged(one, vault, logs / PAGES) for one in run.transcripts)
        run = replace(Evidence.from_dict(_masked(data, vault)), transcripts=transcripts)
    return replace(run, output=tuple(output.split("\n")) if output else ())


class Relay:
    """Tells a verbose listener what a running probe starts and prints, without secrets.

    It learns them from the files that `scrubbed` will read, as the probe opens those. No error is
    known yet, so it looks for that kind of secret in every line.
    """

    def __init__(self, listener: Listener, trial: Trial, role: Role) -> None:
        self._listener, self._trial, self._role = listener, trial, role
        self._vault = Vault(trial.repro)
        self._so_far = Evidence((), watched=True)
        self._read: set[str] = set()

    def show(self, shown: Shown) -> None:
        self._learn(shown)
        candidate, text = self._trial.candidate, self._vault.text(shown.text)
        if shown.words:
            line = shlex.join(map(self._vault.text, shown.words))
            self._listener.launched(candidate, self._role, line)
        for line in text.removesuffix("\n").split("\n") if text else ():
            self._listener.output(candidate, self._role, shown.label + line)

    def _learn(self, shown: Shown) -> None:
        opened, used = self._so_far.opened | shown.opened, shown.used or ()
        self._so_far = Evidence((), opened=opened, used=used, watched=shown.used is not None)
        for file in _inputs(self._so_far, self._trial.repro):
            if file.name not in self._read and _may_hold_logins(file):
                self._vault.learn(text_of(file) or "", file.name)
            self._read.add(file.name)
        # Past the scanner's cache, which would keep all that the probe prints.
        for value, name in secrets_in.__wrapped__(shown.text).items():
            self._vault.add(value, name)


def _inputs(run: Evidence, repro: Repro) -> list[File]:
    needed = {*needed_files(repro, [run])}
    return [*(file for file in repro.files if file.name in needed), *_outside(run)]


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
