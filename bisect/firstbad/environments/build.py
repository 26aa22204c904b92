"""From a lock to an environment that is whole, and unchanged since it was built."""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from packaging.version import Version

from firstbad import locks
from firstbad.environments import build_tools, bytecode, contents
from firstbad.environments.cache import Cache, Manifest
from firstbad.environments.lock import Lock
from firstbad.environments.uv import Unbuildable, Uv, limits
from firstbad.errors import MachineFault

_UNPACKED = 2
"""Wheels take about twice their download once they are unpacked."""


@dataclass(frozen=True)
class Environment:
    root: Path
    site: Path
    distributions: dict[str, contents.Distribution]

    @property
    def python(self) -> Path:
        return self.root / "bin" / "python"

    @property
    def bytecode(self) -> Path:
        return self.root / "bytecode"


class Builder:
    def __init__(self, cache: Cache, uv: Uv, max_bytes: float) -> None:
        self._cache = cache
        self._uv = uv
        self._max_bytes = max_bytes

    @contextlib.contextmanager
    def use(self, lock: Lock, on_install: Callable[[], None]) -> Iterator[Environment]:
        """The environment, built if need be, and safe from `gc` until the block ends."""
        cache = self._cache
        root = cache.envs / lock.id
        site = root / "lib" / f"python3.{lock.python.minor}" / "site-packages"
        with locks.lock(cache.in_use_lock(lock.id), shared=True):
            with locks.lock(cache.build_lock(lock.id)) as building:
                manifest = cache.manifest(lock.id)
                usable = manifest and (root / "bin" / "python").exists()
                if not (manifest and usable and self._unchanged(lock, manifest, site)):
                    on_install()
                    manifest = self._build(lock, root, site, building)
                    cache.trim(self._max_bytes)
            cache.mark_used(lock.id)
            try:
                yield Environment(root, site, {one.name: one for one in manifest.distributions})
            finally:
                self._unchanged(lock, manifest, site)

    def _unchanged(self, lock: Lock, manifest: Manifest, site: Path) -> bool:
        """If a repro has edited the environment, retire it and whatever it shared the edit with."""
        if contents.checksum(site) == manifest.checksum:
            return True
        self._cache.mark_broken(lock.id)
        edited = contents.edited_links(site, manifest.built_ns)
        self._cache.forget_downloads(
            one.name for one in manifest.distributions if edited & {*one.folders, *one.modules}
        )
        for name in manifest.bytecode:
            shutil.rmtree(self._cache.bytecode / name, ignore_errors=True)
            (self._cache.bytecode / name).mkdir(parents=True, exist_ok=True)
        return False

    def _build(self, lock: Lock, root: Path, site: Path, building: int) -> Manifest:
        self._cache.mark_broken(lock.id)
        shutil.rmtree(root, ignore_errors=True)
        self._check_room(lock)
        try:
            self._uv.run("venv", "--no-project", "-p", lock.python.path, root, holding=[building])
            self._install(lock, root, building)
            installed = contents.distributions(site)
            _check_versions(lock, installed)
            shared = bytecode.link(root / "bytecode", self._cache.bytecode, site, lock, installed)
            # File times tick more coarsely than the clock, so the mark is taken from a file.
            (root / "pyvenv.cfg").touch()
            built_ns = min((root / "pyvenv.cfg").stat().st_mtime_ns, time.time_ns())
            manifest = Manifest(installed, shared, contents.checksum(site), built_ns)
        except (Unbuildable, MachineFault, OSError):
            shutil.rmtree(root, ignore_errors=True)
            raise
        self._cache.mark_complete(lock.id, manifest)
        return manifest

    def _install(self, lock: Lock, root: Path, building: int) -> None:
        def attempt(tools_day: datetime | None) -> None:
            # The day is for build tools. Each pin sees its locked files, and no later wheel.
            days = {pin.name: pin.visible_from for pin in lock.pins}
            for tool in build_tools.TOOLS:
                if own := days.get(tool):
                    days[tool] = tools_day and max(own, tools_day)
            # Not from a pylock.toml, for which uv downloads every wheel again each time.
            self._uv.run(
                *("pip", "sync", "--allow-empty-requirements", "-p", root, "lock.txt"),
                *limits(tools_day, days, lock.torch_backend),
                files={"lock.txt": lock.as_requirements(urls=True)},
                holding=[building],
            )

        build_tools.climb(lock.cutoff, attempt)

    def _check_room(self, lock: Lock) -> None:
        manifests = [manifest for manifest in self._cache.manifests().values() if manifest]
        here = {(one.name, one.version) for m in manifests for one in m.distributions}
        needed = _UNPACKED * sum(p.size for p in lock.pins if (p.name, p.version) not in here)
        free = shutil.disk_usage(self._cache.root).free
        if needed > free:
            raise MachineFault(
                f"The next environment needs about {needed / 1e9:.1f} GB, and the disk of "
                f"{self._cache.root} has {free / 1e9:.1f} GB free. Run `firstbad gc`, or make room."
            )


def _check_versions(lock: Lock, installed: list[contents.Distribution]) -> None:
    versions = {one.name: one.version for one in installed}
    for pin in lock.pins:
        got = versions.get(pin.name)
        if pin.hashes and (got is None or Version(got).public != Version(pin.version).public):
            raise Unbuildable(f"{pin} installs itself as {pin.name} {got or 'of another name'}")
