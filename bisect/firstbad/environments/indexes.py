"""The user's package indexes, read from where uv's users configure them.

Only what says where packages are and how to get in is kept. Whatever changes which versions are
chosen (overrides, constraints, dates, strategies) is dropped.
"""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firstbad.model.errors import BadInput
from firstbad.model.text import without_credentials

_KEPT_SETTINGS = (
    "allow-insecure-host", "cache-dir", "concurrent-downloads", "http-proxy", "https-proxy",
    "index-strategy", "keyring-provider", "native-tls", "no-index", "no-proxy", "offline",
    "python-downloads", "python-install-mirror", "system-certs",
)  # fmt: skip
_KEPT_INDEX_SETTINGS = ("authenticate", "cache-control", "ignore-error-codes")


@dataclass(frozen=True)
class Index:
    url: str
    name: str | None = None
    default: bool = False
    flat: bool = False
    """A folder or a page of files, as for --find-links."""
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return without_credentials(self.url)


@dataclass(frozen=True)
class Indexes:
    indexes: tuple[Index, ...] = ()
    """In order of priority. Without a default one, uv's own comes last."""
    links: tuple[Index, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def public(self) -> bool:
        """Whether only uv's own index is in use, whose files never change."""
        return not (self.indexes or self.links)

    @property
    def identity(self) -> list[str]:
        return [*map(str, self.indexes + self.links), self.settings.get("index-strategy", "")]

    def uv_settings(self) -> dict[str, Any]:
        def entry(index: Index) -> dict[str, Any]:
            named = {"name": index.name} if index.name else {}
            form = "flat" if index.flat else "simple"
            return {"url": index.url, "default": index.default, "format": form, **named}

        return {
            **self.settings,
            "index": [entry(index) | dict(index.settings) for index in self.indexes],
            "find-links": [index.url for index in self.links],
        }


def discover(index_url: str | None, variables: Mapping[str, str], folder: Path) -> Indexes:
    """Find the indexes: by the flag, then variables, then the project's, user's, system's files."""
    found = [Index(_located(index_url, folder), default=True)] if index_url else []
    found += _from_variables(variables, folder)
    links = [_link(url, folder) for url in variables.get("UV_FIND_LINKS", "").split(",") if url]
    settings: dict[str, Any] = {}
    if strategy := variables.get("UV_INDEX_STRATEGY"):
        settings["index-strategy"] = strategy
    for path, table in _files(variables, folder):
        try:
            table = table | table.get("pip", {})
            found += _from_table(table, path.parent)
            links += [_link(url, path.parent) for url in table.get("find-links", [])]
            if "cache-dir" in table:
                table["cache-dir"] = str(path.parent / os.path.expanduser(table["cache-dir"]))
        except (KeyError, TypeError, AttributeError):
            raise BadInput(f"{path}: its index settings are not in uv's format.") from None
        settings = {key: table[key] for key in _KEPT_SETTINGS if key in table} | settings
    by_name = {index.name or index.url: index for index in reversed(found) if not index.default}
    extra = [index for index in found if by_name.get(index.name or index.url) is index]
    default = [index for index in found if index.default][:1]
    return Indexes(tuple(extra + default), tuple(links), settings)


def _from_variables(variables: Mapping[str, str], folder: Path) -> Iterator[Index]:
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        for word in variables.get(name, "").split():
            label, url = word.split("=", 1) if re.match(r"[\w.-]+=", word) else (None, word)
            yield Index(_located(url, folder), label, name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"))


def _from_table(table: Mapping[str, Any], folder: Path) -> Iterator[Index]:
    for entry in table.get("index", []):
        # An explicit index serves only the packages that a project's own sources pin to it.
        if not entry.get("explicit"):
            url, name = _located(entry["url"], folder), str(entry.get("name", "")) or None
            kept = {key: entry[key] for key in _KEPT_INDEX_SETTINGS if key in entry}
            yield Index(url, name, entry.get("default", False), entry.get("format") == "flat", kept)
    for url in table.get("extra-index-url", []):
        yield Index(_located(url, folder))
    if "index-url" in table:
        yield Index(_located(table["index-url"], folder), default=True)


def _link(url: str, folder: Path) -> Index:
    return Index(_located(url, folder), flat=True)


def _located(url: str, folder: Path) -> str:
    if re.match(r"(https?|file)://", url):
        return url
    path = folder / os.path.expanduser(url)
    if not path.is_dir():
        raise BadInput(f"The index {without_credentials(url)} is neither a URL nor a folder.")
    return path.resolve().as_uri()


def _files(variables: Mapping[str, str], folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    if named := variables.get("UV_CONFIG_FILE"):
        yield folder / named, _table(folder / named) or {}
        return
    if variables.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes"):
        return
    user = Path(variables.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    system = [*(variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    for places in (
        [up / name for up in (folder, *folder.parents) for name in ("uv.toml", "pyproject.toml")],
        [user / "uv" / "uv.toml"],
        [Path(place, "uv", "uv.toml") for place in system],
    ):
        for path in places:
            if (table := _table(path)) is not None:
                yield path, table
                break


def _table(path: Path) -> dict[str, Any] | None:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError:
        return None
    except ValueError as error:
        if path.name == "pyproject.toml":
            return None  # uv, too, goes on past a project file that it cannot read
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    if path.name != "pyproject.toml":
        return table
    return tools.get("uv") if isinstance(tools := table.get("tool"), dict) else None
