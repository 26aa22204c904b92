"""`qualify`: is a candidate safe to release, or to adopt?"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Unpack

from packaging.version import Version

from firstbad.environments.uv import Unbuildable
from firstbad.errors import BadInput
from firstbad.indexes import without_credentials
from firstbad.options import ScriptOptions
from firstbad.probe.model import Probe
from firstbad.probe.requests import day_of
from firstbad.qualification.compare import compare
from firstbad.qualification.result import Qualification, Row
from firstbad.releases.model import Candidate, eligible, find
from firstbad.reports import qualification as documents
from firstbad.repro.catalog import catalog
from firstbad.repro.load import load_repros
from firstbad.repro.model import Repro
from firstbad.sources.named import candidate_named
from firstbad.text import typed_path
from firstbad.workspace import Workspace, open_workspace


def qualify(
    candidate: str | Path,
    *repros: str | Path,
    baseline: str | None = None,
    along: Sequence[str | Path] = (),
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
    html: str | Path | None = None,
    **options: Unpack[ScriptOptions],
) -> Qualification:
    """Compare a requirement, wheel, folder or git URL with a baseline release.

    Without `repros`, over all in the catalogue that depend on its package. `along` are further
    candidates (`--with`). `junit`, `markdown` and `html` are files to write.
    """
    own = bool(repros or options.get("command"))
    scripts = load_repros(_scripts(repros) if own else catalog().values(), options)
    wanted = [(junit, documents.junit), (markdown, documents.markdown), (html, documents.html)]
    outputs = [(_writable(path), render) for path, render in wanted if path]
    with open_workspace(options) as workspace:
        workspace.outputs += [Path(os.path.abspath(path)) for path, _ in outputs]
        named = [str(one) for one in (candidate, *([along] if isinstance(along, str) else along))]
        result = _qualify(named, baseline, scripts, not own, workspace)
        _write(outputs, result, scripts, workspace)
        return result


def _qualify(
    named: Sequence[str],
    baseline: str | None,
    scripts: Sequence[Repro],
    only_dependents: bool,
    workspace: Workspace,
) -> Qualification:
    candidates = []
    for text in named:
        try:
            candidates.append(candidate_named(text, workspace))
        except Unbuildable as failure:
            return Qualification(without_credentials(text), None, (), str(failure))
    packages = {candidate.package for candidate in candidates}
    if len(packages) < len(candidates):
        raise BadInput("--with names a package that is a candidate already.")
    if only_dependents:
        scripts = [one for one in scripts if packages & {one.package, *one.packages}]
        if not scripts:
            raise BadInput(
                f"No repro in the catalogue depends on {candidates[0].package}. Name your own."
            )
    baselines = _baselines(candidates, baseline, workspace)
    day = _day(candidates, workspace)
    waiting = list(scripts)

    def one_row(script: Repro) -> tuple[Row, list[Probe]]:
        workspace.listener.planned(2 * len(waiting))
        compared = compare(script, candidates, baselines, day, workspace)
        waiting.pop()
        return compared

    done = workspace.map(one_row, scripts)
    return Qualification(
        _label(candidates),
        _label(baselines),
        tuple(row for row, _ in done),
        warnings=tuple(workspace.warnings),
        probes=tuple(probe for _, probes in done for probe in probes),
    )


def _baselines(
    candidates: Sequence[Candidate], given: str | None, workspace: Workspace
) -> list[Candidate]:
    """What comes along is taken back too, or its own regression would look like a known bug."""
    main = candidates[0]
    if given:
        version = given.rpartition("==")[2]
        first = find(workspace.releases(main.package, version), version, "--baseline")
    elif previous := _previous(main, workspace):
        first = previous
    else:
        raise BadInput(f"{main.package} has no release before {main.version}. Pass --baseline.")
    return [first, *(_previous(one, workspace) or one for one in candidates[1:])]


def _previous(candidate: Candidate, workspace: Workspace) -> Candidate | None:
    try:
        releases = eligible(workspace.releases(candidate.package), pre=False)
    except BadInput:
        return None  # never released
    version = Version(candidate.version)
    # A local build may not have had its version raised yet.
    earlier = [
        release
        for release in releases
        if Version(release.version) < version
        or (candidate.wheel and Version(release.version) == Version(version.public))
    ]
    return next(reversed([release for release in earlier if not release.yanked] or earlier), None)


def _day(candidates: Sequence[Candidate], workspace: Workspace) -> datetime | None:
    return workspace.settings.as_of or max(filter(None, map(day_of, candidates)), default=None)


def _label(side: Sequence[Candidate]) -> str:
    return " with ".join(
        f"{one.package} {one.version}" + (f" (wheel {one.files[:8]})" if one.wheel else "")
        for one in side
    )


def _scripts(repros: Sequence[str | Path]) -> list[str | Path]:
    """A folder stands for the scripts in it."""
    found: list[str | Path] = []
    for repro in repros:
        found += sorted(Path(repro).glob("*.py")) or [repro]
    return found


def _writable(given: str | Path) -> Path:
    path = typed_path(given).absolute()
    existing = next(place for place in (path, *path.parents) if place.exists())
    if path.is_dir() or (existing != path and not existing.is_dir()):
        raise BadInput(f"Cannot write {given}: it is a folder, or its folder is a file.")
    if not os.access(existing, os.W_OK):
        raise BadInput(f"Cannot write {given}: permission denied.")
    return path


def _write(
    outputs: Sequence[tuple[Path, Callable[[documents.View], str]]],
    result: Qualification,
    scripts: Sequence[Repro],
    workspace: Workspace,
) -> None:
    folders = (workspace.settings.home, workspace.settings.cache)
    for path, render in outputs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render(documents.view(result, scripts, folders)), encoding="utf-8")
