"""`why`: from a symptom to its cause."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from packaging.requirements import Requirement

from firstbad.commands.culprit import about_the_rebuilt
from firstbad.commands.inputs.keywords import checked
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.inputs.posted.report import Report, load_report
from firstbad.commands.inputs.settings import read_settings
from firstbad.commands.inputs.snapshot import TooLarge
from firstbad.commands.options import Place, WhyOptions
from firstbad.commands.parts.confirming import confirmation
from firstbad.commands.parts.hints import Typed
from firstbad.commands.parts.keeping import keep_culprits
from firstbad.commands.parts.needs import missing_packages, own_environments, with_what_it_needs
from firstbad.commands.parts.reported import explain_report
from firstbad.commands.parts.sides import End, read_end
from firstbad.commands.parts.wiring import Parts, wired
from firstbad.commands.parts.written import patch_file, without_written, write_patch
from firstbad.environments.listing.versions import eligible
from firstbad.investigations.code.proof import find_patch
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures import circumstances
from firstbad.investigations.mixtures.circumstances import Known
from firstbad.investigations.why import steps
from firstbad.investigations.why.cures import expect_upgrade, with_upgrades
from firstbad.investigations.why.explain import explain
from firstbad.investigations.why.sizes import turned
from firstbad.model.answers.culprits import Explanation
from firstbad.model.basics.dates import end_of
from firstbad.model.errors import BadInput
from firstbad.model.options import kinds
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.repro import Repro, name_of

_OF_A_PROJECT = (".venv", "uv.lock", "poetry.lock", "requirements.txt")


@checked
def why(
    repro: Place = None,
    *,
    issue: Place = None,
    good: End | None = None,
    bad: End | None = None,
    in_env: Place = None,
    patch: Place = None,
    budget: float | str | None = None,
    **options: Unpack[WhyOptions],
) -> Explanation:
    """Find the package, the release and the definitions behind a fault, and what cures it.

    Each end is a release or an environment as `culprit` takes it, and may be left out. `in_env` is
    the environment in which it broke, and `as_of` the day. `issue` (`--from`) is the file of a bug
    report, which says what the other arguments do not. `patch` is a file for the diff that cures
    the first bad release, which is searched for within `budget`.
    """
    out = patch_file(patch)
    report, script = _loaded(issue, repro, options)
    script = without_written(script, [out])
    if script.package and script.package not in script.packages:
        script = replace(script, dependencies=(*script.dependencies, script.package))
    with wired("why", options, learn=True, trusted=script.trusted) as parts:
        parts.written += filter(None, [out])
        session = parts.session(script)
        ends = {"good": good or script.good, "bad": in_env or bad or script.bad}
        if not (session.repro.dependencies or ends["bad"] or report):
            ends["bad"] = _own_environment(script)
        known = _what_is_known(parts, session.repro, ends, "--in-env" if in_env else "--bad")
        session, result, missing = _find_the_cause(parts, session, known, report)
        result = _with_the_code(session, result, kinds.duration(budget) if budget else None)
        write_patch(parts, out, result.patch)
        session, result, fixes = with_upgrades(session, result)
        result = replace(result, **parts.record(script))
        typed = Typed(script, repro, {"issue": issue, **options})
        if not result.status.located:
            return replace(result, hint=typed.after_why(result, ends, missing))
        if not keep_culprits(parts, session.repro, result, str(session.oracle), fixes):
            return result
        confirm = confirmation(parts, session.repro)
        return replace(result, next=typed.towards_a_report(), confirm=confirm)


def _loaded(issue: Place, repro: Place, options: Mapping[str, Any]) -> tuple[Report | None, Repro]:
    """Load it in miniature if its folder has a model that is too large to be copied."""
    try:
        report = load_report(issue, repro, options) if issue else None
        return report, report.repro if report else load_repro(repro, options)
    except TooLarge:
        if options.get("miniature") is not None or not read_settings(options).allow_miniatures:
            raise
    report, script = _loaded(issue, repro, {**options, "miniature": True})
    said = turned(script.name, "its model is too large to be copied for each probe")
    return report, replace(script, notes=(*script.notes, said))


def _what_is_known(
    parts: Parts, repro: Repro, ends: Mapping[str, End | None], bad_flag: str
) -> Known:
    day = parts.settings.as_of
    good = _read(ends["good"], "--good", parts, repro)
    bad = _read(ends["bad"], bad_flag, parts, repro)
    has_an_end = bad or repro.trusted is not None  # a report has its own releases
    yanked = tuple(_yanked_since(day, parts, repro)) if day and not has_an_end else ()
    return Known(day or end_of("today", ""), bool(day), good, bad, yanked)


def _find_the_cause(
    parts: Parts, session: Session, known: Known, report: Report | None
) -> tuple[Session, Explanation, list[str]]:
    """Also list the packages that the program imports, and that nothing installs."""
    good, bad = (
        end.side if isinstance(end, circumstances.Place) else None
        for end in (known.good, known.bad)
    )
    if report:
        session, result, missing = explain_report(parts, session, report, known.good, known.bad)
    elif bad and bad.requirements:  # that is the user's environment already
        session, result = explain(session, known)
        missing = missing_packages(parts, session.repro, result)
    else:
        session, result, missing = with_what_it_needs(parts, session, partial(explain, known=known))
    if not result.status.located:
        parts.tools.record.raise_if_starved()
    return session, about_the_rebuilt(result, good, bad), missing


def _with_the_code(session: Session, result: Explanation, budget: float | None) -> Explanation:
    """Add the suspects and the patch of the first culprit."""
    before, after = result.boundaries[0] if result.boundaries else (None, None)
    is_found = result.status.located and result.bad and result.bad.locked
    if not (is_found and before and after) or isinstance(after.candidate, WholeEnvironment):
        return result
    session.begin(steps.CODE)
    expect_upgrade(session, result)
    suspects, patch = find_patch(session, before, after, budget)
    others = [one.package for one in result.culprits[1:]]
    if others and patch.diff:
        said = f"{patch.message} It does not undo what else is blamed, in {', '.join(others)}."
        patch = replace(patch, message=said)
    return replace(result, suspects=suspects, patch=patch)


def _own_environment(script: Repro) -> Path:
    """Find the environment of a program that does not say what it needs."""
    for place in (*filter(Path.exists, map(Path, _OF_A_PROJECT)), *own_environments()):
        return place
    raise BadInput(
        f"{script.name} does not say which packages it needs. Name your environment with --in-env, "
        "or the packages with --with or --requirements."
    )


def _read(
    end: End | None, flag: str, parts: Parts, repro: Repro
) -> Candidate | circumstances.Place | None:
    if end is None:
        return None
    found = read_end(end, flag, parts, repro)
    if isinstance(found, Candidate):
        return found
    label = f"the packages of {end}" if found.requirements else f"the packages as of {end}"
    return circumstances.Place(label, found)


def _yanked_since(day: datetime, parts: Parts, repro: Repro) -> Iterator[Candidate]:
    for wanted in (one for one in map(Requirement, repro.dependencies) if not one.url):
        releases = eligible(parts.releases.of(name_of(wanted.name)), parts.settings.pre)
        then = [
            one
            for one in releases
            if one.date and one.date < day and one.version in wanted.specifier
        ]
        yield from (one for one in then[-1:] if one.yanked)
