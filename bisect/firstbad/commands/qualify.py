"""`qualify`: is a candidate safe to release, or to adopt?"""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Unpack

from firstbad.commands import nightly
from firstbad.commands.inputs import keys
from firstbad.commands.inputs.catalog import catalog, scripts_in
from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.lists.projects import looks_like_a_folder, project_named
from firstbad.commands.inputs.load import load_repros
from firstbad.commands.inputs.text import writable
from firstbad.commands.options import Place, QualifyOptions
from firstbad.commands.parts.candidates import baselines_of, candidate_named
from firstbad.commands.parts.downstreams import (
    Downstream,
    caps_on,
    limits_on,
    load_downstream,
    read_downstreams,
    with_extras_of,
)
from firstbad.commands.parts.hints import Typed, tried
from firstbad.commands.parts.keeping import keep_qualification
from firstbad.commands.parts.wiring import Parts, wired
from firstbad.commands.parts.written import without_written
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.code.local_copy import without_local_copy
from firstbad.investigations.core.planner import day_of
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.suites.qualification import qualify_on
from firstbad.model.answers.qualification import Change, Qualification, QualificationStatus, Row
from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import BadInput
from firstbad.model.options import kinds
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Hint, Role
from firstbad.model.repro import Repro
from firstbad.reports import qualification as documents
from firstbad.reports.redact import Redactor

_OF_ONE_PROJECT = ("dependencies", "requirements", "group")


@checked
def qualify(
    candidate: str | Path,
    *repros: str | Path,
    baseline: str | None = None,
    along: Sequence[str | Path] = (),
    downstream: Place = None,
    new: bool = False,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
    html: str | Path | None = None,
    **options: Unpack[QualifyOptions],
) -> Qualification:
    """Compare a requirement, wheel, folder or git URL with a baseline release.

    Without `repros` or a `downstream` list, over all in the catalogue that depend on its package.
    `along` are further candidates (`--with`). With `new`, each release that has come since the
    last such run is judged. `junit`, `markdown` and `html` are files to write.
    """
    words = [str(word) for word in ([along] if isinstance(along, str | Path) else along)]
    if projects := [word for word in words if _is_the_users_project(word)]:
        options["dependencies"] = [*kinds.texts(options.get("dependencies") or ()), *projects]
    measures = keys.measures_among(options)
    if measures:
        options["compare"] = measures[0]
    named = [str(candidate), *(word for word in words if word not in projects)]
    own = bool(repros or options.get("command"))
    chosen = scripts_in(repros) if own else catalog().values()
    scripts = load_repros(chosen, options) if own or not downstream else []
    downstreams = read_downstreams(downstream) if downstream else []
    wanted = [(junit, documents.junit), (markdown, documents.markdown), (html, documents.html)]
    outputs = [(writable(path), render) for path, render in wanted if path]
    with wired("qualify", options) as parts:
        parts.written += [Path(os.path.abspath(path)) for path, _ in outputs]
        scripts = [without_written(script, parts.written) for script in scripts]
        for script in scripts:  # the candidate is looked up before any of them is planned
            parts.sources.add(script)
        # What says how to install the user's own command is not for other people's projects.
        shared = {k: v for k, v in options.items() if not (own and k in _OF_ONE_PROJECT)}
        job = _Job(parts, scripts, own or bool(downstream), downstreams, baseline, shared, measures)
        if new:
            asked = [f"{one.name} {one.command}" for one in scripts] + [d.name for d in downstreams]
            watch = nightly.Watch(parts, named[0], asked)
            result = watch.judge(lambda release: job.judge([release, *named[1:]]))
        else:
            result = job.judge(named)[0]
        if result.status is QualificationStatus.INCONCLUSIVE and result.rows:
            result = replace(result, hint=_hint(result, scripts, options))
        variables = [pair for script in scripts for pair in script.env]
        redactor = Redactor((parts.settings.home, parts.settings.cache), variables)
        shown = documents.public(result, redactor) if outputs else result
        for path, render in outputs:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(shown), encoding="utf-8")
        if new:
            watch.remember()  # only now that its findings have been written
        return result


