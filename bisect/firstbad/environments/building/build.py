"""From a lock to an environment that is whole, and unchanged since it was built."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from packaging.version import Version

from firstbad.environments import contents, flocks
from firstbad.environments.building.cache import Cache, Manifest
from firstbad.environments.listing.routing import indexes_of
from firstbad.environments.resolving import build_tools
from firstbad.environments.uv import Unbuildable, Uv, limits
from firstbad.model.basics.digests import digest
from firstbad.model.errors import MachineFault
from firstbad.model.packages.lock import Lock, Pin

_UNPACKED = 2
"""Wheels take about twice their download once they are unpacked."""
_MODEST = 200e6
"""Bytes that may be downloaded on a guess, and without a look at the free disk."""

# The instruments come by PYTHONPATH, which a shell script may overwrite and `python -I` ignores.
_HOOK = "firstbad.pth"
_HOOK_CODE = (
    "import os, sys; ours = os.environ.get('FIRSTBAD_INSIDE'); "
    "ours and ours not in sys.path and sys.path.insert(0, ours)\n"
)


@dataclass
class Environment:
    root: Path
    site: Path
    bytecode: Path
    distributions: dict[str, contents.Distribution]
    is_exposed: bool = False
    """Set while a program may write to it. Each file is then looked at afterwards."""
    edited: bool = False
    """Once its use has ended: whether its files changed meanwhile."""

    @property
    def python(self) -> Path:
        return self.root / "bin" / "python"


class Builder:
    def __init__(self, cache: Cache, uv: Uv, max_bytes: float) -> None:
        self._cache = cache
        self._uv = uv
        self._max_bytes = max_bytes
        self._as_built: set[tuple[str, int]] = set()
        """The builds that this command has made or looked through."""

    @contextlib.contextmanager
    def use(self, lock: Lock, on_install: Callable[[], None]) -> Iterator[Environment]:
        """Build an environment if need be, and keep it from `gc` until the block ends."""
        cache, root, site = self._cache, self._cache.envs / lock.id, self._site(lock)
        with contextlib.ExitStack() as held:
            held.enter_context(self._lock(lock.id, "use", shared=True))
            with self._lock(lock.id, "build") as building:
                manifest = cache.manifest(lock.id)
                usable = (root / "bin" / "python").exists() and (site / _HOOK).exists()
                is_known = manifest and (lock.id, manifest.built_ns) in self._as_built
                if not (manifest and usable and (is_known or self._unchanged(lock, manifest))):
                    on_install()
                    manifest = self._build(lock, building)
                held.enter_context(self._lock(lock.id, "run", shared=True))
            cache.mark_used(lock.id)
            installed = {one.name: one for one in manifest.distributions}
            environment = Environment(root, site, cache.bytecode, installed)
            try:
                yield environment
            finally:
                environment.edited = environment.is_exposed and not self._unchanged(lock, manifest)

    def prefetch(self, lock: Lock) -> bool:
        """Build it unless that takes a large download or a compiler, and say if it is built."""
        if self._cache.manifest(lock.id):
            return True
        missing = self._missing(lock)
        if not all(pin.has_wheel for pin in missing) or sum(p.size for p in missing) >= _MODEST:
            return False
        with self._lock(lock.id, "use", shared=True), self._lock(lock.id, "build") as building:
            if not self._cache.manifest(lock.id):
                self._build(lock, building)
        return True

    def discard(self, lock: Lock) -> None:
        """Remove an environment that will not be needed again, unless it is in use."""
        self._cache.remove(lock.id)

    def _lock(self, name: str, purpose: str, shared: bool = False) -> AbstractContextManager[int]:
        return flocks.lock(self._cache.lock_file(name, purpose), shared, self._uv.children.pause)

    def _site(self, lock: Lock) -> Path:
        return self._cache.envs / lock.id / "lib" / f"python3.{lock.python.minor}" / "site-packages"

    def _checksum(self, lock: Lock) -> int:
        return contents.checksum(self._site(lock), self._cache.envs / lock.id / "bin")

    def _unchanged(self, lock: Lock, manifest: Manifest) -> bool:
        """Whether it is as built. If not, retire it and whatever it shared the edit with."""
        site = self._site(lock)
        if self._checksum(lock) == manifest.checksum:
            self._as_built.add((lock.id, manifest.built_ns))
            return True
        self._cache.mark_broken(lock.id)
        if edited := contents.edited_links(site, manifest.built_ns):
            self._cache.forget_downloads(
                one.name for one in manifest.distributions if edited & {*one.folders, *one.modules}
            )
            self._cache.mark_all_broken()
        return False

    def _build(self, lock: Lock, building: int) -> Manifest:
        self._cache.mark_broken(lock.id)
        with self._lock(lock.id, "run"):  # never from under a probe
            shutil.rmtree(self._cache.envs / lock.id, ignore_errors=True)
        with self._first_to_download(lock):
            self._check_room(lock)
            manifest = self._fill(lock, building)
        self._cache.trim(self._max_bytes)
        return manifest

    @contextlib.contextmanager
    def _first_to_download(self, lock: Lock) -> Iterator[None]:
        """Wait for other builders that miss the same wheels, or each uv would download its own."""
        with contextlib.ExitStack() as held:
            # In one order everywhere, so that no two builders wait for each other.
            for name in sorted(digest(pin.name, pin.version) for pin in self._missing(lock)):
                held.enter_context(self._lock(name, "download"))
            yield

    def _fill(self, lock: Lock, building: int) -> Manifest:
        cache, root, site = self._cache, self._cache.envs / lock.id, self._site(lock)
        generation = cache.generation()
        try:
            self._install(lock, root, building)
            # By a repro that is still running, or whose command was killed before it could look.
            if edited := contents.edited_before_install(site):
                cache.forget_downloads(edited)
                shutil.rmtree(root)
                self._install(lock, root, building)
            (site / _HOOK).write_text(_HOOK_CODE)
            installed = contents.distributions(site)
            _check_versions(lock, installed)
            for edit in lock.edits:
                _write(site / edit.file, edit.content)
            # File times tick more coarsely than the clock, so the mark is taken from a file.
            (root / "pyvenv.cfg").touch()
            built_ns = min((root / "pyvenv.cfg").stat().st_mtime_ns, time.time_ns())
            manifest = Manifest(installed, self._checksum(lock), built_ns, generation)
            cache.mark_complete(lock.id, manifest)
            self._as_built.add((lock.id, built_ns))
        except BaseException:
            shutil.rmtree(root, ignore_errors=True)
            raise
        return manifest

    def _install(self, lock: Lock, root: Path, building: int) -> None:
        uv = self._uv.using(indexes_of(replace(lock, edits=()), self._uv))
        files = {"lock.txt": lock.as_requirements(urls=True)}
        if routed := {route.package for route in uv.indexes.routes} & lock.versions.keys():
            files["pyproject.toml"] = uv.indexes.as_project(routed)

        def attempt(tools_day: datetime | None, *flags: str) -> None:
            # uv starts its Python, which would run the .pth files of an attempt that broke off.
            shutil.rmtree(root, ignore_errors=True)
            self._uv.run("venv", "--no-project", "-p", lock.python.path, root, holding=[building])
            # The day is for build tools. Each pin sees its locked files, and no later wheel.
            days = {pin.name: pin.visible_from for pin in lock.pins}
            for tool in build_tools.TOOLS:
                if own := days.get(tool):
                    days[tool] = tools_day and max(own, tools_day)
            # Not from a pylock.toml, for which uv downloads every wheel again each time.
            uv.run(
                *("pip", "sync", "--allow-empty-requirements", "-p", str(root), *files),
                "--link-mode=hardlink",  # uv prefers reflinks, whose sharing no `stat` shows
                *limits(tools_day, days, lock.torch_backend),
                *flags,
                files=files,
                holding=[building],
            )

        if all(pin.has_wheel and pin.hashes for pin in lock.pins):
            with contextlib.suppress(MachineFault, Unbuildable):  # uv lacks one of them
                return attempt(lock.cutoff, "--offline")
        return build_tools.climb(lock.cutoff, attempt)

    def _missing(self, lock: Lock) -> list[Pin]:
        """List what no built environment has, and so may need a download."""
        manifests = [manifest for manifest in self._cache.manifests().values() if manifest]
        here = {(one.name, one.version) for m in manifests for one in m.distributions}
        return [pin for pin in lock.pins if (pin.name, pin.version) not in here]

    def _check_room(self, lock: Lock) -> None:
        needed = _UNPACKED * sum(pin.size for pin in self._missing(lock))
        if needed <= _MODEST:
            return
        for folder in (self._cache.root, self._cache.downloads.folder):
            free = shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free
            if needed > free:
                raise MachineFault(
                    f"The next environment needs about {needed / 1e9:.1f} GB, and the disk of "
                    f"{folder} has {free / 1e9:.1f} GB free. Run `firstbad gc`, or make room."
                )


def _write(path: Path, content: bytes) -> None:
    """Make it a new file. The installed one is shared with other environments and uv's cache."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def _check_versions(lock: Lock, installed: list[contents.Distribution]) -> None:
    versions = {one.name: one.version for one in installed}
    for pin in lock.pins:
        got = versions.get(pin.name)
        if pin.hashes and (got is None or Version(got).public != Version(pin.version).public):
            raise Unbuildable(f"{pin} installs itself as {pin.name} {got or 'of another name'}")
