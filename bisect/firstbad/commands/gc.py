"""`gc`: free disk."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.settings import read_settings
from firstbad.commands.options import Place
from firstbad.environments.building.cache import Cache, size
from firstbad.environments.children import Children
from firstbad.environments.hub.shelves import remove_downloads
from firstbad.environments.indexes import discover
from firstbad.environments.temporary import sweep
from firstbad.environments.uv import Uv
from firstbad.model.basics.serial import SCHEMA


@dataclass(frozen=True)
class Collection:
    removed: int
    freed_bytes: int
    kept: int
    kept_bytes: int
    results_bytes: int
    """Of the store and its logs, which stay."""

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self)}


@checked
def gc(
    *,
    max_disk: float | None = None,
    older_than: float | None = None,
    cache: Place = None,
    home: Place = None,
) -> Collection:
    """Remove built environments, but none that is in use and never a result.

    Those go that have not been used for `older_than` days, and then the longest unused until the
    rest fit in `max_disk` gigabytes. With neither, all go. Downloads from the Hub go by their
    age too, or with all else.
    """
    if max_disk is None:
        max_disk = 0 if older_than is None else float("inf")
    settings = read_settings({"home": home, "cache": cache, "max_disk": max_disk})
    sweep()
    uv = Uv(discover(None, os.environ, Path.cwd()), Children(), settings.cache)
    environments = Cache(settings.cache, uv)
    age = None if older_than is None else older_than * 86_400
    removed, freed = environments.trim(settings.max_bytes, age)
    if age is not None or not max_disk:
        freed += remove_downloads(settings.cache, age or 0)
    kept = environments.manifests()
    files = (
        Path(top, name) for top, _, names in os.walk(settings.home / "results") for name in names
    )
    return Collection(removed, freed, len(kept), size(kept.values()), sum(map(_size, files)))


def _size(file: Path) -> int:
    try:
        return file.lstat().st_size
    except OSError:  # another command has just removed it
        return 0
