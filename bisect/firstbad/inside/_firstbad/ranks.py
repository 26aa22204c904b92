"""Tell which rank this process is, also where `mp.spawn` gave it no variable for that."""

from __future__ import annotations

import os
import sys

_known: list[int] = []


def own() -> int:
    if not _known:
        groups = sys.modules.get("torch.distributed.distributed_c10d")
        world = getattr(getattr(groups, "_world", None), "default_pg", None)
        if hasattr(world, "rank"):
            _known.append(world.rank())  # type: ignore[union-attr]
    named = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or ""
    return _known[0] if _known else int(named) if named.isdecimal() else 0
