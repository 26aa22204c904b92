"""Stop a process that chooses GPUs which its probe does not hold. It is started again on those."""

from __future__ import annotations

import os

from .. import hooks, records

_NAME = "CUDA_VISIBLE_DEVICES"
_HELD = os.environ.get("FIRSTBAD_HELD", "").split(",")


def install() -> None:
    _check(os.environ.get(_NAME, ""))
    hooks.on_event("os.putenv", _on_putenv)


def _on_putenv(name: bytes, value: bytes) -> None:
    if os.fsdecode(name) == _NAME:
        _check(os.fsdecode(value))


def _check(value: str) -> None:
    chosen = []
    for word in map(str.strip, value.split(",")):
        if not (word.isdecimal() or word.startswith(("GPU-", "MIG-"))):
            break  # as CUDA does, so that -1 hides them all
        chosen.append(word)
    if not all(map(_is_held, chosen)):
        records.write("chose", ids=chosen)
        os._exit(1)


def _is_held(word: str) -> bool:
    return word in _HELD or (not word.isdecimal() and any(one.startswith(word) for one in _HELD))
