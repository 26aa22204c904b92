"""List a package's releases, from the index or from the last time that it was asked."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from firstbad.environments.listing.routing import routes_for
from firstbad.environments.listing.versions import find
from firstbad.environments.memos import LISTING_LIFETIME, Memos
from firstbad.environments.uv import Uv
from firstbad.model.basics.digests import digest
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.sources import Index


@dataclass(frozen=True)
class Releases:
    uv: Uv
    memos: Memos
    warn: Callable[[str], None]
    needs_dates: bool = True
    """False where the user has fixed one date for all."""

    def of(
        self, package: str, *naming: str | None, similar: Iterable[str] = (), fresh: bool = False
    ) -> list[Candidate]:
        """List them, oldest first. Unless `fresh`, a recent list that has `naming` is reused."""
        config = self.uv.indexes
        routes = (one for one in config.routes if one.package == package)
        config = replace(config, routes=tuple(one for one in routes if one.index or one.files))
        holder = self._folder_with(package)
        key = digest("releases", package, [*config.identity, *map(str, filter(None, [holder]))])
        memo = self.memos.store.memo(key)
        known = [Candidate.from_dict(one) for one in memo["releases"]] if memo else []
        recent = memo and not fresh and time.time() - memo["time"] < LISTING_LIFETIME
        trusted = config.public and not holder and not self.memos.rerun
        if not (recent and trusted and _has(known, naming)):
            known = self._fetch(package, key, known)
        if not known:
            raise BadInput(f"The index has no package {package}.{did_you_mean(package, similar)}")
        if self.needs_dates and not any(release.date for release in known):
            self.warn(
                f"The index has no upload times for {package}, so each of its releases gets "
                "today's versions of the other packages, not those of its own date."
            )
        return known

    def _folder_with(self, package: str) -> Index | None:
        """Find a folder among pip's that is its source, and that the indexes' identity lacks."""
        config = self.uv.indexes
        folders = tuple(one for one in config.extras if one.is_local)
        only = self.uv.using(replace(config, extras=folders, routes=()))
        route = routes_for({package: None}, only).get(package)
        return route.index if route and route.index in folders else None

    def _fetch(self, package: str, key: str, known: list[Candidate]) -> list[Candidate]:
        from firstbad.environments.listing.fetch import fetch_releases
        from firstbad.environments.listing.pages import Unreachable

        try:
            releases = fetch_releases(package, self.uv, retry=not known)
        except Unreachable:
            if not known:
                raise
            self.memos.offline = True
            self.warn(f"The index cannot be reached; using the stored list of {package} releases.")
            return known
        if releases:
            listed = [release.to_dict() for release in releases]
            self.memos.store.set_memo(key, {"time": time.time(), "releases": listed})
        return releases


def _has(releases: list[Candidate], versions: Iterable[str | None]) -> bool:
    try:
        return all(find(releases, version, "") for version in versions if version)
    except BadInput:
        return False
