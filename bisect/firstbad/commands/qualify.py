"""`qualify`: is a candidate safe to release, or to adopt?"""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from packaging.version import Version

from firstbad.commands.inputs.candidates import candidate_named
from firstbad.commands.inputs.catalog import catalog
from firstbad.commands.inputs.load import load_repros
from firstbad.commands.inputs.settings import own_folders
from firstbad.commands.inputs.text import writable
from firstbad.commands.options import ScriptOptions
from firstbad.commands.wiring import Parts, wired
from firstbad.environments.releases import Releases
from firstbad.environments.uv import Unbuildable
from firstbad.environments.versions import eligible, find
from firstbad.investigations.planner import day_of
from firstbad.investigations.qualification import qualify_on
from firstbad.investigations.setups import in_a_fitting_setup
from firstbad.model.candidate import Candidate
from firstbad.model.errors import BadInput
from firstbad.model.qualification import Change, Qualification, Row
from firstbad.model.repro import Repro
from firstbad.model.text import without_credentials
from firstbad.reports import qualification as documents
from firstbad.reports.redact import Redactor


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
    outputs = [(writable(path), render) for path, render in wanted if path]
    with wired("qualify", options) as parts:
        named = [candidate, along] if isinstance(along, str) else [candidate, *along]
        # What the command writes is never part of what it tests.
        left_out = [*own_folders(options), *(Path(os.path.abspath(path)) for path, _ in outputs)]
        candidates = []
        try:
            for text in map(str, named):
                candidates.append(candidate_named(text, parts, left_out))
        except Unbuildable as failure:
            result = Qualification(without_credentials(text), None, (), str(failure))
        else:
            result = _qualify(candidates, baseline, scripts, own, parts)
        variables = [pair for script in scripts for pair in script.env]
        redactor = Redactor((parts.settings.home, parts.settings.cache), variables)
        for path, render in outputs:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(documents.public(result, redactor)), encoding="utf-8")
        return result


def _qualify(
    candidates: list[Candidate], baseline: str | None, scripts: list[Repro], own: bool, parts: Parts
) -> Qualification:
    packages = {candidate.package for candidate in candidates}
    if len(packages) < len(candidates):
        raise BadInput("--with names a package that is a candidate already.")
    if not own:
        scripts = [one for one in scripts if packages & {one.package, *one.packages}]
        if not scripts:
            raise BadInput(
                f"No repro in the catalogue depends on {candidates[0].package}. Name your own."
            )
    baselines = _baselines(candidates, baseline, parts.releases)
    day = parts.settings.as_of or max(filter(None, map(day_of, candidates)), default=None)

    def row(number: int) -> Row:
        parts.ledger.listener.planned(2 * (len(scripts) - number))
        planner = replace(parts.planner(scripts[number]), as_of=day)

        def tells(row: Row) -> bool:
            """Without `expect`, a repro that fails on both may only dislike its set-up."""
            in_doubt = row.change is Change.STILL_FAILING and not planner.repro.expect
            return row.change is not Change.UNTESTABLE and not in_doubt

        work = functools.partial(qualify_on, candidates=candidates, baselines=baselines)
        return in_a_fitting_setup(planner, work, tells)[1]

    rows = tuple(parts.ledger.scheduler.map(row, range(len(scripts))))
    if all(row.change is Change.UNTESTABLE for row in rows):
        parts.ledger.raise_if_starved()
    return Qualification(_label(candidates), _label(baselines), rows, **parts.record(*scripts))


def _baselines(candidates: list[Candidate], given: str | None, known: Releases) -> list[Candidate]:
    """Go back a release, also for what comes along, or its regression would look old."""
    main = candidates[0]
    if given:
        version = given.rpartition("==")[2]
        first = find(known.of(main.package, version), version, "--baseline")
    elif previous := _previous(main, known):
        first = previous
    else:
        raise BadInput(f"{main.package} has no release before {main.version}. Pass --baseline.")
    return [first, *(_previous(one, known) or one for one in candidates[1:])]


def _previous(candidate: Candidate, known: Releases) -> Candidate | None:
    try:
        releases = eligible(known.of(candidate.package), pre=False)
    except BadInput:
        return None  # never released
    version = Version(candidate.version)
    # A local build may not have had its version raised yet.
    same = Version(version.public) if candidate.wheel else None
    earlier = [r for r in releases if Version(r.version) < version or Version(r.version) == same]
    return next(reversed([release for release in earlier if not release.yanked] or earlier), None)


def _label(side: Sequence[Candidate]) -> str:
    return " with ".join(
        f"{one.package} {one.version}" + (f" (wheel {one.files[:8]})" if one.wheel else "")
        for one in side
    )


def _scripts(repros: Sequence[str | Path]) -> list[str | Path]:
    """Replace each folder by the scripts in it."""
    found: list[str | Path] = []
    for repro in repros:
        found += sorted(Path(repro).glob("*.py")) or [repro]
    return found
