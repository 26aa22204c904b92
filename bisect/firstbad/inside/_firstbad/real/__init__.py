"""On real GPUs: keep to those that the probe holds, see if it uses them, and note collectives."""

from __future__ import annotations

from ..hooks import after_import
from . import choice, use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    choice.install()
    use.install()
    after_import("torch", _watch_collectives)


def _watch_collectives(torch: Any) -> None:
    if hasattr(getattr(torch, "distributed", None), "ProcessGroup"):
        from . import collectives

        collectives.watch(torch.distributed)
