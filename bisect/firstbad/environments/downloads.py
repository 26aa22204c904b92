"""uv's cache of unpacked wheels, into which every environment links.

firstbad keeps one of its own, so that it may delete there. A cache that the user has named for uv
is used in its place, and nothing is ever deleted from that.
"""

import contextlib
import glob
import os
import shutil
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path

from firstbad.environments import flocks
from firstbad.environments.contents import recorded_sizes, release_of
from firstbad.environments.indexes import Indexes

LARGE = 10 << 20
"""Wheels from this size on are dropped with their last environment."""


class Downloads:
    def __init__(self, cache: Path, indexes: Indexes) -> None:
        self._own = cache / "uv"
        self._named = os.environ.get("UV_CACHE_DIR") or indexes.settings.get("cache-dir")
        self._lock = cache / "locks" / "uv.downloads"
        self._left = cache / "left-the-users-uv-cache"
        self._unswept = cache / "unswept"

    @property
    def is_ours(self) -> bool:
        return not self._named or self._left.exists()

    @property
    def folder(self) -> Path:
        return self._own if self.is_ours else Path(os.path.abspath(str(self._named)))

    def in_use(self, pause: Callable[[float], None]) -> AbstractContextManager[int]:
        """Keep every wheel in place while uv runs."""
        return flocks.lock(self._lock, shared=True, pause=pause)

    def leave_the_users(self) -> None:
        """Use firstbad's own from now on."""
        self._left.touch()

    def plan_sweep(self) -> None:
        self._unswept.touch()

    def sweep(self, kept: Collection[tuple[str, str]]) -> None:
        """If planned, remove the large wheels that are neither `kept` nor linked to.

        `uv cache clean` would take every version of a package, and have the torch that is in use
        downloaded again. While any uv runs, this is put off until the next build or `gc`.
        """
        if not self._unswept.exists():
            return
        with flocks.try_lock(self._lock) as alone:
            if not alone:
                return
            for name in glob.glob("archive-v*/*/*.dist-info", root_dir=self._own):
                with contextlib.suppress(OSError):
                    _remove_if_unused(self._own / name, kept)
            self._unswept.unlink(missing_ok=True)


def _remove_if_unused(info: Path, kept: Collection[tuple[str, str]]) -> None:
    if release_of(info) in kept or (info / "METADATA").stat().st_nlink > 1:
        return
    if sum(recorded_sizes(info).values()) >= LARGE:
        # Renamed first, so that a kill cannot leave uv half of it.
        shutil.rmtree(info.parent.rename(f"{info.parent}.removed"))
