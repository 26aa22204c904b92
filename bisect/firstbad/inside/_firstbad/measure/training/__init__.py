"""Write a summary of each tensor of a training run, for `diff` to find where two runs part."""

from __future__ import annotations

from ...hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    after_import("torch", _watch)


def _watch(torch: Any) -> None:
    if hasattr(torch, "_C"):
        from . import phases

        phases.watch()
