"""What is installed in a built environment, and whether it is still as it was built."""

import contextlib
import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from firstbad.model.repro import name_of

# Shipped by mistake in many wheels, and likely names for a repro's own files.
_STRAY_MODULES = {"test", "tests", "docs", "examples", "benchmarks", "scripts", "tools", "utils"}


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    modules: list[str]
    folders: list[str]
    """The top-level folders that it has files in."""
    size: int
    inode: int
    """Of its largest file. Environments that share this one share the distribution's disk."""
    linked: bool
    """False where the file system made uv copy it."""


def distributions(site: Path) -> list[Distribution]:
    return [_distribution(site, info) for info in sorted(site.glob("*.dist-info"))]


def release_of(info: Path) -> tuple[str, str]:
    """Read the name and version of a dist-info folder."""
    name, _, version = info.stem.rpartition("-")
    return name_of(name), version


def _distribution(site: Path, info: Path) -> Distribution:
    sizes = recorded_sizes(info)
    files = [path for path in sizes if not path.startswith(("..", f"{info.name}/"))]
    largest = site / max(files, key=sizes.__getitem__, default=info.name)
    folders = sorted({path.partition("/")[0] for path in files if "/" in path})
    stat = (largest if largest.is_file() else info / "METADATA").stat()
    (name, version), size = release_of(info), sum(sizes.values())
    return Distribution(
        name, version, top_modules(files), folders, size, stat.st_ino, stat.st_nlink > 1
    )


def files_of(site: Path, package: str) -> list[str]:
    """List the files that a distribution has below `site`."""
    own = (info for info in site.glob("*.dist-info") if release_of(info)[0] == package)
    paths = (Path(path) for info in own for path in recorded_sizes(info))
    return [str(path) for path in paths if not (path.is_absolute() or ".." in path.parts)]


def recorded_sizes(info: Path) -> dict[str, int]:
    with (info / "RECORD").open(newline="", encoding="utf-8", errors="replace") as record:
        rows = [row for row in csv.reader(record) if len(row) == 3]
    return {path: int(size) if size.isdigit() else 0 for path, _, size in rows}


def edited_before_install(site: Path) -> list[str]:
    """Name the distributions with a shared file that changed size after uv unpacked it."""
    records = {}
    for info in site.glob("*.dist-info"):
        with contextlib.suppress(FileNotFoundError):
            records[info] = (info / "METADATA").stat().st_mtime_ns, recorded_sizes(info)
    edited = []
    for info, (unpacked, sizes) in records.items():
        with contextlib.suppress(FileNotFoundError):
            for path, size in sizes.items():
                stat = os.stat(f"{site}/{path}")
                if stat.st_nlink > 1 and stat.st_mtime_ns > unpacked and 0 < size != stat.st_size:
                    # Of several wheels that ship one file, any may have written it.
                    shipped = (others.get(path) for _, others in records.values())
                    if {0, stat.st_size}.isdisjoint(shipped):
                        edited.append(release_of(info)[0])
                        break
    return edited


def top_modules(files: list[str]) -> list[str]:
    """List the outermost importable names among a distribution's files, below any namespace."""
    packages = {p.removesuffix("/__init__.py") for p in files if p.endswith("/__init__.py")}
    modules = {p.partition(".")[0] for p in files if "/" not in p and p.endswith((".py", ".so"))}
    for package in sorted(packages, key=len):
        if not any(package.startswith(f"{outer}/") for outer in modules):
            modules.add(package)
    return sorted(m.replace("/", ".") for m in modules if m.split("/")[0] not in _STRAY_MODULES)


def checksum(*folders: Path) -> int:
    """Sum what changes when a file is edited, added or removed. To be quick, it reads none."""
    stats = (stat for folder in folders for _, stat in _files(str(folder)))
    return sum(stat.st_mtime_ns + stat.st_size + stat.st_mode for stat in stats)


def edited_links(site: Path, since_ns: int) -> set[str]:
    """List the top-level names under which a file shared with uv's cache has been edited."""
    return {
        Path(path).relative_to(site).parts[0].partition(".")[0]
        for path, stat in _files(str(site))
        if stat.st_nlink > 1 and stat.st_mtime_ns >= since_ns
    }


def _files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [folder]
    while waiting:
        try:
            with os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        yield entry.path, entry.stat(follow_symlinks=False)
                    elif entry.name != "__pycache__":
                        waiting.append(entry.path)
        except (FileNotFoundError, PermissionError):
            continue  # the checksum then differs, which is the answer
