"""The exact contents of an environment."""

from __future__ import annotations

import functools
import platform
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firstbad.model.basics.digests import digest
from firstbad.model.basics.serial import Serial

if TYPE_CHECKING:
    from packaging.pylock import Package, Pylock


@dataclass(frozen=True)
class Python:
    version: str
    path: str

    @property
    def minor(self) -> int:
        return int(self.version.split(".")[1])


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    hashes: tuple[str, ...] = ()
    """The sha256 of each file that could be installed here."""
    uploaded: str | None = None
    """When the last of those files was, in ISO format."""
    size: int = 0
    """Of the download, where the index says."""
    has_wheel: bool = True
    url: str | None = None
    """Where it comes from, if not from an index."""

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"

    @property
    def requirement(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else str(self)

    @property
    def visible_from(self) -> datetime | None:
        """The earliest cutoff that admits all its files."""
        second = timedelta(seconds=1)
        return datetime.fromisoformat(self.uploaded) + second if self.uploaded else None


@dataclass(frozen=True)
class PackageChange:
    """A package that differs between two locks. None stands for absent."""

    package: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before and self.after:
            return f"{self.package} {self.before} -> {self.after}"
        return f"{self.package} {self.after or self.before} {'added' if self.after else 'removed'}"


@dataclass(frozen=True)
class Edit:
    """A file of an environment that is not as its wheel has it."""

    file: str
    """Its path from `site-packages`."""
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class Lock(Serial):
    python: Python
    pins: tuple[Pin, ...]
    cutoff: datetime | None
    """The day that it was resolved as of, which build tools start from too."""
    torch_backend: str | None = None
    edits: tuple[Edit, ...] = ()

    @classmethod
    def parse(
        cls, pylock: str, python: Python, cutoff: datetime | None, torch_backend: str | None
    ) -> Lock:
        """Read uv's pylock.toml, which names the files that fit this machine."""
        pins = tuple(map(pin_of, read_pylock(pylock).packages))
        return cls(python, pins, cutoff, torch_backend)

    @functools.cached_property
    def id(self) -> str:
        contents: list[object] = [(pin.name, pin.version, pin.hashes) for pin in self.pins]
        contents += [(edit.file, edit.content) for edit in self.edits]
        return digest(self.python.version, sys.platform, platform.machine(), contents)[:16]

    @property
    def versions(self) -> dict[str, str]:
        return {pin.name: pin.version for pin in self.pins}

    def without(self, names: Collection[str]) -> Lock:
        return replace(self, pins=tuple(pin for pin in self.pins if pin.name not in names))

    def changes_to(self, other: Lock) -> Iterator[PackageChange]:
        if self.python.version != other.python.version:
            yield PackageChange("python", self.python.version, other.python.version)
        before, after = self.versions, other.versions
        for name in sorted(before | after):
            if before.get(name) != after.get(name):
                yield PackageChange(name, before.get(name), after.get(name))

    def as_requirements(self, urls: bool = False) -> str:
        """Write a file for `uv pip sync`. Without `urls`, it names no host and no path."""
        lines = [f"# Python {self.python.version}, {sys.platform} {platform.machine()}"]
        lines += [f"# With a patch to {edit.file}" for edit in self.edits]
        for pin in self.pins:
            named = pin.requirement if urls else str(pin)
            lines.append(" ".join([named, *(f"--hash=sha256:{one}" for one in pin.hashes)]))
        return "\n".join(lines) + "\n"


def read_pylock(text: str) -> Pylock:
    import tomllib

    from packaging.pylock import Pylock

    table: dict[str, Any] = {"packages": [], **tomllib.loads(text)}
    for package in table["packages"]:
        if "sdist" in package:  # uv takes older names of archives, such as .tgz; packaging does not
            package["sdist"]["name"] = f"{package['name']}-{package.get('version', 0)}.tar.gz"
    return Pylock.from_dict(table)


def pin_of(package: Package) -> Pin:
    """Read one entry of a pylock.toml."""
    files = [*(package.wheels or filter(None, [package.archive or package.sdist]))]
    times = [file.upload_time for file in files if file.upload_time]
    commit = f"+{package.vcs.commit_id}" if package.vcs else ""
    return Pin(
        package.name,
        f"{package.version or 0}{commit}",
        tuple(sorted(file.hashes["sha256"] for file in files if "sha256" in file.hashes)),
        max(times).isoformat() if times else None,
        max((file.size or 0 for file in files), default=0),
        has_wheel=bool(package.wheels or not package.sdist),
        url=_url(package),
    )


def _url(package: Package) -> str | None:
    source = package.archive or package.vcs or package.directory
    if not source:
        return None
    url = getattr(source, "url", None) or Path(source.path or "").absolute().as_uri()
    if package.vcs:
        url = f"git+{url}@{package.vcs.commit_id}"
    return f"{url}#subdirectory={source.subdirectory}" if source.subdirectory else url
