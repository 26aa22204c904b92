"""The source of another project, in the cache: a commit of its repository, or a source release."""

import hashlib
import io
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from firstbad.environments import flocks
from firstbad.environments.source.git import Repository
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.basics.digests import digest
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import MachineFault
from firstbad.model.packages.candidate import Candidate


def of_commit(repository: Repository, commit: str, cache: Path, uv: Uv) -> Path:
    def check_out(tree: Path) -> None:
        repository.check_out(commit, tree)
        # This checkout stays, and its submodules were fetched by URLs that may have a password.
        for config in filter(Path.is_file, (tree / ".git").rglob("config")):
            config.write_text(without_credentials(config.read_text()))

    return _kept(digest(commit), cache, uv, check_out) / repository.subdirectory


def of_release(release: Candidate, cache: Path, uv: Uv) -> Path:
    """Download and unpack its source release. Raises Unbuildable if it has none."""

    def unpack(tree: Path) -> None:
        from firstbad.environments.listing.fetch import fetch_source

        content, sha256 = fetch_source(release, uv)
        if sha256 and hashlib.sha256(content).hexdigest() != sha256:
            raise MachineFault(f"The download of {release.package} {release.version} is damaged.")
        try:
            if zipfile.is_zipfile(io.BytesIO(content)):
                zipfile.ZipFile(io.BytesIO(content)).extractall(tree)
            else:
                with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                    archive.extractall(tree, filter="data")
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise Unbuildable(f"its source release cannot be unpacked: {error}") from None

    folder = _kept(digest(release.package, release.version, release.files), cache, uv, unpack)
    first, *others = sorted(folder.iterdir()) or [folder]
    return first if first.is_dir() and not others else folder


def _kept(identity: str, cache: Path, uv: Uv, lay_out: Callable[[Path], None]) -> Path:
    return flocks.make_once(cache / "sources" / identity[:32], lay_out, uv.children.pause)
