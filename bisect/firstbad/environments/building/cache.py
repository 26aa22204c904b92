"""Built environments on disk, and keeping them within a limit."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from firstbad.environments.contents import Distribution
from firstbad.environments.downloads import Downloads
from firstbad.environments.flocks import try_lock
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.errors import MachineFault

_MANIFEST = "firstbad.json"


@dataclass(frozen=True)
class Manifest:
    """Written last: uv itself takes a half-installed environment for a whole one."""

    distributions: list[Distribution]
    checksum: int
    built_ns: int
    generation: int


class Cache:
    def __init__(self, root: Path, uv: Uv, warn: Callable[[str], None] = lambda _: None) -> None:
        self.root = root
        self.envs = root / "envs"
        self.bytecode = root / "bytecode"
        self.downloads = Downloads(root, uv.indexes)
        self._uv = uv
        self._warn = warn

    def lock_file(self, name: str, purpose: str) -> Path:
        """Name a lock: `use` guards against `gc`, `run` a rebuild, and `build` a second builder."""
        return self.root / "locks" / f"{name}.{purpose}"

    def manifest(self, name: str) -> Manifest | None:
        try:
            manifest = msgspec.json.decode(
                (self.envs / name / _MANIFEST).read_bytes(), type=Manifest
            )
        except (OSError, ValueError, msgspec.DecodeError):
            return None
        return manifest if manifest.generation == self.generation() else None

    def generation(self) -> int:
        try:
            return (self.root / "generation").stat().st_size
        except FileNotFoundError:
            return 0

    def mark_all_broken(self) -> None:
        """Retire every environment, also those being built, which may link to an edited file."""
        with (self.root / "generation").open("a") as file:
            file.write(".")

    def mark_complete(self, name: str, manifest: Manifest) -> None:
        (self.envs / name / _MANIFEST).write_bytes(msgspec.json.encode(manifest))

    def mark_used(self, name: str) -> None:
        os.utime(self.envs / name)

    def mark_broken(self, name: str) -> None:
        (self.envs / name / _MANIFEST).unlink(missing_ok=True)

    def manifests(self) -> dict[str, Manifest | None]:
        """List every environment, the longest unused first."""
        names = os.listdir(self.envs) if self.envs.is_dir() else []
        return {name: self.manifest(name) for name in sorted(names, key=self._last_used)}

    def trim(self, max_bytes: float, max_age: float | None = None) -> tuple[int, int]:
        """Remove idle environments, the longest unused first. Returns their count and bytes."""
        kept = self.manifests()
        before = left = size(kept.values())
        removed: list[Manifest | None] = []
        for name, manifest in list(kept.items()):
            stale = max_age is not None and time.time() - self._last_used(name) > max_age
            unwanted = stale or manifest is None or left > max_bytes or not max_bytes
            if unwanted and self.remove(name, unless_whole=manifest is None):
                removed.append(kept.pop(name))
                left = size(kept.values())
        whole = [manifest for manifest in kept.values() if manifest]
        if any(removed):
            self._drop_bytecode(min((manifest.built_ns for manifest in whole), default=None))
            self.downloads.plan_sweep()
        self.downloads.sweep({(one.name, one.version) for m in whole for one in m.distributions})
        return len(removed), before - left

    def forget_downloads(self, packages: Iterable[str]) -> None:
        """Make uv fetch these again. Environments that have them keep their own links."""
        if not (names := sorted(packages)):
            return
        if self.downloads.is_ours:
            with contextlib.suppress(MachineFault, Unbuildable):
                self._uv.run("cache", "clean", *names, variables={"UV_LOCK_TIMEOUT": "60"})
            return
        self._warn(
            f"A repro has edited files that are linked into {self.downloads.folder}. Mend that "
            f"with `uv cache clean {' '.join(names)}`. firstbad now uses its own cache."
        )
        self.downloads.leave_the_users()

    def _last_used(self, name: str) -> float:
        try:
            return (self.envs / name).stat().st_mtime
        except FileNotFoundError:
            return 0.0

    def remove(self, name: str, unless_whole: bool = False) -> bool:
        """Remove an environment if it is idle, and say whether it was."""
        use, build = self.lock_file(name, "use"), self.lock_file(name, "build")
        with try_lock(use) as idle, try_lock(build) as built:
            if not (idle and built) or (unless_whole and self.manifest(name)):
                return False
            self.mark_broken(name)
            shutil.rmtree(self.envs / name, ignore_errors=True)
            return True

    def _drop_bytecode(self, before_ns: int | None) -> None:
        """Remove the bytecode that is older than every environment, or all of it."""
        if before_ns is None:
            shutil.rmtree(self.bytecode, ignore_errors=True)
            return
        for folder, _, names in os.walk(self.bytecode):
            for path in (Path(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    if path.stat().st_mtime_ns < before_ns:
                        path.unlink()


def size(manifests: Iterable[Manifest | None]) -> int:
    """Count the bytes on disk, and what environments share only once."""
    installed = [one for manifest in manifests if manifest for one in manifest.distributions]
    # Some file systems number their files afresh, or not at all.
    shared = {(one.name, one.version, one.inode): one.size for one in installed if one.linked}
    return sum(shared.values()) + sum(one.size for one in installed if not one.linked)
