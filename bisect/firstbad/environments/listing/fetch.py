"""Ask the indexes which releases a package has."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC
from urllib.parse import urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version
from pypi_simple import DistributionPackage

from firstbad.environments.listing.files import Found, file_at, files_on, usual_files
from firstbad.environments.listing.holders import Holding, holder_of, holding_of, versions_in
from firstbad.environments.listing.pages import get_page
from firstbad.environments.listing.routing import stated_route
from firstbad.environments.listing.versions import parse_version
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.basics.digests import digest
from firstbad.model.basics.paths import path_of
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.sources import Index, Route


def fetch_releases(package: str, uv: Uv, retry: bool = True) -> list[Candidate]:
    """List the releases, oldest first."""
    return _releases(package, (file for _, file in _all_files(package, uv, retry)))


def fetch_source(release: Candidate, uv: Uv) -> tuple[bytes, str | None]:
    """Download a source release. Returns the sha256 that the index has for it too."""
    wanted = Version(release.version)
    for index, file in _all_files(release.package, uv, retry=True):
        if file.package_type == "sdist" and parse_version(file.version or "") == wanted:
            if file.url.startswith("file:") and index.is_local:
                return path_of(file.url).read_bytes(), None
            # An index's credentials are for its own host.
            is_own = urlsplit(file.url).hostname == urlsplit(index.url).hostname
            if got := get_page(release.package, file.url, index if is_own else Index(file.url), uv):
                return got.content, file.digests.get("sha256")
    raise Unbuildable(f"{release.package} {release.version} has no source release")


def _all_files(package: str, uv: Uv, retry: bool) -> Found:
    """List a package's files. A version that a lock has from elsewhere is listed from there."""
    config = uv.indexes
    main = stated_route(package, None, config)
    found = _by_route(main, package, uv, retry)
    for version in {one.version for one in config.routes if one.package == package} - {""}:
        route, locked = stated_route(package, version, config), parse_version(version)
        if _place(route) != _place(main):
            there = _by_route(route, package, uv, retry)
            found = [one for one in found if locked not in versions_in([one])]
            found += [one for one in there if locked in versions_in([one])]
    return found


def _place(route: Route | None) -> object:
    return route and (route.index or route.files or None)


def _by_route(route: Route | None, package: str, uv: Uv, retry: bool) -> Found:
    if route and route.index:
        return files_on(route.index, package, uv, retry)
    if route and route.files:
        return [(Index(url, flat=True), file_at(url, package)) for url in route.files]
    if (holder := holder_of(package, None, uv)) is None or holder not in uv.indexes.extras:
        return usual_files(package, uv, retry)
    held = files_on(holder, package, uv, retry)
    if not held or holding_of(held, package, uv) is Holding.OWN:
        return held
    taken = {Version(version.public) for version in versions_in(held)}
    return held + [one for one in usual_files(package, uv, retry) if not versions_in([one]) & taken]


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
