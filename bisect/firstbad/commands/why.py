"""`why`: from a symptom to its cause."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Unpack

from packaging.requirements import Requirement

from firstbad.commands.culprit import about_the_rebuilt
from firstbad.commands.inputs.lists.sides import End, is_side, read_side, release_named
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.options import Place, ScriptOptions
from firstbad.commands.parts.hints import Typed
from firstbad.commands.parts.keeping import keep_culprits
from firstbad.commands.parts.needs import missing_packages, own_environments, with_what_it_needs
from firstbad.commands.parts.wiring import Parts, wired
from firstbad.environments.listing.versions import eligible
from firstbad.investigations.code.suspects import find_suspects
from firstbad.investigations.core.needs import accepted, too_new
from firstbad.investigations.core.planner import Planner
from firstbad.investigations.mixtures import circumstances
from firstbad.investigations.mixtures.circumstances import Known
from firstbad.investigations.suites.following import following
from firstbad.investigations.why.cures import Upgrades
from firstbad.investigations.why.explain import Why
from firstbad.model.answers.bisection import Fix, Status
from firstbad.model.answers.explanation import Explanation
from firstbad.model.basics.dates import end_of
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate, WholeEnvironment
from firstbad.model.probe import Role
from firstbad.model.repro import Repro, name_of
from firstbad.oracles.lacks import may_be_too_new

_OF_A_PROJECT = (".venv", "uv.lock", "poetry.lock", "requirements.txt")


def why(
    repro: Place = None,
    *,
    good: End | None = None,
    bad: End | None = None,
    in_env: Place = None,
    **options: Unpack[ScriptOptions],
) -> Explanation:
    """Find the package, the release and the likely functions behind a fault, and what cures it.

    Each end is a release or an environment as `culprit` takes it, and may be left out. `in_env` is
    the environment in which it broke, and `as_of` the day.
    """
    script = load_repro(repro, options)
    if bad and in_env:
        raise BadInput("--bad and --in-env both say where it broke. Pass one of them.")
    if script.package and script.package not in script.packages:
        script = replace(script, dependencies=(*script.dependencies, script.package))
    with wired("why", options, learn=True) as parts:
        planner = parts.planner(script)
        ends = {"good": good or script.good, "bad": in_env or bad or script.bad}
        if not (planner.repro.dependencies or ends["bad"]):
            ends["bad"] = _own_environment(script)
        day = parts.settings.as_of
        first = _read(ends["good"], "--good", parts, planner)
        last = _read(ends["bad"], "--in-env" if in_env else "--bad", parts, planner)
        known = Known(day or end_of("today", ""), bool(day), first, last)
        if day and not last:
            known = replace(known, yanked=tuple(_yanked_since(day, parts, planner.repro)))
        explain = Why(
            parts.releases, parts.builder, parts.wheels, parts.settings.pre, known
        ).explain
        if isinstance(last, circumstances.Place) and last.side.requirements:
            planner, result = explain(planner)  # that is the user's environment already
            missing = missing_packages(parts, planner.repro, result)
        else:
            planner, result, missing = with_what_it_needs(parts, planner, explain)
        if not result.status.located:
            parts.ledger.raise_if_starved()
        own = [end.side if isinstance(end, circumstances.Place) else None for end in (first, last)]
        result = about_the_rebuilt(result, *own)
        fixes: dict[str, Fix] = {}
        has_run = result.bad and result.bad.locked
        if has_run and (result.status.located or result.status is Status.NO_GOOD):
            planner, result, fixes = _with_leads(planner, parts, result)
        result = replace(result, **parts.record(script))
        typed = Typed(script, repro, options)
        if not result.status.located:
            return replace(result, hint=typed.after_why(result, ends, missing))
        signature = str(planner.ledger.oracle(planner.repro))
        if not keep_culprits(parts, planner.repro, result, signature, fixes):
            return result
        return replace(result, next=typed.towards_a_report())


def _own_environment(script: Repro) -> Path:
    """Find the environment of a program that does not say what it needs."""
    for place in (*filter(Path.exists, map(Path, _OF_A_PROJECT)), *own_environments()):
        return place
    raise BadInput(
        f"{script.name} does not say which packages it needs. Name your environment with --in-env, "
        "or the packages with --with or --requirements."
    )


def _read(
    end: End | None, flag: str, parts: Parts, planner: Planner
) -> Candidate | circumstances.Place | None:
    if end is None:
        return None
    if not is_side(end):
        return release_named(str(end), flag, parts, planner.repro)
    side = read_side(end, flag, parts, planner.repro)
    if side.requirements:
        return circumstances.Place(f"the packages of {end}", side)
    return circumstances.Place(f"the packages as of {end}", side)


def _yanked_since(day: datetime, parts: Parts, repro: Repro) -> Iterator[Candidate]:
    for wanted in (one for one in map(Requirement, repro.dependencies) if not one.url):
        releases = eligible(parts.releases.of(name_of(wanted.name)), parts.settings.pre)
        then = [
            one
            for one in releases
            if one.date and one.date < day and one.version in wanted.specifier
        ]
        yield from (one for one in then[-1:] if one.yanked)


def _with_leads(
    planner: Planner, parts: Parts, result: Explanation
) -> tuple[Planner, Explanation, dict[str, Fix]]:
    """Add the likely functions of the first culprit, and the upgrades that cure it."""
    bad = result.bad
    assert bad and bad.locked
    before, after = result.boundaries[0] if result.boundaries else (None, None)
    if before and after and not isinstance(after.candidate, WholeEnvironment):
        planner.ledger.listener.notice(f"Which function of {after.package} is it?")
        result = replace(result, suspects=find_suspects(planner, parts.builder, before, after))
    # An upgrade that cures one of several causes is no advice: only the pins passed together.
    if sum(one.status.located for one in result.causes) > 1:
        return planner, result, {}
    if result.causes and not result.culprits:
        planner = following(planner, result.causes[0].tests[0], ())
    bad = accepted(planner.ledger, planner.in_lock(bad.candidate, bad.locked, Role.SEARCH))
    upgrades = Upgrades(planner, parts.releases, parts.settings.pre, bad)
    found = upgrades.find(result.culprits)
    if found and not result.culprits and may_be_too_new(bad.witness):
        had = f"{found[0].package} {bad.locked.versions[found[0].package]}" if bad.locked else ""
        message = too_new(bad, had, found[0].version)
        result = replace(result, status=Status.UNTESTABLE, message=message)
    return planner, replace(result, cures=(*found, *result.cures)), upgrades.fixes
