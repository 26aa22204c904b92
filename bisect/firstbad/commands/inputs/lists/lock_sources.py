"""Read where a lock has each of its packages from, and the overrides that it was made with."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from firstbad.environments.configured.for_poetry import with_login
from firstbad.environments.configured.places import is_public, local_route
from firstbad.model.packages.sources import Index, Route, Sources
from firstbad.model.repro import name_of

# How the public index and its mirrors lay out their files.
_PUBLIC_FILE = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/")


def of_uv_lock(table: dict[str, Any], folder: Path) -> Sources:
    def routes() -> Iterator[Route]:
        for package in table["package"]:
            name, source, version = package["name"], package["source"], package.get("version", "0")
            if "registry" in source:
                yield _from_index(name, version, source["registry"], folder)
            for key in source.keys() & {"editable", "directory", "path"}:
                yield local_route(name, folder / source[key], version)

    def rules(key: str) -> tuple[str, ...]:
        return tuple(
            one["name"]
            + (f"[{','.join(one['extras'])}]" if one.get("extras") else "")
            + one.get("specifier", "")
            + (f" ; {one['marker']}" if "marker" in one else "")
            for listed in table.get("manifest", {}).get(key, ())
            for one in listed.get("dependencies", [listed])
        )

    return _of(routes()) + Sources(constraints=rules("constraints"), overrides=rules("overrides"))


def of_pylock(table: dict[str, Any], folder: Path) -> Sources:
    def routes() -> Iterator[Route]:
        for package in table.get("packages", ()):
            name, version = package["name"], package.get("version", "0")
            files = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
            urls = tuple(
                one.get("url") or Path(os.path.abspath(folder / one["path"])).as_uri()
                for one in files
            )
            if path := (package.get("directory") or package.get("archive") or {}).get("path"):
                yield local_route(name, folder / path, version)
            elif "index" in package:
                yield _from_index(name, version, package["index"], folder)
            elif any(map(_PUBLIC_FILE.search, urls)):
                yield Route(name, version)
            elif urls:
                yield Route(name, version, files=urls)

    return _of(routes())


def of_plain_lock(table: dict[str, Any], folder: Path) -> Sources:
    """Read Poetry's lock, or PDM's, which names no index."""

    def routes() -> Iterator[Route]:
        for package in table.get("package") or table["packages"]:
            name, source = name_of(package["name"]), package.get("source", {})
            version, kind = package.get("version", "0"), source.get("type")
            if kind == "legacy":
                index = with_login(Index(source["url"], source.get("reference")), os.environ)
                yield _from_index(name, version, index.url, folder)
            elif kind in ("directory", "file"):
                yield local_route(name, folder / source["url"], version)
            elif "path" in package:
                yield local_route(name, folder / package["path"], version)
            elif not source:
                yield Route(name, version, usual="content-hash" in table.get("metadata", {}))

    return _of(routes())


def of_pipfile_lock(table: dict[str, Any], folder: Path) -> Sources:
    sources = table["_meta"].get("sources", ())
    urls = {one.get("name"): os.path.expandvars(one["url"]) for one in sources}

    def routes() -> Iterator[Route]:
        categories = (packages for key, packages in table.items() if key != "_meta")
        for word, about in (item for packages in categories for item in packages.items()):
            name, version = name_of(word), about.get("version", "0").lstrip("=")
            if path := about.get("path") or (
                "://" not in about.get("file", "://") and about["file"]
            ):
                yield local_route(name, folder / path, version)
            elif "version" in about and urls:
                url = urls[about["index"]] if "index" in about else next(iter(urls.values()))
                yield _from_index(name, version, url, folder)

    return _of(routes())


def _from_index(name: str, version: str, url: str, folder: Path) -> Route:
    if is_public(url):
        return Route(name, version, usual=True)
    if urlsplit(url).scheme in ("http", "https"):
        return Route(name, version, Index(url, flat=url.endswith(".html")))
    if not os.path.exists(path := folder / url.removeprefix("file://")):
        return Route(name, version, lost=f"its index {path} is not there")
    is_flat = path.is_file() or any(path.glob("*.whl")) or any(path.glob("*.tar.gz"))
    return Route(name, version, Index(path.resolve().as_uri(), flat=is_flat))


def _of(routes: Iterable[Route]) -> Sources:
    """An index that served the whole lock is also asked for the packages that the lock lacks."""
    found = tuple(routes)
    indexes = {route.index for route in found if route.has_releases}
    return Sources(routes=found, implied=tuple(filter(None, indexes)) if len(indexes) == 1 else ())
