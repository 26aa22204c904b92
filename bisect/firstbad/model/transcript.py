"""All the lines of one stream or one series, however many, as compressed pages beside the store.

A page is named by its digest and never changes, so runs that print the same share their pages.
"""

import hashlib
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from firstbad.model.errors import MachineFault

STDOUT, STDERR = "stdout", "stderr"
PAGES = "pages"
"""The name of their folder: among a run's logs at first, and then beside the store."""


@dataclass(frozen=True)
class Transcript:
    stream: str
    rank: int | None
    """None for what no rank's Python wrote."""
    lines: int
    pages: tuple[str, ...] = ()
    rest: str = ""
    """The lines after those of the pages."""
    is_cut: bool = False
    """Whether some of it was lost."""

    def texts(self, folder: str) -> Iterator[str]:
        """Read it piece by piece. Each is whole lines, with no line end after the last."""
        for page in self.pages:
            yield read_page(Path(folder, page))
        if self.rest:
            yield self.rest


def write_page(folder: Path, text: str) -> str:
    """Return its name."""
    data = text.encode()
    path = folder / hashlib.sha256(data).hexdigest()[:32]
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.urandom(4).hex()}.partial")
        partial.write_bytes(zlib.compress(data, 1))
        partial.replace(path)
    return path.name


def read_page(path: Path) -> str:
    try:
        return zlib.decompress(path.read_bytes()).decode()
    except (OSError, zlib.error) as error:
        raise MachineFault(
            f"Cannot read the saved output {path}: {error}. Remove it, and run the command again."
        ) from None