@dataclass(frozen=True)
class _Job:
    parts: Parts
    scripts: Sequence[Repro]
    are_chosen: bool
    """If not, they are the catalogue, of which only some concern a candidate."""
    downstreams: Sequence[Downstream]
    baseline: str | None
    options: Mapping[str, Any]
    """Those that the downstreams get."""
    measures: Sequence[str]
    """Each `--compare`."""

    def judge(self, named: Sequence[str]) -> tuple[Qualification, dict[str, Session]]:
        """Qualify the first, with the others along. Also returns each repro's session."""
        parts, candidates = self.parts, []
        try:
            for text in named:
                candidates.append(candidate_named(text, parts))
        except Unbuildable as failure:
            return Qualification(without_credentials(text), None, (), str(failure)), {}
        scripts = self._concerned(candidates)
        own = (one for one in scripts if isinstance(one, Repro) and (one.projects or one.command))
        caps = [cap for one in own for cap in limits_on(parts.session(one).repro, candidates[0])]
        baselines = baselines_of(candidates, self.baseline, parts.releases, caps)
        day = parts.settings.as_of or max(filter(None, map(day_of, candidates)), default=None)
        sessions: dict[str, Session] = {}

        def row(number: int) -> Row:
            parts.listener.planned(2 * (len(scripts) - number))
            one = scripts[number]
            try:
                session = self._session(one, (candidates[0], baselines[0]), day)
            except Unbuildable as failure:
                return self._unbuildable(one.name, candidates[0], baselines[0], failure)
            work = functools.partial(
                qualify_on,
                candidates=candidates,
                baselines=baselines,
                is_required=isinstance(one, Repro) and not one.shipped,
            )
            sessions[one.name], found = self._by_each_measure(replace(session, as_of=day), work)
            return (
                replace(found, title=session.repro.title) if isinstance(one, Downstream) else found
            )

        rows = tuple(parts.tools.runner.scheduler.map(row, range(len(scripts))))
        if all(row.change is Change.UNTESTABLE for row in rows):
            parts.tools.record.raise_if_starved()
        record = parts.record(*(Repro(one.name) for one in scripts))
        result = Qualification(_label(candidates), _label(baselines), rows, **record)
        keep_qualification(parts, {name: one.repro for name, one in sessions.items()}, result)
        return result, sessions

    def _concerned(self, candidates: Sequence[Candidate]) -> list[Repro | Downstream]:
        packages = {candidate.package for candidate in candidates}
        if len(packages) < len(candidates):
            raise BadInput("--with names a package that is a candidate already.")
        scripts = [
            s for s in self.scripts if self.are_chosen or packages & {s.package, *s.packages}
        ]
        if not (scripts or self.downstreams):
            raise BadInput(
                f"No repro in the catalogue depends on {candidates[0].package}. Name your own."
            )
        return [*scripts, *self.downstreams]

    def _by_each_measure(
        self, session: Session, work: Callable[[Session], Row]
    ) -> tuple[Session, Row]:
        """Judge a repro once for each `--compare`. Its worst row stands, with all the measures."""
        tells = functools.partial(_tells, has_expect=bool(session.repro.expect))
        names: Sequence[str | None] = [*self.measures] or [session.repro.compare]
        found = []
        for name in names:
            own = replace(session, repro=replace(session.repro, compare=name))
            # Without GPUs it would take other branches, and be judged by those.
            used, row = in_a_fitting_setup(own, work, tells, lambda row: row.needs_real_gpus)
            found.append((replace(own, as_of=self.parts.settings.as_of), used, row))
        own, _, worst = min(
            found, key=lambda one: (not one[2].change.disqualifies, not one[2].tests_nothing)
        )
        worst = replace(worst, compared=tuple(one for *_, row in found for one in row.compared))
        for _, used, row in found:
            used.conclude(row.candidate, worst.change, worst.baseline.version, worst.detail)
        return own, worst

    def _session(
        self, one: Repro | Downstream, sides: tuple[Candidate, Candidate], day: datetime | None
    ) -> Session:
        """Get a repro ready for a candidate and its baseline.

        Raises Unbuildable for a downstream that cannot be had.
        """
        candidate = sides[0]
        if isinstance(one, Repro):
            session = self.parts.session(one)
            # The user asks in order to move that very pin.
            if one.projects and any(caps_on(session.repro, side) for side in sides):
                session = replace(session, repro=replace(session.repro, lifts_caps=True))
        else:
            try:
                session = self.parts.session(load_downstream(one, day, self.options, self.parts))
            except BadInput as error:  # one project's trouble must not end the others' runs
                raise Unbuildable(str(error)) from None
        repro, warn = with_extras_of(session.repro, candidate.package), self.parts.warnings.add
        session = replace(session, repro=repro)
        for cap in caps_on(repro, candidate):
            fate = (
                "That cap is lifted."
                if repro.lifts_caps
                else "In a downstream, `lift-cap` lifts that."
            )
            warn(f"{repro.name} requires {cap}, which rules out {candidate.version}. {fate}")
        if candidate.wheel and repro.command:
            return without_local_copy(session, candidate, "side")
        return session

    def _unbuildable(
        self, name: str, candidate: Candidate, baseline: Candidate, why: Exception
    ) -> Row:
        session = self.parts.session(Repro(name))
        self.parts.warnings.add(f"{name} was not tested: {why}")
        sides = (
            session.prober.unbuildable(one, Role.SEARCH, str(why)) for one in (baseline, candidate)
        )
        return Row(name, next(sides), next(sides))


