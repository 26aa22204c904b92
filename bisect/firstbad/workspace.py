"""All that one command holds open: the store, uv, the built environments, its processes."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from firstbad.background import Background
from firstbad.children import Children
from firstbad.digests import digest
from firstbad.environments.build import Builder
from firstbad.environments.cache import Cache
from firstbad.environments.pythons import Pythons
from firstbad.environments.uv import Uv
from firstbad.errors import BadInput, MachineFault, did_you_mean
from firstbad.indexes import discover
from firstbad.listener import Listener
from firstbad.machines.local import Local
from firstbad.machines.model import Machines
from firstbad.releases.model import Candidate, find
from firstbad.settings import Settings
from firstbad.store import Store

LISTING_LIFETIME = 600
"""Seconds for which the public index itself lets its lists be cached."""

T = TypeVar("T")
R = TypeVar("R")


class Workspace:
    def __init__(self, settings: Settings, listener: Listener) -> None:
        self.settings = settings
        self.listener = listener
        self.warnings: list[str] = []
        self.outputs: list[Path] = []
        """Files that the command writes, which are never part of what it tests."""
        self.offline = False
        """The index could not be reached, and stored answers stand in for it."""
        self.children = Children()
        self.background = Background()
        self.indexes = discover(settings.index_url, os.environ, Path.cwd())
        self.uv = Uv(self.indexes, self.children)
        self.pythons = Pythons(self.uv, self.children, settings.python)
        self.cache = Cache(settings.cache, self.uv)
        self.builder = Builder(self.cache, self.uv, settings.max_bytes)
        self.store = Store(settings.home)
        self._asking: dict[str, threading.Lock] = {}
        self._answers: dict[str, Any] = {}

    def __enter__(self) -> Workspace:
        self.machines = self._machines()
        return self

    def __exit__(self, *error: object) -> None:
        self.children.stop()
        self.background.close()
        self.machines.close()

    def _machines(self) -> Machines:
        if self.settings.ray:
            from firstbad.machines.cluster import Cluster

            return Cluster(self.settings.ray, self.settings, self.uv)
        if self.settings.exec_prefix:
            from firstbad.machines.prefixed import Prefixed

            return Prefixed(self.settings, self.builder, self.children, self.listener.notice)
        return Local(self.settings, self.builder, self.children)

    def once(self, key: str, ask: Callable[[], T]) -> T:
        """One answer for the whole command, however many threads ask."""
        with self._asking.setdefault(key, threading.Lock()):
            if key not in self._answers:
                self._answers[key] = ask()
        answer: T = self._answers[key]
        return answer

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.listener.notice(message)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function` of each item, in order, up to `--jobs` at a time."""
        items = list(items)
        if len(items) < 2 or self.machines.threads == 1:
            return [function(item) for item in items]
        from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

        with ThreadPoolExecutor(self.machines.threads) as pool:
            futures = [pool.submit(function, item) for item in items]
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                self.children.stop()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def releases(
        self, package: str, *naming: str | None, similar: Iterable[str] = (), fresh: bool = False
    ) -> list[Candidate]:
        """Oldest first. Unless `fresh`, a recent list is reused if it has those in `naming`."""
        key = digest("releases", package, self.indexes.identity)
        memo = self.store.memo(key)
        known = [Candidate.from_dict(one) for one in memo["releases"]] if memo else []
        recent = memo and not fresh and time.time() - memo["time"] < LISTING_LIFETIME
        if not (recent and self.indexes.public and not self.settings.rerun and _has(known, naming)):
            known = self._fetch(package, key, known)
        if not known:
            raise BadInput(f"The index has no package {package}.{did_you_mean(package, similar)}")
        if not any(release.date for release in known) and not self.settings.as_of:
            self.warn(
                f"The index has no upload times for {package}, so its releases are resolved "
                "undated: with today's companions, not those of their day."
            )
        return known

    def _fetch(self, package: str, key: str, known: list[Candidate]) -> list[Candidate]:
        from firstbad.releases.fetch import Unreachable, fetch_releases

        try:
            if os.environ.get("UV_OFFLINE", "").lower() in ("1", "true", "yes"):
                raise Unreachable(f"UV_OFFLINE is set, and no list of {package} is stored.")
            releases = fetch_releases(package, self.indexes, patient=not known)
        except Unreachable:
            if not known:
                raise
            self.offline = True
            self.warn(f"The index cannot be reached; using the stored list of {package} releases.")
            return known
        if releases:
            listed = [release.to_dict() for release in releases]
            self.store.set_memo(key, {"time": time.time(), "releases": listed})
        return releases


def _has(releases: list[Candidate], versions: Iterable[str | None]) -> bool:
    try:
        return all(find(releases, version, "") for version in versions if version)
    except BadInput:
        return False


@contextlib.contextmanager
def open_workspace(options: Mapping[str, Any]) -> Iterator[Workspace]:
    try:
        workspace = Workspace(Settings.from_options(options), options.get("listener") or Listener())
        with contextlib.closing(workspace.store), workspace:
            yield workspace
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise MachineFault(f"{error.strerror or error}{where}.") from error
