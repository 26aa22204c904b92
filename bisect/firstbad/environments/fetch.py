"""Ask the indexes which releases a package has."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pypi_simple import (
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    ProjectPage,
    UnsupportedContentTypeError,
)

from firstbad.environments.indexes import Index
from firstbad.environments.pages import get_page
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.environments.versions import parse_version
from firstbad.model.candidate import Candidate
from firstbad.model.digests import digest
from firstbad.model.errors import MachineFault


def fetch_releases(package: str, uv: Uv, retry: bool = True) -> list[Candidate]:
    """List the releases, oldest first."""
    return _releases(package, (file for _, file in _all_files(package, uv, retry)))


def fetch_source(release: Candidate, uv: Uv) -> tuple[bytes, str | None]:
    """Download a source release. Returns the sha256 that the index has for it too."""
    for index, file in _all_files(release.package, uv, retry=True):
        if file.package_type == "sdist" and parse_version(file.version or "") == Version(
            release.version
        ):
            if index.url.startswith("file:"):
                folder = Path(
                    unquote(urlsplit(index.url).path), "" if index.flat else release.package
                )
                return (folder / file.filename).read_bytes(), None
            # An index's credentials are for its own host.
            is_own = urlsplit(file.url).hostname == urlsplit(index.url).hostname
            if got := get_page(
                release.package, file.url, index if is_own else Index(file.url), uv, True
            ):
                return got.content, file.digests.get("sha256")
    raise Unbuildable(f"{release.package} {release.version} has no source release")


def _all_files(package: str, uv: Uv, retry: bool) -> list[tuple[Index, DistributionPackage]]:
    """List a package's files. Like uv, trust the first index that has it."""
    config = uv.indexes
    indexes = [] if config.settings.get("no-index") else list(config.indexes)
    if not config.settings.get("no-index") and not any(index.default for index in indexes):
        indexes.append(Index(PYPI_SIMPLE_ENDPOINT))
    merge = config.settings.get("index-strategy", "first-index") != "first-index"
    files = []
    for index in indexes:
        files += [(index, file) for file in _files(package, index, uv, retry)]
        if files and not merge:
            break
    for index in config.links:
        files += [(index, file) for file in _files(package, index, uv, retry)]
    return files


def _files(package: str, index: Index, uv: Uv, retry: bool) -> list[DistributionPackage]:
    url = index.url if index.flat else f"{index.url.rstrip('/')}/{package}/"
    if url.startswith("file:"):
        files = _local_files(package, Path(unquote(urlsplit(url).path)))
    else:
        response = get_page(package, url, index, uv, retry)
        try:
            files = ProjectPage.from_response(response, package).packages if response else []
        except (ValueError, UnsupportedContentTypeError):
            raise MachineFault(f"{index} did not answer with a list of packages.") from None
    return [file for file in files if canonicalize_name(file.project or "") == package]


def _local_files(package: str, path: Path) -> list[DistributionPackage]:
    page = path if path.is_file() else path / "index.html"
    if page.is_file():
        return ProjectPage.from_html(package, page.read_bytes()).packages
    from html import escape

    # A folder has no hashes; size and time tell a rebuilt file from the old one.
    links = (
        f'<a href="x#stat={file.stat().st_size}-{file.stat().st_mtime_ns}">{escape(file.name)}</a>'
        for file in sorted(path.glob("*"))
    )
    return ProjectPage.from_html(package, "".join(links)).packages


def _releases(package: str, files: Iterable[DistributionPackage]) -> list[Candidate]:
    by_version: dict[Version, list[DistributionPackage]] = defaultdict(list)
    for file in files:
        if version := parse_version(file.version or ""):  # no installer can ask for the others
            by_version[version].append(file)
    return [_release(package, version, by_version[version]) for version in sorted(by_version)]


def _release(package: str, version: Version, files: list[DistributionPackage]) -> Candidate:
    times = [file.upload_time.astimezone(UTC) for file in files if file.upload_time]
    wheels = [file.filename.split("-") for file in files if file.filename.endswith(".whl")]
    tags = {f"{python}-{parts[-2]}" for parts in wheels for python in parts[-3].split(".")}
    return Candidate(
        package,
        str(version),
        date=min(times, default=None),
        yanked=all(file.is_yanked for file in files),
        requires_python=next(filter(None, map(_requires_python, files)), ""),
        wheel_pythons=tuple(sorted(tags)),
        files=digest(sorted((file.filename, sorted(file.digests.items())) for file in files))[:16],
    )


def _requires_python(file: DistributionPackage) -> str:
    try:
        return str(SpecifierSet(file.requires_python or ""))
    except InvalidSpecifier:
        return ""
