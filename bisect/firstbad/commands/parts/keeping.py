"""Store each command's answer, and find it again for the commands that go on from it."""

import platform
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from firstbad.commands.parts.wiring import Parts
from firstbad.investigations.core.planner import pinning
from firstbad.model.answers.bisection import Bisection, Fix
from firstbad.model.answers.culprits import Culprits
from firstbad.model.answers.diff import Diff
from firstbad.model.answers.explanation import Explanation
from firstbad.model.answers.qualification import Qualification
from firstbad.model.answers.sweep import Sweep
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Probe
from firstbad.model.repro import Repro, name_of
from firstbad.model.secrets.given import without_secrets
from firstbad.reports.answer import (
    Answer,
    Bisected,
    Context,
    Machine,
    ShownProbe,
    Swept,
    read_answer,
)
from firstbad.reports.comparisons import Diffed, Qualified


@dataclass(frozen=True)
class LastFound:
    """A repro's latest answer that has a passing side and a failing one."""

    answer: Bisected
    asked: Repro
    package: str
    good: ShownProbe
    bad: ShownProbe


def last_found(parts: Parts, script: Repro) -> LastFound | None:
    stored = parts.store.latest_answer(script.name, script.origin, "bisect")
    if not stored:
        return None
    with parts.store.reading():
        answer, context = read_answer(stored)
    if not (isinstance(answer, Bisected) and answer.status.located):
        return None
    good, bad = answer.sides["good"], answer.sides["bad"]
    return LastFound(answer, context.script, answer.package, good, bad)


def last_boundary(parts: Parts, script: Repro) -> tuple[str, str] | None:
    """Return the releases on both sides of it, if it was found for this very script and package."""
    found = last_found(parts, script)
    same = without_secrets(script).script, script.package
    if not found or (found.asked.script, found.package) != same:
        return None
    return found.good.version, found.bad.version


def keep_bisection(parts: Parts, repro: Repro, result: Bisection, repo: str | None = None) -> None:
    command = "bisect --repo" if repo else "bisect"
    _keep(parts, command, repro, Bisected.of(result), (result.good, result.bad), repo)


def keep_sweep(parts: Parts, repros: Iterable[Repro], result: Sweep) -> None:
    answer = Swept.of(result)
    for repro in repros:
        _keep(parts, "sweep", repro, answer, result.outcomes[repro.name])


def keep_qualification(parts: Parts, repros: Mapping[str, Repro], result: Qualification) -> None:
    """`repros` are by the names of their rows. One that could not be had is not among them."""
    for row in (row for row in result.rows if row.repro in repros):
        answer = Qualified.of(result, row)
        _keep(parts, "qualify", repros[row.repro], answer, (row.baseline, row.candidate))


def keep_diff(parts: Parts, repro: Repro, result: Diff, sides: Iterable[Probe]) -> None:
    _keep(parts, "diff", repro, Diffed.of(result), sides)


def keep_culprits(
    parts: Parts,
    repro: Repro,
    result: Culprits,
    signature: str,
    fixes: Mapping[str, Fix] | None = None,
) -> bool:
    """Store the answer of `culprit` or `why`, and say whether it has two sides to go on from.

    `signature` is that of its first cause, and `fixes` are the searches for an upgrade.
    """
    if not (result.status.located and result.boundaries and isinstance(result, Explanation)):
        return False
    culprit, (before, after) = result.culprits[0], result.boundaries[0]
    if not (before and before.locked and after and after.locked):
        return False
    name = culprit.package

    def named(probe: Probe, version: str | None) -> Probe:
        is_named = probe.package == name
        return probe if is_named else replace(probe, candidate=Candidate(name, version or "absent"))

    good, bad = named(before, culprit.last_good), named(after, culprit.first_bad)
    pins = (one.requirement for one in result.cures if one.kind == "pin" and one.package == name)
    answer = Bisection(
        repro.name,
        name,
        culprit.status,
        culprit.message,
        signature=signature,
        learned=not (repro.expect or repro.compare),
        candidates=culprit.candidates or (bad.version,),
        good=good,
        bad=bad,
        swap=result.swaps[0],
        errors=culprit.errors,
        fix=(fixes or {}).get(name),
        requirement=next(pins, None),
        suspects=result.suspects,
        probes=tuple(probe for probe in result.probes if probe.package == name) or (good, bad),
        measure=result.measure,
        warnings=result.warnings,
    )
    held = before.locked.versions
    others = (one for one in repro.dependencies if name_of(one) != name and name_of(one) in held)
    pinned = (_pinned(one, held.get(name_of(one))) for one in others)
    asked = replace(
        repro, package=name, dependencies=(name, *pinned), good=good.version, bad=bad.version
    )
    _keep(parts, "bisect", asked, Bisected.of(answer), (good, bad))
    return True


def _pinned(requirement: str, version: str | None) -> str:
    if not version or "@" in requirement:
        return requirement
    return pinning([requirement], Candidate(name_of(requirement), version))[0]


def keep_shrunk(parts: Parts, written: Repro, found: LastFound, good: Probe, bad: Probe) -> None:
    """Carry an answer over to the shrunk repro, which has the same two sides, for `report`."""
    answer, runs = found.answer, [_as_written(probe, written) for probe in (good, bad)]
    sides = {
        n: ShownProbe.of(one, whole=True) for n, one in zip(("good", "bad"), runs, strict=True)
    }
    sides = {
        name: replace(side, released=answer.sides[name].released, yanked=answer.sides[name].yanked)
        for name, side in sides.items()
    }
    probes = tuple(replace(probe, repro=written.name) for probe in answer.probes)
    carried = replace(answer, sides=answer.sides | sides, probes=probes, control=None, causes=())
    _keep(parts, "bisect", written, carried, runs)


def _as_written(probe: Probe, written: Repro) -> Probe:
    """Give a run the name of the result, and its line numbers with the header."""
    assert probe.evidence
    run = replace(probe.evidence, failures=(probe.witness,) if probe.witness else ())
    run = run.renumbered(written.filename, written.header_lines[1])
    witness = run.failures[0] if run.failures else None
    ranks = tuple(witness if witness and one == witness else one for one in run.ranks)
    return replace(probe, repro=written.name, evidence=replace(run, ranks=ranks), witness=witness)


def _keep(
    parts: Parts,
    command: str,
    repro: Repro,
    answer: Answer,
    runs: Iterable[Probe | None],
    repo: str | None = None,
) -> None:
    """Store an answer, with all that its report needs. `runs` tell which files that is."""
    system, public = f"{sys.platform} {platform.machine()}", parts.releases.uv.indexes.public
    machine = Machine(system, public, parts.torch_backend(repro))
    repro = replace(repro, timeout=parts.timeout(repro), sources=None)
    made = [(probe.evidence, probe.outcome) for probe in runs if probe and probe.evidence]
    failing = [run for run, outcome in made if outcome is Outcome.FAIL]
    context = Context.of(repro, machine, repo, [run for run, _ in made], failing)
    parts.sources.remember(repro, parts.store)
    parts.store.add_answer(command, repro.name, repro.origin, answer.to_dict() | context.to_dict())
