"""The Hub for one command. It holds the token and the revisions, and loads the rest on demand."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from firstbad.environments import flocks
from firstbad.environments.hub.access import Access
from firstbad.environments.hub.messages import ABSENT, UNSURE, Reply, Request
from firstbad.environments.hub.shelves import hub_lock

if TYPE_CHECKING:
    from firstbad.environments.hub.blobs import Progress
    from firstbad.environments.hub.mirror import Mirror


class Hub:
    def __init__(
        self,
        cache: Path,
        progress: Progress,
        pause: Callable[[float], None],
        access: Access | None = None,
    ) -> None:
        """Without `access`, it is as this process's variables say."""
        self.pins: dict[str, str] = {}
        self._cache, self._progress, self._pause, self._access = cache, progress, pause, access
        self._lock = threading.Lock()
        self._held = contextlib.ExitStack()

    @functools.cached_property
    def access(self) -> Access:
        return self._access or Access.of(os.environ)

    def answer(self, request: Request) -> Reply:
        with self._lock:
            return self._mirror.answer(request)

    def still_has(self, revisions: Mapping[str, str]) -> bool:
        """Whether the commits that a stored run used are those of this command."""
        with self._lock:
            return all(self._mirror.still_has(key, revisions[key]) for key in revisions)

    def adopt(self, revisions: Mapping[str, str]) -> bool:
        """Hold those that another machine has chosen, and say whether they fit what is held."""
        known = ((key, new) for key, new in revisions.items() if new not in (ABSENT, UNSURE))
        with self._lock:
            return all(self.pins.setdefault(key, new) == new for key, new in known)

    def close(self) -> None:
        self._held.close()

    @functools.cached_property
    def _mirror(self) -> Mirror:
        from firstbad.environments.hub.mirror import Mirror

        self._held.enter_context(flocks.lock(hub_lock(self._cache), True, self._pause))
        return Mirror(self.access, self._cache, self.pins, self._progress, self._pause)
