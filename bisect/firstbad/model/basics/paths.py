"""The paths in URLs, and absolute paths as plain strings, where `pathlib` would be too slow."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit


def path_of(url: str) -> Path:
    return Path(unquote(urlsplit(url).path))


def is_below(path: str, folders: Iterable[str]) -> bool:
    """Whether a path is one of the folders, or in one."""
    return f"{path}/".startswith(tuple(f"{folder.rstrip('/')}/" for folder in folders))


def lineage(path: str) -> Iterator[str]:
    """List a path and then each folder above it, but for the root."""
    while path and path != "/":
        yield path
        path = path.rpartition("/")[0]
