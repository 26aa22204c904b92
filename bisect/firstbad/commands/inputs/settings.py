"""Check the options that say where and how probes run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from firstbad.commands.inputs.catalog import clone, is_clone
from firstbad.commands.inputs.keys import read_one
from firstbad.commands.inputs.shared import SHARED
from firstbad.commands.inputs.text import nearest_existing, typed_path
from firstbad.model.errors import BadInput
from firstbad.model.options import kinds
from firstbad.model.settings import Settings


def read_settings(options: Mapping[str, Any]) -> Settings:
    read: dict[str, Any] = {
        "home": home_folder(options.get("home")),
        "cache": cache_folder(options.get("cache")),
        "writable": _writable(options.get("writable") or ()),
    }
    rows = (SHARED[one.name] for one in fields(Settings) if one.name not in read)
    given = (row for row in rows if options.get(row.name) is not None)
    # A script's unset variable, as in `--index-url "$URL"`, gives an empty word.
    given = (
        row for row in given if options[row.name] or row.kind not in (kinds.text, kinds.python)
    )
    read |= {row.name: read_one(options[row.name], row.kind, f"--{row.key}") for row in given}
    return Settings(**read)


def _writable(given: str | Path | Sequence[str | Path]) -> tuple[str, ...]:
    names = [given] if isinstance(given, str | Path) else given
    paths = sorted({os.path.realpath(typed_path(name)) for name in names if name})
    if "/" in paths:
        raise BadInput("--writable / would leave nothing of the sandbox. Pass --no-sandbox.")
    return tuple(paths)


def home_folder(home: str | Path | None) -> Path:
    # In a clone, an installed firstbad shares the store of `nox -s`, unless it has its own there.
    in_clone = is_clone(Path.cwd()) and not os.path.exists(".firstbad")
    return _folder("--home", home or clone() or ("." if in_clone else ".firstbad"))


def cache_folder(cache: str | Path | None) -> Path:
    return _folder("--cache", cache or user_cache_path("firstbad"))


def own_folders(options: Mapping[str, Any]) -> tuple[Path, ...]:
    """List where firstbad writes, which is never part of what it tests."""
    home = home_folder(options.get("home"))
    out = [Path(os.path.realpath(typed_path(options["out"])))] if options.get("out") else []
    return home / "results", home / "envs", cache_folder(options.get("cache")), *out


def _folder(flag: str, path: str | Path) -> Path:
    folder = Path(os.path.realpath(typed_path(path)))
    existing = nearest_existing(folder)
    if not existing.is_dir():
        raise BadInput(f"{flag}: {existing} is a file, not a folder.")
    return folder
