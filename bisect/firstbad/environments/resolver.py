"""Resolve each request once, and remember its lock."""

import platform
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from firstbad.environments.memos import BUILD_FAILURE_LIFETIME, LISTING_LIFETIME, Memos, expiring
from firstbad.environments.pythons import Pythons
from firstbad.environments.resolve import Request, resolve
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.candidate import Candidate
from firstbad.model.digests import digest
from firstbad.model.lock import Lock


@dataclass(frozen=True)
class Resolver:
    uv: Uv
    pythons: Pythons
    torch_backend: str | None
    memos: Memos
    warn: Callable[[str], None]
    _asking: dict[str, threading.Lock] = field(default_factory=dict)
    _answers: dict[str, dict[str, Any]] = field(default_factory=dict)

    def lock(self, request: Request, candidate: Candidate, quiet: bool = False) -> Lock:
        """Resolve a request, with one answer for the whole command. Raises Unbuildable."""
        machine, identity = (sys.platform, platform.machine()), self.uv.indexes.identity
        key = digest("lock", request_text(request), candidate.files, identity, machine)
        with self._asking.setdefault(key, threading.Lock()):
            if key not in self._answers:
                self._answers[key] = self._answer(key, request, candidate)
        memo = self._answers[key]
        if not quiet:
            for warning in memo["warnings"]:
                self.warn(warning)
        if "reason" in memo:
            raise Unbuildable(memo["reason"])
        return Lock.from_dict(memo["lock"])

    def _answer(self, key: str, request: Request, candidate: Candidate) -> dict[str, Any]:
        # Only the public index is trusted to answer as it did for an earlier command. What is
        # behind a URL can change too, but for the candidate's wheel, which is named by content.
        own = candidate.wheel or "@"
        has_urls = any("@" in one and not one.endswith(own) for one in request.requirements)
        settled = self.uv.indexes.public and not has_urls
        if (settled or self.memos.offline) and (known := self.memos.recall(key)):
            return known
        warnings: list[str] = []
        memo: dict[str, Any]
        try:
            memo = {"lock": resolve(request, self.uv, warnings.append).to_dict()}
        except Unbuildable as failure:
            memo = {"reason": str(failure)}
            if failure.failed_build:
                memo |= expiring(BUILD_FAILURE_LIFETIME)
        if request.cutoff and request.cutoff > datetime.now(UTC):
            memo |= expiring(LISTING_LIFETIME)
        memo["warnings"] = warnings
        self.memos.store.set_memo(key, memo)
        return memo


def request_text(request: Request) -> str:
    """Spell a request as stored resolutions are keyed. To change this text is to lose them all."""
    pins = [
        f"Pin(name={p.name!r}, version={p.version!r}, hashes={p.hashes!r}, "
        f"uploaded={p.uploaded!r}, size={p.size}, has_wheel={p.has_wheel}, url={p.url!r})"
        for p in request.keep
    ]
    keep = f"{pins[0]}," if len(pins) == 1 else ", ".join(pins)
    return (
        f"Request(requirements={request.requirements!r}, "
        f"python=Python(version={request.python.version!r}, path={request.python.path!r}), "
        f"cutoff={request.cutoff!r}, keep=({keep}), torch_backend={request.torch_backend!r}, "
        f"constraints={request.constraints!r}){request.overrides or ''}"
    )