def _tells(row: Row, has_expect: bool) -> bool:
    """Without `expect`, a repro that fails on both may only dislike its set-up."""
    has_passed = any(test.candidate == "pass" for test in row.tests)
    in_doubt = row.change is Change.STILL_FAILING and not (has_expect or has_passed)
    return has_passed or (row.change is not Change.UNTESTABLE and not in_doubt)


def _is_the_users_project(word: str) -> bool:
    """Whether a `--with` is this folder, or has extras. Any other folder is a candidate."""
    project = looks_like_a_folder(word) and project_named(word, Path.cwd())
    return bool(project and (project.extras or Path(project.folder) == Path.cwd()))


def _label(side: Sequence[Candidate]) -> str:
    return " with ".join(
        f"{one.package} {one.version}" + (f" (wheel {one.files[:8]})" if one.wheel else "")
        for one in side
    )


def _hint(result: Qualification, scripts: Sequence[Repro], options: Mapping[str, Any]) -> Hint:
    """Lead to the first row that is in doubt: to its cause, or for a downstream to its errors."""
    row = next((row for row in result.rows if row.may_be_worse or row.is_owed), result.rows[0])
    script = next((one for one in scripts if one.name == row.repro), None)
    if not script or row.candidate.candidate.wheel:
        home = {"home": options.get("home"), "repro": row.repro, "tests": row.by_tests}
        line = Typed(Repro(), None, home).line("results")
    else:
        real = {"device": "cuda", "gpu_memory": None} if row.needs_real_gpus else {}
        typed = Typed(script, None if script.command else script.origin, {**options, **real})
        ends = {"good": row.baseline.version, "bad": row.candidate.version}
        if row.candidate.evidence and row.baseline.outcome is row.candidate.outcome:
            line = typed.line(
                "run", package=row.candidate.package, version=ends["bad" if real else "good"]
            )
        else:
            line = typed.line("why", package=row.candidate.package, **ends)
    return Hint(tried(result.probes), line)
