"""Let FSDP run on ranks that see no GPU, for repros that were written for that.

`install` only sets tripwires. Behaviour changes once a repro uses FSDP; see docs/emulation.md.
"""

from __future__ import annotations

from ..imports import after_import

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    after_import("torch", _set_tripwires)


def _set_tripwires(torch: Any) -> None:
    from . import engagement, huggingface

    engagement.watch_torch()
    huggingface.watch()
