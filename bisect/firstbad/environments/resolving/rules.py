"""Apply a project's constraints and overrides to a request.

What a request pins outright wins over them, or a constrained package could not be bisected.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from packaging.requirements import Requirement

from firstbad.environments.indexes import Indexes
from firstbad.environments.resolving.resolve import Request, version_of
from firstbad.model.packages.lock import Python
from firstbad.model.repro import name_of


def applying(requirements: Iterable[str], python: Python) -> list[str]:
    """Keep those whose markers hold on this machine, for a Python."""
    here = {"python_version": f"3.{python.minor}", "python_full_version": python.version}
    return [
        line
        for line in requirements
        if ";" not in line or not (marker := Requirement(line).marker) or marker.evaluate(here)
    ]


def ruled(request: Request, indexes: Indexes) -> tuple[Request, Indexes]:
    """Return the request with the rules that hold for it, and the settings likewise."""
    scoped = indexes.settings.get("override-dependencies", ())
    excluded = indexes.settings.get("exclude-dependencies", ())
    if not (indexes.constraints or indexes.overrides or scoped or excluded):
        return request, indexes
    asked: dict[str, list[str]] = {}
    for line in applying(request.requirements, request.python):
        asked.setdefault(name_of(line), []).append(line)
    pinned = {
        name: lines
        for name, lines in asked.items()
        if any(version_of(line) or Requirement(line).url for line in lines)
    }
    kept = {pin.name: pin.version for pin in request.keep}
    own = set(map(name_of, request.overrides))

    def holds(rule: str) -> bool:
        name = name_of(rule)
        admits = name not in kept or Requirement(rule).specifier.contains(kept[name], True)
        return admits and name not in pinned and name not in own

    def overriding(rules: Iterable[str]) -> tuple[str, ...]:
        """An override that gives way still lifts what other packages require."""
        lines: list[str] = []
        for rule in (rule for rule in rules if name_of(rule) not in own):
            name = name_of(rule)
            lines += [rule] if holds(rule) and rule != name else asked.get(name, [name])
        return tuple(dict.fromkeys(lines))

    constraints = tuple(filter(holds, applying(indexes.constraints, request.python)))
    overrides = overriding(applying(indexes.overrides, request.python))
    settings: dict[str, Any] = dict(indexes.settings)
    if scoped:
        settings["override-dependencies"] = [
            {**one, "dependencies": [*overriding(one["dependencies"])]} for one in scoped
        ]
    if excluded:
        settings["exclude-dependencies"] = [one for one in excluded if not _is_among(one, pinned)]
    limiting = (rule for rule in (*constraints, *overrides) if rule != name_of(rule))
    return replace(
        request,
        constraints=(*request.constraints, *constraints),
        overrides=(*request.overrides, *overrides),
        rules=tuple(rule for rule in limiting if name_of(rule) not in pinned),
    ), replace(indexes, settings=settings)


def _is_among(excluded: object, names: Mapping[str, object]) -> bool:
    return isinstance(excluded, str) and name_of(excluded) in names
