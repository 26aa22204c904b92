"""Remember what the index and uv have answered, so that a finished command repeats offline."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from firstbad.environments.uv import Unbuildable

T = TypeVar("T")

LISTING_LIFETIME = 600
"""Seconds for which the public index itself lets its lists be cached."""

BUILD_FAILURE_LIFETIME = 86_400.0
"""A failed build may be this machine's doing, so it is tried again the next day, or as soon as
another compiler is installed."""

_COMPILERS = ("cc", "c++", "cargo", "cmake", "make", "nvcc")


class MemoStore(Protocol):
    def memo(self, key: str) -> Any: ...
    def set_memo(self, key: str, value: object) -> None: ...


@dataclass
class Memos:
    store: MemoStore
    rerun: bool
    offline: bool = False
    """Set once the index could not be reached. From then on, an old answer is better than none."""

    def recall(self, key: str) -> dict[str, Any] | None:
        """Return a memo, unless it has expired or the user wants nothing that is stored."""
        memo: dict[str, Any] | None = self.store.memo(key)
        if memo is None or self.offline:
            return memo
        expired = "expires" in memo and (memo["expires"] < time.time() or memo["tools"] != _tools())
        return None if expired or self.rerun else memo

    def unless_it_failed(self, key: str, build: Callable[[], T]) -> T:
        """Call `build`, or raise Unbuildable at once if that was its recent result."""
        if memo := self.recall(key):
            raise Unbuildable(memo["reason"])
        try:
            return build()
        except Unbuildable as failure:
            self.store.set_memo(key, {"reason": str(failure), **expiring(BUILD_FAILURE_LIFETIME)})
            raise


def expiring(seconds: float) -> dict[str, Any]:
    """Return the keys that make a memo expire."""
    return {"expires": time.time() + seconds, "tools": _tools()}


def _tools() -> list[str | None]:
    return [shutil.which(name) for name in _COMPILERS]
