"""Turn each command's public result into the one answer that reports read."""

from collections.abc import Mapping
from dataclasses import replace

from firstbad.model.answers.bisection import Bisection, Fix
from firstbad.model.answers.culprits import Culprits, Explanation
from firstbad.model.answers.diff import Diff
from firstbad.model.answers.qualification import Qualification, Row
from firstbad.model.answers.sweep import Sweep
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Probe
from firstbad.model.repro import Repro
from firstbad.reports import facts, qualification
from firstbad.reports.answer import ABSENT, Answer, Blame, Ranges, ShownProbe


def of_bisection(result: Bisection) -> Answer:
    data = replace(result, probes=()).to_dict()
    control = ShownProbe.of(result.control) if result.control else None
    sides = {"good": result.good, "bad": result.bad, "fixed": result.fix and result.fix.probe}
    return replace(
        Answer.from_dict(data),
        probes=tuple(map(ShownProbe.of, result.probes)),
        sides={name: ShownProbe.of(one, whole=True) for name, one in sides.items() if one},
        blame=replace(Blame.from_dict(data), releases=result.releases, control=control),
        spread=result.spread,
        curves=result.curves,
    )


def of_culprits(result: Culprits) -> Answer:
    """Take all that `culprit` or `why` found. Causes that its culprits explain are left out."""
    answer = Answer.from_dict(replace(result, probes=()).to_dict())
    left = tuple(one for one in result.causes if not one.status.located)
    return replace(answer, causes=left, differences=())


def with_first_sides(
    result: Culprits, repro: Repro, signature: str, fixes: Mapping[str, Fix]
) -> Answer | None:
    """Add the first culprit's boundary, as a bisection has it. None if no runs show one."""
    before, after = result.boundaries[0] if result.boundaries else (None, None)
    if not (before and before.locked and after and after.locked):
        return None
    if not (culprit := result.culprits[0]).status.located:
        return None
    good = _named(before, culprit.package, culprit.last_good)
    bad = _named(after, culprit.package, culprit.first_bad)
    first = Bisection(
        repro.name,
        culprit.package,
        culprit.status,
        culprit.message,
        signature,
        learned=not (repro.expect or repro.compare),
        candidates=culprit.candidates or (bad.version,),
        good=good,
        bad=bad,
        swap=result.swaps[0],
        fix=fixes.get(culprit.package),
        probes=tuple(one for one in result.probes if one.package == culprit.package) or (good, bad),
    )
    shown = of_bisection(first)
    assert shown.blame
    cures = result.cures if isinstance(result, Explanation) else ()
    # `culprit` searches for each test of a suite apart, and so learns no signature itself.
    is_learned = isinstance(result, Explanation) or not result.causes
    # A cause's words name its culprits. Only those that act together need lines of their own.
    act_together = len(result.culprits) > max(len(result.causes), 1)
    return replace(
        of_culprits(result),
        probes=shown.probes,
        sides=shown.sides,
        blame=replace(shown.blame, signature=signature if is_learned else None),
        summary=result.message if act_together or result.causes else None,
        culprits=result.culprits if act_together else (),
        causes=result.causes,
        # No pin was seen to pass without the others.
        requirement=facts.together(one for one in cures if one.kind != "upgrade") or None,
    )


def _named(probe: Probe, package: str, version: str | None) -> Probe:
    """Name a run of a mixture after the package that it is about."""
    if probe.package == package:
        return probe
    return replace(probe, candidate=Candidate(package, version or ABSENT))


def of_sweep(result: Sweep) -> dict[str, Answer]:
    probes = tuple(ShownProbe.of(one) for counted in result.outcomes.values() for one in counted)
    affected, untestable = result.affected, result.untestable
    return {
        name: Answer(
            repro=name,
            warnings=result.warnings,
            probes=probes,
            ranges=Ranges(affected[name], untestable[name]),
            requirement=result.requirements.get(name),
            measure=result.measures.get(name),
            spread=result.spreads.get(name),
        )
        for name in result.outcomes
    }


def of_qualification(result: Qualification, row: Row) -> Answer:
    own = qualification.bare(replace(result, rows=(row,)))
    whole = f"Of all {len(result.rows)} repros together: {result.status}. {result.summary}"
    return Answer(repro=row.repro, warnings=(whole,) if result.rows[1:] else (), qualification=own)


def of_diff(result: Diff) -> Answer:
    notes = (*facts.caveats(result.probes), *result.warnings)
    return Answer(repro=result.repro, diff=replace(result, warnings=notes, probes=(), hint=None))
