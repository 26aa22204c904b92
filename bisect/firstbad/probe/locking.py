"""Resolve through the store, and keep each lock under `envs/`."""

from __future__ import annotations

import os
import platform
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from firstbad.digests import digest
from firstbad.environments.lock import Lock
from firstbad.environments.resolve import Request, resolve
from firstbad.environments.uv import Unbuildable
from firstbad.probe import memos
from firstbad.releases.model import Candidate
from firstbad.workspace import LISTING_LIFETIME, Workspace


def _request_key(request: Request, candidate: Candidate, workspace: Workspace) -> str:
    machine = (sys.platform, platform.machine())
    return digest("lock", repr(request), candidate.files, workspace.indexes.identity, machine)


def lock_for(
    request: Request, candidate: Candidate, workspace: Workspace, quiet: bool = False
) -> Lock:
    """Raises Unbuildable."""
    key = _request_key(request, candidate, workspace)
    memo = workspace.once(key, lambda: _resolution(key, request, candidate, workspace))
    for warning in () if quiet else memo["warnings"]:
        workspace.warn(warning)
    if "reason" in memo:
        raise Unbuildable(memo["reason"])
    return Lock.from_dict(memo["lock"])


def _resolution(
    key: str, request: Request, candidate: Candidate, workspace: Workspace
) -> dict[str, Any]:
    """Only the public index is trusted to answer as it did for an earlier command."""
    # What is behind a URL can change, but for the candidate's wheel, which is named by content.
    urls = [r for r in request.requirements if "@" in r and not r.endswith(candidate.wheel or "@")]
    settled = workspace.indexes.public and not urls
    if (settled or workspace.offline) and (known := memos.recall(workspace, key)):
        return known
    warnings: list[str] = []
    memo: dict[str, Any]
    try:
        memo = {"lock": resolve(request, workspace.uv, warnings.append).to_dict()}
    except Unbuildable as failure:
        memo = {"reason": str(failure)}
        memo |= memos.expiring(memos.BUILD_FAILURE_LIFETIME) if failure.failed_build else {}
    if request.cutoff and request.cutoff > datetime.now(UTC):
        memo |= memos.expiring(LISTING_LIFETIME)
    memo["warnings"] = warnings
    if memo != workspace.store.memo(key):
        workspace.store.set_memo(key, memo)
    return memo


def safe_name(*parts: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", "-".join(part[:60] for part in parts if part)).lstrip(".")


def save_lock(lock: Lock, candidate: Candidate, home: Path) -> None:
    path = home / "envs" / f"{safe_name(candidate.package, candidate.version, lock.id)}.txt"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.urandom(4).hex()}.partial")
        partial.write_text(lock.as_requirements())
        partial.replace(path)
