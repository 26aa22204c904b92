"""What a project says of its own dependencies' sources, with the rest of its uv workspace."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from firstbad.environments.children import Children
from firstbad.environments.configured import for_poetry, for_uv
from firstbad.environments.configured.places import (
    in_the_format_of,
    is_set,
    project_above,
    read_toml,
    tool_table,
)
from firstbad.environments.indexes import Indexes
from firstbad.environments.uv import Unbuildable, Uv
from firstbad.model.errors import BadInput, MachineFault
from firstbad.model.packages.sources import Route
from firstbad.model.repro import name_of


@dataclass(frozen=True)
class Workspace:
    project: Path
    root: Path
    members: tuple[Path, ...] = ()
    """Empty for a project that stands alone."""

    def routes(self, variables: Mapping[str, str], chosen: Collection[str] = ()) -> list[Route]:
        """List where it has its packages come from, with `chosen` extras and groups.

        Like uv, follow its folders to their own sources.
        """
        found = list(filter(None, map(route_to, self.members)))
        waiting = list(dict.fromkeys([self.project, self.root, *self.members]))
        for folder in waiting:
            for route in self._stated_in(folder, variables, chosen):
                found.append(route)
                if route.folder and Path(route.folder) not in waiting:
                    waiting.append(Path(route.folder))
        return found

    def _stated_in(
        self, folder: Path, variables: Mapping[str, str], chosen: Collection[str]
    ) -> Iterator[Route]:
        path = folder / "pyproject.toml"
        with in_the_format_of("uv", path):
            table = tool_table(path, "uv") or {}
            is_off = table.get("no-sources") or is_set(variables.get("UV_NO_SOURCES"))
            if table.get("sources") and not is_off:
                declared = for_uv.of_variables(variables, Path.cwd())
                declared += for_uv.of_table(table, folder)
                declared += for_uv.of_files(variables, folder, self.root)[0]
                yield from for_uv.routes_of(table, folder, declared.indexes, chosen)
        yield from for_poetry.of_project(folder, variables).routes


def workspace_at(folder: Path) -> Workspace | None:
    """Find the project that a folder is in, and ask uv for its workspace."""
    if not (project := project_above(folder)):
        return None
    tables = (tool_table(up / "pyproject.toml", "uv") for up in (project, *project.parents))
    if not any(isinstance(table, dict) and "workspace" in table for table in tables):
        return Workspace(project, project)
    uv, there = Uv(Indexes(), Children()), f"--project={project}"
    try:
        root = Path(uv.run("workspace", "dir", there).rstrip("\n"))
        members = uv.run("workspace", "list", "--paths", there).splitlines()
    except (MachineFault, Unbuildable) as error:
        raise BadInput(f"The workspace of {project} cannot be read: {error}.") from None
    return Workspace(project, root, tuple(map(Path, members)))


def route_to(folder: Path) -> Route | None:
    """Return the route to a project, if its pyproject.toml names it."""
    about = (read_toml(folder / "pyproject.toml") or {}).get("project")
    name = about.get("name") if isinstance(about, dict) else None
    return Route(name_of(name), folder=str(folder)) if isinstance(name, str) else None
