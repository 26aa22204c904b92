"""List the files that an index has of a package."""

import functools
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pypi_simple import (
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    Link,
    ProjectPage,
    RepositoryPage,
    UnsupportedContentTypeError,
)

from firstbad.environments.listing.pages import get_page
from firstbad.environments.uv import Uv
from firstbad.model.basics.paths import path_of
from firstbad.model.errors import MachineFault
from firstbad.model.packages.sources import Index
from firstbad.model.repro import name_of

Found = list[tuple[Index, DistributionPackage]]


def usual_files(package: str, uv: Uv, retry: bool) -> Found:
    """List them as uv would without routes or extras: from the first index that has the package."""
    config = uv.indexes
    merge = config.settings.get("index-strategy", "first-index") != "first-index"
    found: Found = []
    for index in _usual_indexes(uv):
        found += files_on(index, package, uv, retry)
        if found and not merge:
            break
    for index in (one for one in config.links if one not in config.extras):
        found += files_on(index, package, uv, retry)
    return found


def _usual_indexes(uv: Uv) -> list[Index]:
    config = uv.indexes
    indexes = [one for one in config.indexes if not one.explicit]
    if not any(index.default for index in config.indexes):
        indexes.append(Index(PYPI_SIMPLE_ENDPOINT))
    return [] if config.settings.get("no-index") else indexes


def usual_page(package: str, uv: Uv) -> bytes:
    """Return the first index's page as it is, which is far quicker to search than to parse."""
    for index in _usual_indexes(uv)[:1]:
        if not index.is_local and (page := get_page(package, _url(index, package), index, uv)):
            return page.content
    return b""


def _url(index: Index, package: str) -> str:
    return index.url if index.flat else f"{index.url.rstrip('/')}/{package}/"


def files_on(index: Index, package: str, uv: Uv, retry: bool) -> Found:
    url = _url(index, package)
    try:
        if index.is_local:
            files = _linked(package, _local_links(package, path_of(url)))
        elif not (response := get_page(package, url, index, uv, retry)):
            files = []
        elif "html" in (kind := response.headers.get("content-type", "text/html")):
            charset = re.search(r"charset=[\"']?([\w-]+)", kind)
            files = _linked(package, _links(response.content, response.url, charset and charset[1]))
        else:
            files = ProjectPage.from_response(response, package).packages
    except (ValueError, UnsupportedContentTypeError):
        raise MachineFault(f"{index} did not answer with a list of packages.") from None
    return [(index, file) for file in files if name_of(file.project or "") == package]


def file_at(url: str, package: str) -> DistributionPackage:
    return DistributionPackage.from_link(Link(path_of(url).name, url, {}), package)


def _linked(package: str, links: list[Link]) -> list[DistributionPackage]:
    return [
        replace(DistributionPackage.from_link(link, package), upload_time=_upload_time(link))
        for link in links
        if name_of(link.text).startswith(package)
    ]


def _upload_time(link: Link) -> datetime | None:
    try:
        moment = datetime.fromisoformat(link.get_str_attrib("data-upload-time") or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@functools.lru_cache(maxsize=4)  # a page of links is read for every package
def _links(page: bytes, url: str, charset: str | None = None) -> list[Link]:
    return RepositoryPage.from_html(page, url, charset).links


def _local_links(package: str, path: Path) -> list[Link]:
    page = path if path.is_file() else path / "index.html"
    if page.is_file():
        return _links(page.read_bytes(), page.as_uri())
    files = (file for file in sorted(path.glob("*")) if name_of(file.name).startswith(package))
    # A folder has no hashes; size and time tell a rebuilt file from the old one.
    return [
        Link(file.name, f"{file.as_uri()}#stat={file.stat().st_size}-{file.stat().st_mtime_ns}", {})
        for file in files
    ]
