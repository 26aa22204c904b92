"""The sources of one end of a search, in a form that can stand beside the other end's.

A search mixes the two ends' packages, so what an end says of its indexes is kept as a route for
each version that it has. Its constraints are for that end alone.
"""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.commands.inputs.lists.requirements import read_requirements
from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import Request, version_of
from firstbad.environments.resolving.resolver import Resolver
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.mixtures.sides import Side
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import WholeEnvironment
from firstbad.model.packages.lock import Lock
from firstbad.model.packages.sources import Route, Sources
from firstbad.model.repro import name_of

_OF_A_PROJECT = ("uv.lock", "poetry.lock", "pylock.toml", "Pipfile.lock", "requirements.txt")


def beside(environment: Path) -> Sources:
    """Find the indexes in the project's lists, since an environment does not record its own."""
    found = Sources()
    near = [environment.absolute().parent] if environment.is_dir() else []
    for folder in dict.fromkeys([*near, Path.cwd()]):
        for path in filter(Path.is_file, (folder / name for name in _OF_A_PROJECT)):
            with contextlib.suppress(BadInput):  # the user has not named it
                found += read_requirements(path).sources
    routes = tuple(route for route in found.routes if route.index or route.files)
    return replace(found, settings=_for_all(found), routes=routes, constraints=(), overrides=())


def settled(side: Side, own: Sources, resolver: Resolver) -> tuple[Side, Sources]:
    """Return an end with its builds and constraints spelled out, and what the search is to know.

    The `resolver` has the end's `own` sources, and not the other end's.
    """
    pinned = {name_of(line): version for line in side.requirements if (version := version_of(line))}
    routes = [*own.routes, *(Route(name, version) for name, version in pinned.items())]
    limits = [rule for rule in own.constraints if name_of(rule) not in pinned]
    default = next((replace(one, default=False) for one in own.indexes), None)
    lines = [*side.requirements]
    if default or own.extras or limits:
        try:
            lock = _resolved(side, resolver)
        except Unbuildable:
            lines += limits  # the probe will say why
        else:
            versions, used = lock.versions, resolver.uv.resolved[lock.id].routes
            by_name = {route.package: route.index for route in used}
            indexes = {p.name: by_name.get(p.name, default) for p in lock.pins if not p.url}
            routes[:0] = [Route(name, versions[name], one) for name, one in indexes.items() if one]
            lines = [_as_built(line, versions.get(name_of(line), "")) for line in lines]
            lines += [rule for rule in limits if name_of(rule) in versions]
    return replace(side, requirements=tuple(lines)), Sources(
        links=own.links,
        settings=_for_all(own),
        extras=own.extras,
        routes=tuple(routes),
        overrides=tuple(map(name_of, own.overrides)),  # so that each end's own version holds
        implied=(*own.implied, *filter(None, [default])),
    )


def _for_all(sources: Sources) -> dict[str, Any]:
    return {key: value for key, value in sources.settings.items() if key != "no-index"}


def _resolved(side: Side, resolver: Resolver) -> Lock:
    near = side.python_minor or OWN.minor
    python = next(resolver.pythons.choices(side.requires_python, [], near), OWN)
    request = Request(side.requirements, python, side.cutoff, (), resolver.torch_backend)
    return resolver.lock(request, WholeEnvironment.named("given"), quiet=True)


def _as_built(line: str, version: str) -> str:
    """Name the build that a pin gets, such as 2.3.0+cu121 for 2.3.0."""
    asked = version_of(line)
    return line.replace(f"=={asked}", f"=={version}", 1) if asked and "+" in version else line
