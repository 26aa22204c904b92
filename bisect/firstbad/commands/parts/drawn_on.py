"""The sources that a command draws on: the user's, each repro's, and those of a search's ends."""

import json
import os
import threading
from dataclasses import asdict, replace
from pathlib import Path

import msgspec

from firstbad.commands.inputs.lists.requirements import read_rules
from firstbad.environments.configured import for_pip, for_poetry, for_uv
from firstbad.environments.configured.places import project_above
from firstbad.environments.indexes import RULES, Indexes, discover
from firstbad.environments.memos import MemoStore
from firstbad.environments.source.workspace import Workspace, route_to, workspace_at
from firstbad.environments.uv import Uv
from firstbad.model.basics.digests import digest
from firstbad.model.basics.text import without_credentials
from firstbad.model.packages.sources import Sources
from firstbad.model.repro import Repro


def configured(index_url: str | None) -> Indexes:
    """Read all that holds in the current folder."""
    here, workspace = Path.cwd(), workspace_at(Path.cwd())
    found = discover(index_url, os.environ, here, workspace.root if workspace else None)
    routes = tuple(workspace.routes(os.environ)) if workspace else ()
    return found.under(Sources(routes=routes) + _of_named_files(here))


def _of_named_files(folder: Path) -> Sources:
    """Read the files of constraints and overrides that variables and pip's settings name."""
    pips = (said.get("constraint", "") for said in for_pip.settings(os.environ, folder))
    found = Sources()
    for name in (os.environ.get("UV_CONSTRAINT") or " ".join(pips)).split():
        found += read_rules(name)
    for name in os.environ.get("UV_OVERRIDE", "").split():
        found += Sources(overrides=read_rules(name).constraints)
    for name in os.environ.get("UV_BUILD_CONSTRAINT", "").split():
        found += Sources(
            settings={"build-constraint-dependencies": [*read_rules(name).constraints]}
        )
    return found


class DrawnOn:
    """Gives each repro its own. `uv`, which lists releases and builds folders, has them all."""

    def __init__(self, uv: Uv, fetched: Path) -> None:
        """`fetched` is where other people's projects are."""
        self._uv, self._base, self._fetched = uv, uv.indexes, fetched
        self._of_repros: dict[str, Sources] = {}
        self._shared = Sources()
        self._changing = threading.Lock()

    def add(self, repro: Repro) -> None:
        own = repro.sources or Sources()
        if self._is_the_users(repro):
            folders = [*(one.folder for one in repro.projects), repro.folder or ".", "."]
            found = (workspace_at(Path(folder).absolute()) for folder in dict.fromkeys(folders))
            for workspace in dict.fromkeys(filter(None, found)):
                own += _of_project(workspace, repro.groups_and_extras)
                # A group often asks for its own project, with extras.
                if repro.group and (itself := route_to(workspace.project)):
                    own += Sources(routes=(itself,))
        with self._changing:
            self._of_repros[repro.origin] = own + self._of_repros.get(repro.origin, Sources())
            self._uv.indexes = self._uv.indexes.under(own)

    def add_folder(self, folder: Path) -> None:
        """Let the dependencies of a project that is about to be built come from its sources."""
        if not folder.is_relative_to(self._fetched) and (workspace := workspace_at(folder)):
            self._fill_in(_of_project(workspace, []))

    def remember(self, repro: Repro, store: MemoStore) -> None:
        """Store the indexes that an answer came from, without logins, for what goes on from it."""
        own = self._shared + self._of_repros.get(repro.origin, Sources())
        routes = tuple(route for route in own.routes if route.index)
        kept = Sources(own.indexes, own.links, {}, own.extras, routes, implied=own.implied)
        text = without_credentials(json.dumps(asdict(kept), default=str))
        store.set_memo(digest("sources", repro.origin), json.loads(text))

    def recall(self, repro: Repro, store: MemoStore) -> None:
        if kept := store.memo(digest("sources", repro.origin)):
            self._fill_in(msgspec.convert(kept, Sources))

    def _fill_in(self, found: Sources) -> None:
        """Share sources that are to change nothing of what is known."""
        known = {route.package for route in self._uv.indexes.routes}
        routes = tuple(route for route in found.routes if route.package not in known)
        searched = (replace(one, default=False) for one in found.indexes if not one.explicit)
        implied = (*searched, *found.links, *found.extras, *found.implied)
        self.share(Sources(routes=routes, implied=implied))

    def share(self, sources: Sources) -> None:
        """Add sources for every repro."""
        with self._changing:
            self._shared = sources + self._shared
            self._uv.indexes = self._uv.indexes.under(sources)

    def of(self, repro: Repro, instead: Sources | None = None) -> Indexes:
        """`instead` takes the place of the shared ones."""
        base = self._base if self._is_the_users(repro) else for_others(self._base)
        return base.under((instead or self._shared) + self._of_repros.get(repro.origin, Sources()))

    def _is_the_users(self, repro: Repro) -> bool:
        return not (repro.shipped or Path(repro.origin).is_relative_to(self._fetched))


def _of_project(workspace: Workspace, chosen: list[str]) -> Sources:
    found = Sources(routes=tuple(workspace.routes(os.environ, chosen)))
    here = project_above(Path.cwd())
    if here in (workspace.project, workspace.root, *workspace.members):
        return found  # the rest is configured already, below the user's variables
    found += for_uv.of_project(os.environ, workspace.project, workspace.root)
    return found + for_poetry.of_project(workspace.project, os.environ)


def for_others(indexes: Indexes) -> Indexes:
    """Give the catalogue and downstreams the user's indexes, and none of the project's rules."""
    return replace(
        indexes,
        settings={key: value for key, value in indexes.settings.items() if key not in RULES},
        extras=tuple(one for one in indexes.extras if not one.is_local),
        routes=tuple(one for one in indexes.routes if one.has_releases),
        constraints=(),
        overrides=(),
    )
