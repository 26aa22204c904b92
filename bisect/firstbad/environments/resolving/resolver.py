"""Resolve each request once, and remember its lock."""

import json
import platform
import re
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from packaging.requirements import Requirement

from firstbad.environments.indexes import Indexes
from firstbad.environments.listing.routing import file_for, routed, routes_for, stated_route
from firstbad.environments.memos import BUILD_FAILURE_LIFETIME, LISTING_LIFETIME, Memos, expiring
from firstbad.environments.pythons import Pythons
from firstbad.environments.resolving.resolve import Request, at_url, resolve, version_of
from firstbad.environments.resolving.rules import applying, ruled
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.basics.digests import digest
from firstbad.model.basics.text import without_credentials
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock
from firstbad.model.packages.sources import Route
from firstbad.model.repro import name_of
from firstbad.model.stand_ins import BUILT_WITH_CUDA

_NAMED = re.compile(
    r"\b(?:depends on|require|versions? of|only|build|Because|because) `?"
    r"(?!(?:there|only|all|you|no|the|we|of|it)\b)([A-Za-z][\w.-]*\w)"
)


@dataclass(frozen=True)
class Resolver:
    uv: Uv
    pythons: Pythons
    torch_backend: str | None
    memos: Memos
    warn: Callable[[str], None]
    build: Callable[[str], Candidate]
    """Makes the wheel of a project's folder."""
    indexes: Callable[[], Indexes]
    """Those of its repro, which grow as the ends of a search are read."""
    released: Callable[[Candidate], str | None] = lambda _: None
    """Names the package whose releases the user asks about, even if the project has its folder."""
    _asking: dict[str, threading.Lock] = field(default_factory=dict)
    _answers: dict[str, dict[str, Any]] = field(default_factory=dict)

    def lock(self, request: Request, candidate: Candidate, quiet: bool = False) -> Lock:
        """Resolve a request, with one answer for the whole command. Raises Unbuildable.

        uv can route only what is asked for directly. So a routed package is asked for once it has
        proved to be needed, and until then an empty one stands in for it.
        """
        request, indexes = ruled(request, self.indexes())
        uv = self.uv.using(indexes)
        asked = applying(request.requirements, request.python)
        lines = (*asked, *request.overrides, *request.constraints)
        placed = {name_of(line) for line in lines if _has_url(line)}
        pinned = {name_of(one): v for one in (*asked, *request.overrides) if (v := version_of(one))}
        versions = {pin.name: pin.version for pin in request.keep} | pinned
        stated = {
            name
            for name in {route.package for route in indexes.routes if route.leads_away} - placed
            if stated_route(name, versions.get(name), indexes)
        }
        routes: dict[str, Route] = {}
        met = set(placed)

        def route(names: set[str]) -> bool:
            new = routes_for({name: versions.get(name) for name in sorted(names - met)}, uv)
            name = self.released(candidate) or ""
            if name in new and name in pinned and not new[name].has_releases:
                del new[name]
                self.warn(
                    f"The project takes {name} from a folder or a URL. The releases that are "
                    "tested are those that the index has under that name."
                )
            has_changed = bool(new or (names & stated) - met)
            met.update(names)
            routes.update(new)
            return has_changed

        route(set(map(name_of, asked)))
        while True:
            own = self.uv.using(routed(indexes, routes.values()))
            pending = tuple(sorted(stated - met))
            memo = self._memo(replace(self._led(request, routes), pending=pending), candidate, own)
            lock = Lock.from_dict(memo["lock"]) if "lock" in memo else None
            needed = lock.versions if lock else map(name_of, _NAMED.findall(memo["reason"]))
            if not route(set(needed)):
                break
        if not quiet:
            for warning in memo["warnings"]:
                self.warn(warning)
        if not lock:
            raise Unbuildable(memo["reason"])
        for installed in (lock.without(BUILT_WITH_CUDA), lock):
            self.uv.resolved[installed.id] = own.indexes
        return lock

    def _led(self, request: Request, routes: Mapping[str, Route]) -> Request:
        """Ask for the packages that come from a URL or a folder."""
        urls = {name: self._url(one, request) for name, one in routes.items() if not one.index}
        overrides = (
            at_url(line, urls[name_of(line)]) if name_of(line) in urls else line
            for line in request.overrides
        )
        direct = (f"{name} @ {url}" for name, url in urls.items())
        return replace(
            request, requirements=(*request.requirements, *direct), overrides=tuple(overrides)
        )

    def _url(self, route: Route, request: Request) -> str:
        if route.lost:
            raise Unbuildable(f"{route.package} is the project's own, and {route.lost}")
        if not route.folder:
            return route.url or file_for(route, request.python.minor)
        wheel = self.build(route.folder)
        if wheel.package != route.package:
            raise Unbuildable(f"{route.folder} holds {wheel.package}, and not {route.package}")
        return str(wheel.wheel)

    def _memo(self, request: Request, candidate: Candidate, uv: Uv) -> dict[str, Any]:
        machine, identity = (sys.platform, platform.machine()), uv.indexes.identity
        key = digest("lock", asdict(request), candidate.files, identity, machine)
        with self._asking.setdefault(key, threading.Lock()):
            if key not in self._answers:
                self._answers[key] = self._answer(key, request, candidate, uv)
        return self._answers[key]

    def _answer(self, key: str, request: Request, candidate: Candidate, uv: Uv) -> dict[str, Any]:
        # Only the public index is trusted to answer as it did for an earlier command. What is
        # behind a URL can change too, but for the candidate's wheel, which is named by content.
        own = candidate.wheel or "@"
        lines = (*request.requirements, *request.overrides, *request.constraints)
        has_urls = any("@" in one and not one.endswith(own) for one in lines)
        settled = uv.indexes.public and not has_urls
        if (settled or self.memos.offline) and (known := self.memos.recall(key)):
            return known
        warnings: list[str] = []
        memo: dict[str, Any]
        try:
            memo = {"lock": resolve(request, uv, warnings.append).to_dict()}
        except Unbuildable as failure:
            memo = {"reason": str(failure)}
            if failure.failed_build:
                memo |= expiring(BUILD_FAILURE_LIFETIME)
        if request.cutoff and request.cutoff > datetime.now(UTC):
            memo |= expiring(LISTING_LIFETIME)
        memo["warnings"] = warnings
        self.memos.store.set_memo(key, json.loads(without_credentials(json.dumps(memo))))
        return memo


def _has_url(requirement: str) -> bool:
    return "@" in requirement and bool(Requirement(requirement).url)
