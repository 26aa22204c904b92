"""Find which of pip's extra indexes and folders a package belongs to.

pip pools them with the default index, so that a stranger's higher version wins. uv trusts the
first that has a package, so that a few old copies, as on PyTorch's index, hide all its other
releases. Here the files decide: an extra is passed over only for what it has merely copied.
"""

import contextlib
from enum import StrEnum

from packaging.version import Version
from pypi_simple import DistributionPackage

from firstbad.environments.listing.files import Found, files_on, usual_files, usual_page
from firstbad.environments.listing.versions import device_of, parse_version
from firstbad.environments.uv import Uv
from firstbad.model.basics.digests import digest, file_digest
from firstbad.model.basics.paths import path_of
from firstbad.model.packages.sources import Index


class Holding(StrEnum):
    OWN = "own"
    """Any package of that name on the usual indexes is another project."""
    MORE = "more"
    """The same project, with builds or releases that the usual indexes lack."""
    COPIES = "copies"


def holder_of(package: str, version: str | None, uv: Uv) -> Index | None:
    """Return the index to take it from, or None where uv's own search finds the right one."""
    config, wanted = uv.indexes, parse_version(version or "")
    if wanted and wanted.local:
        for index in (*config.extras, *(one for one in config.indexes if one.explicit)):
            if wanted in versions_in(_held(index, package, uv)):
                return index
    is_hidden = False
    for index in config.extras:
        if not (held := _held(index, package, uv)):
            continue
        holding = holding_of(held, package, uv)
        has_it = not wanted or wanted in {Version(one.public) for one in versions_in(held)}
        if holding is Holding.OWN or (holding is Holding.MORE and has_it):
            return index
        is_hidden |= _is_searched(index, uv)
    return next((index for index, _ in _usual(package, uv)), None) if is_hidden else None


def holding_of(held: Found, package: str, uv: Uv) -> Holding:
    """Compare an extra's files with the usual indexes', once for each state of them."""
    is_searched = _is_searched(held[0][0], uv)
    files = sorted((file.filename, file.digests) for _, file in held)
    key = digest(files, [*map(str, uv.indexes.indexes)], is_searched)
    path = uv.cache and uv.cache / "holdings" / key[:32]
    if path and path.is_symlink():
        return Holding(path.readlink().name)
    hashes = [file.digests.get("sha256", "").encode() for _, file in held]
    page = usual_page(package, uv) if all(hashes) else b""
    if page and all(one in page for one in hashes):
        holding = Holding.COPIES
    else:
        holding = _compared(held, _usual(package, uv), is_searched)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path.symlink_to(holding)  # made in one step, so no other command reads half of it
    return holding


def _compared(held: Found, usual: Found, is_searched: bool) -> Holding:
    hashes = {file.filename: file.digests.get("sha256") for _, file in usual}
    builds = [one for one in held if device_of(one[1].version or "")]
    twins = (file for _, file in held if hashes.get(file.filename))
    if not (usual and (builds or any(_sha256(one) == hashes[one.filename] for one in twins))):
        return Holding.OWN
    # A build that merely lies on this machine is taken only where it is asked for by name.
    counted = held if is_searched else [one for one in held if one not in builds]
    return Holding.COPIES if versions_in(counted) <= versions_in(usual) else Holding.MORE


def versions_in(found: Found) -> set[Version]:
    return set(filter(None, (parse_version(file.version or "") for _, file in found)))


def _sha256(file: DistributionPackage) -> str | None:
    if "sha256" in file.digests or not file.url.startswith("file:"):
        return file.digests.get("sha256")
    return file_digest(path_of(file.url))


def _is_searched(index: Index, uv: Uv) -> bool:
    return index in (*uv.indexes.searched, *uv.indexes.all_links)


def _held(index: Index, package: str, uv: Uv) -> Found:
    return uv.once((index, package), lambda: files_on(index, package, uv, retry=True))


def _usual(package: str, uv: Uv) -> Found:
    key = (uv.indexes.indexes, uv.indexes.links, package)
    return uv.once(key, lambda: usual_files(package, uv, retry=True))
