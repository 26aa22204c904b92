"""The exact contents of an environment."""

from __future__ import annotations

import functools
import platform
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from firstbad.digests import digest
from firstbad.environments.pythons import Python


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
        return (
            datetime.fromisoformat(self.uploaded) + timedelta(seconds=1) if self.uploaded else None
        )


@dataclass(frozen=True)
class Change:
    """A package that differs between two locks. None stands for absent."""

    package: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before and self.after:
            return f"{self.package} {self.before} -> {self.after}"
        return f"{self.package} {self.after or self.before} {'added' if self.after else 'removed'}"


@dataclass(frozen=True)
class Lock:
    python: Python
    pins: tuple[Pin, ...]
    cutoff: datetime | None
    """The day that it was resolved as of, which build tools start from too."""
    torch_backend: str | None = None

    @classmethod
    def parse(
        cls, pylock: str, python: Python, cutoff: datetime | None, torch_backend: str | None
    ) -> Lock:
        """From uv's pylock.toml, which names the files that fit this machine."""
        pins = tuple(map(_pin, tomllib.loads(pylock).get("packages", [])))
        return cls(python, pins, cutoff, torch_backend)

    @functools.cached_property
    def id(self) -> str:
        contents = [(pin.name, pin.version, pin.hashes) for pin in self.pins]
        return digest(self.python.version, sys.platform, platform.machine(), contents)[:16]

    @property
    def versions(self) -> dict[str, str]:
        return {pin.name: pin.version for pin in self.pins}

    def changes_to(self, other: Lock) -> Iterator[Change]:
        if self.python.version != other.python.version:
            yield Change("python", self.python.version, other.python.version)
        before, after = self.versions, other.versions
        for name in sorted(before | after):
            if before.get(name) != after.get(name):
                yield Change(name, before.get(name), after.get(name))

    def as_requirements(self, urls: bool = False) -> str:
        """A file for `uv pip sync`. Without `urls`, it names no host and no path."""
        lines = [f"# Python {self.python.version}, {sys.platform} {platform.machine()}"]
        for pin in self.pins:
            named = pin.requirement if urls else str(pin)
            lines.append(" ".join([named, *(f"--hash=sha256:{one}" for one in pin.hashes)]))
        return "\n".join(lines) + "\n"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"cutoff": self.cutoff and self.cutoff.isoformat()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Lock:
        pins = tuple(Pin(**pin | {"hashes": tuple(pin["hashes"])}) for pin in data["pins"])
        cutoff = data["cutoff"] and datetime.fromisoformat(data["cutoff"])
        return cls(Python(**data["python"]), pins, cutoff, data["torch_backend"])


def _pin(package: dict[str, Any]) -> Pin:
    sources = [package[kind] for kind in ("archive", "sdist") if kind in package]
    files = package.get("wheels") or sources
    hashes = sorted(
        file["hashes"]["sha256"] for file in files if "sha256" in file.get("hashes", {})
    )
    times = [file["upload-time"] for file in files if "upload-time" in file]
    commit = package.get("vcs", {}).get("commit-id")
    return Pin(
        package["name"],
        package.get("version", "0") + (f"+{commit}" if commit else ""),
        tuple(hashes),
        max(times).isoformat() if times else None,
        max((file.get("size", 0) for file in files), default=0),
        has_wheel="sdist" not in package or "wheels" in package,
        url=_url(package),
    )


def _url(package: dict[str, Any]) -> str | None:
    for kind in ("archive", "vcs", "directory"):
        if source := package.get(kind):
            url: str = source.get("url") or Path(source["path"]).absolute().as_uri()
            url = f"git+{url}@{source['commit-id']}" if kind == "vcs" else url
            inner = source.get("subdirectory")
            return f"{url}#subdirectory={inner}" if inner else url
    return None
