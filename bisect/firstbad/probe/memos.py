"""Answers of uv that are kept in the store, some only for a while."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from typing import Any, TypeVar

from firstbad.environments.uv import Unbuildable
from firstbad.workspace import Workspace

T = TypeVar("T")

BUILD_FAILURE_LIFETIME = 86_400.0
"""A failed build may be this machine's doing, so it is tried again the next day, or as soon as
another compiler is installed."""

_COMPILERS = ("cc", "c++", "cargo", "cmake", "make", "nvcc")


def recall(workspace: Workspace, key: str) -> dict[str, Any] | None:
    """Without the index, an old answer is better than none."""
    memo: dict[str, Any] | None = workspace.store.memo(key)
    if memo is None or workspace.offline:
        return memo
    expired = "expires" in memo and (memo["expires"] < time.time() or memo["tools"] != _tools())
    return None if expired or workspace.settings.rerun else memo


def expiring(seconds: float) -> dict[str, Any]:
    """What to add to a memo for that."""
    return {"expires": time.time() + seconds, "tools": _tools()}


def unless_it_failed(workspace: Workspace, key: str, build: Callable[[], T]) -> T:
    """Raises Unbuildable, without building again if that was the recent result."""
    if memo := recall(workspace, key):
        raise Unbuildable(memo["reason"])
    try:
        return build()
    except Unbuildable as failure:
        workspace.store.set_memo(key, {"reason": str(failure), **expiring(BUILD_FAILURE_LIFETIME)})
        raise


def _tools() -> list[str | None]:
    return [shutil.which(name) for name in _COMPILERS]
