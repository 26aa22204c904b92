"""From all that changed to the packages that matter, and then to their releases."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from firstbad.environments.listing.releases import Releases
from firstbad.environments.listing.versions import eligible, find
from firstbad.environments.pythons import OWN
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.axis import TransplantedReleases, by_lines, mark_of, span_of
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.compare import Comparison, compare, controlled
from firstbad.investigations.core.needs import is_in_doubt, vetted
from firstbad.investigations.core.planner import Planner
from firstbad.investigations.measures.measuring import measure_of, oracle_of, refer_to, side_by_side
from firstbad.investigations.mixtures.circumstances import Place, dated_like
from firstbad.investigations.mixtures.mixing import Mixtures, Side, free_to_move, probe_side
from firstbad.investigations.releases.bisection import conclude
from firstbad.investigations.suites import following as suites
from firstbad.model.answers.bisection import Finding, Status, Swap
from firstbad.model.answers.culprits import Boundary, Culprit, Culprits
from firstbad.model.basics.text import one_line
from firstbad.model.errors import BadInput
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock, PackageChange
from firstbad.model.probe import Outcome, Probe
from firstbad.oracles.measures.base import Measured
from firstbad.oracles.oracle import Checks
from firstbad.oracles.tests import is_a_suite
from firstbad.search.flaky import Goal, runs_for_a_pass
from firstbad.search.subset import smallest_failing

Changes = list[PackageChange]
Examined = tuple[Culprit, Boundary, Swap]

_AT_AN_END = Checks(passes=3)
_FOR_AN_ADDITION = Checks(passes=4, failures=2)


def find_culprits(planner: Planner, releases: Releases, pre: bool, *sides: Side) -> Culprits:
    """Check that the good side passes and the bad one fails, and find what makes the difference."""
    ledger, name = planner.ledger, planner.repro.name
    ledger.looks_for_a_suite = suites.is_open(planner)
    if not sides[1].python_minor:  # a date or a freeze names none, so it is taken for the same
        sides = (sides[0], replace(sides[1], near=sides[0].python_minor))
    bad = probe_side(planner, sides[1], "bad")
    if bad.locked:
        like = dated_like(planner.repro, Place("", sides[0]), Place("", sides[1]), bad.locked)
        sides = (like.side, sides[1])
    near = bad.locked.python.minor if bad.locked else OWN.minor

    def probe_good() -> Probe:
        return probe_side(planner, sides[0], "good", near)

    is_suite, ledger.looks_for_a_suite = (
        ledger.looks_for_a_suite and is_a_suite(bad.evidence),
        False,
    )
    if is_suite and (result := _for_each_cause(planner, releases, pre, bad, sides)):
        return result
    if not planner.repro.compare:
        is_doubted = is_in_doubt(ledger, bad, planner.learning)
        if is_doubted and (
            said := vetted(
                ledger, bad, [probe_side(suites.surveying(planner), sides[0], "good", near)]
            )
        ):
            return Culprits(name, Status.UNTESTABLE, said, bad=bad)
        return between(planner, releases, pre, ledger.learn(bad), probe_good)
    good = probe_good()
    for label, end in (("bad", bad), ("good", good)):
        if end.outcome is not Outcome.PASS:
            message = f"The {label} environment is untestable (`{end.outcome}`): {end.error}"
            return Culprits(name, Status.UNTESTABLE, message, bad=end)
    refer_to(ledger, planner.repro, good)
    bad, oracle = ledger.settled(bad), oracle_of(ledger, planner.repro)
    ends = [ledger.sample(oracle, good, end) for end in (good, bad)]
    measure = measure_of(ledger, oracle, ends[1])
    if bad.outcome is Outcome.PASS:
        message = f"The two environments show no change in {oracle.name}."
        return Culprits(name, Status.NOT_REPRODUCED, message, measure=measure)
    if bad.outcome is not Outcome.FAIL:
        message = f"The two environments cannot be told apart. {bad.error}"
        return Culprits(name, Status.INCONCLUSIVE, message, bad=bad, measure=measure)
    ledger.judge_by(oracle.between(ends[0], ends[1]).knowing({bad.subject: Outcome.FAIL}), good)
    return replace(between(planner, releases, pre, bad, probe_good), measure=measure)


def _for_each_cause(
    planner: Planner, releases: Releases, pre: bool, bad: Probe, sides: Sequence[Side]
) -> Culprits | None:
    """Follow a suite's tests. None if it is not those that fail."""
    assert bad.evidence and bad.locked
    name, run, near = planner.repro.name, bad.evidence, bad.locked.python.minor
    good = probe_side(suites.surveying(planner), sides[0], "good", near)
    if not good.evidence or good.evidence.ran_no_test:
        message = f"No test ran in the good environment: {one_line(good.error, 400)}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)
    if not (followed := suites.to_follow(planner, good, bad)):
        message = "No test that passes in the good environment fails in the bad one."
        return Culprits(name, Status.NOT_REPRODUCED, message) if run.failures else None
    explained = list(
        suites.follow(
            planner,
            run,
            followed,
            lambda own: probe_side(own, sides[1], "bad"),
            lambda own: probe_side(own, sides[0], "good", near),
            lambda own: find_culprits(own, releases, pre, *sides),
            _boundary,
        )
    )
    found: dict[tuple[str, str | None], Culprit] = {}
    for one in explained:
        for culprit in one.answer.culprits:
            known = found.get((culprit.package, culprit.first_bad), culprit)
            found[culprit.package, culprit.first_bad] = replace(
                known, tests=known.tests + one.tests
            )
    answers = [one.answer for one in explained]
    status = max((one.status for one in answers), key=list(Status).index)
    message = " ".join(dict.fromkeys(one.message for one in answers))
    if len(answers) > 1:
        message = f"The tests fail for {len(answers)} causes. {message}"
    findings = tuple(
        Finding(e.error, e.tests, e.answer.status, e.answer.message) for e in explained
    )
    return replace(
        answers[0], status=status, message=message, culprits=(*found.values(),), causes=findings
    )


def _boundary(answer: Culprits) -> Boundary:
    return answer.boundaries[0] if len(answer.boundaries) == 1 else (None, None)


def between(
    planner: Planner,
    releases: Releases,
    pre: bool,
    bad: Probe,
    probe_good: Callable[[], Probe],
    likely: Sequence[str] = (),
) -> Culprits:
    """Check a failure, and find what turns a pass into it. The `likely` packages come first."""
    ledger, name = planner.ledger, planner.repro.name
    ledger.confirm((bad, _AT_AN_END))
    bad = ledger.current(bad)
    if bad.outcome is Outcome.PASS:
        return Culprits(name, Status.NOT_REPRODUCED, "The bad environment passes.")
    if not (bad.outcome is Outcome.FAIL and bad.locked):
        message = f"The bad environment is untestable (`{bad.outcome}`): {bad.error}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)
    if (bad := controlled(ledger, bad)).outcome is not Outcome.FAIL:
        return Culprits(name, Status.CONTROL_FAILED, "The control fails the same way.", bad=bad)
    good, planner = probe_good(), free_to_move(planner)
    while True:
        checks = _checks(planner)
        ends = compare(ledger, good, bad, checks)
        result = _between(planner, releases, pre, ends, checks, likely)
        if checks != Checks() or _checks(planner) == checks:
            return result
        ledger.keep_fresh(planner.repro)
        ledger.warn("The repro is flaky, so the search starts again and repeats each pass.")


def _checks(planner: Planner) -> Checks:
    """Ask for repeats of each pass, once any environment has both passed and failed."""
    flaky = list(filter(planner.ledger.is_flaky, planner.ledger.probes(planner.repro)))
    return Checks(runs_for_a_pass(list(map(mark_of, flaky)), Goal()) if flaky else 1)


def _between(
    planner: Planner,
    releases: Releases,
    pre: bool,
    ends: Comparison,
    checks: Checks,
    likely: Sequence[str],
) -> Culprits:
    name, good, bad = planner.repro.name, ends.before, ends.after
    if good.outcome is Outcome.FAIL:
        return Culprits(name, Status.NO_GOOD, "The good environment shows the bug too.", bad=bad)
    if good.outcome is not Outcome.PASS:
        message = f"The good environment is untestable (`{good.outcome}`): {good.error}"
        return Culprits(name, Status.UNTESTABLE, message, bad=bad)
    mixtures = Mixtures(planner, good, bad, checks)
    if not mixtures.changes:
        message = "The two environments have the same versions, yet only one fails: it is flaky."
        return Culprits(name, Status.INCONCLUSIVE, message, bad=bad)
    planner.ledger.listener.planned(None)
    changed = {change.package: change for change in mixtures.changes}
    guesses = [changed[name] for name in (*likely, "python") if name in changed][:2]
    guessed = next(([one] for one in guesses if _fails(mixtures, [one])), None)
    needed = _without_indirect(mixtures, guessed or _smallest(mixtures, mixtures.changes))
    if needed != guessed:  # what the error names is not excused for moving as one with another
        needed = list(dict.fromkeys(_leader(mixtures, change, needed) for change in needed))
    examined = [
        _examine(mixtures, change, needed, _releases_between(releases, pre, change))
        for change in needed
        if not _is_only_required(mixtures, change, needed)
    ]
    culprits = tuple(culprit for culprit, _, _ in examined)
    statuses = {one.status for one in culprits}
    status = Status.INCONCLUSIVE
    if statuses <= {Status.FOUND, Status.RANGE}:
        status = Status.RANGE if Status.RANGE in statuses else Status.FOUND
    message = " ".join(one.message for one in culprits)
    if planner.repro.compare:
        _warn_of_the_rest(mixtures, needed, bad)
    if len(culprits) > 1:
        message = f"It takes these changes together. {message}"
    result = Culprits(name, status, message, culprits, tuple(mixtures.all_changes), bad)
    boundaries, swaps = (tuple(one[1] for one in examined), tuple(one[2] for one in examined))
    return replace(result, boundaries=boundaries, swaps=swaps)


def _warn_of_the_rest(mixtures: Mixtures, needed: Changes, bad: Probe) -> None:
    """Say so if the culprits bring only a part of a measure's change."""
    ledger, repro, theirs = mixtures.planner.ledger, mixtures.planner.repro, mixtures.probe(needed)
    oracle, reference = oracle_of(ledger, repro), ledger.reference(repro)
    assert reference
    part, whole = (ledger.sample(oracle, reference, one) for one in (theirs, bad))
    may_differ = part.runs and oracle.apart(part, whole)
    if may_differ and side_by_side(ledger, oracle, theirs, bad)[0].outcome is Outcome.FAIL:
        ledger.warn(
            f"That brings about {oracle.level(part):.0%} of the change in {oracle.name}, and other "
            "packages the rest. To find them, make it part of the good environment."
        )


def _smallest(mixtures: Mixtures, changes: Sequence[PackageChange]) -> Changes:
    return smallest_failing(changes, lambda made: mark_of(mixtures.probe(made)))


def _without_indirect(mixtures: Mixtures, needed: Changes) -> Changes:
    """Replace a change that fails only through those that it forces, by those."""
    forced = mixtures.moved(mixtures.lock(needed))
    for change in needed:
        rest = [one for one in forced if one != change and not _moves(mixtures, one, change)]
        if set(rest) - set(needed) and _fails(mixtures, rest):
            fewer = _smallest(mixtures, rest)
            if len(mixtures.moved(mixtures.lock(fewer))) < len(forced):
                return _without_indirect(mixtures, fewer)
    return needed


def _leader(mixtures: Mixtures, change: PackageChange, needed: Changes) -> PackageChange:
    """Pick, of packages that can only move as one, the one that depends on the others."""
    forced = mixtures.moved(mixtures.lock(needed))
    group = [
        change,
        *(one for one in forced if one not in needed and _moves(mixtures, one, change)),
    ]
    others = [one for one in needed if one != change]
    if len(group) > 1:
        for leader in sorted(group, key=lambda one: -mixtures.dependencies_in(one, group)):
            if _fails(mixtures, [*others, leader]):
                return leader
    return change


def _is_only_required(mixtures: Mixtures, change: PackageChange, needed: Changes) -> bool:
    """Whether it is the Python without which the other changes cannot be installed."""
    others = [one for one in needed if one != change]
    return change.package == "python" and bool(others) and not mixtures.probe(others).locked


def _moves(mixtures: Mixtures, one: PackageChange, other: PackageChange) -> bool:
    """Whether making one change forces the other."""
    try:
        return other in mixtures.moved(mixtures.lock([one]))
    except Unbuildable:
        return True


def _fails(mixtures: Mixtures, made: Sequence[PackageChange]) -> bool:
    return mixtures.probe(made).outcome is Outcome.FAIL


def _examine(
    mixtures: Mixtures,
    change: PackageChange,
    needed: Changes,
    releases: list[Candidate],
) -> Examined:
    """Find the release of a changed package that brings the bug, with the other needed ones."""
    others = [other for other in needed if other != change]
    without = mixtures.probe(others)
    if not without.locked:
        message = f"{change} may be needed; without it, nothing can be built."
        return Culprit(change.package, None, None, Status.UNTESTABLE, message), (None, None), Swap()
    moved = without.locked.changes_to(mixtures.lock(needed))
    along = tuple(other for other in moved if other.package != change.package)
    if releases:
        kept = (name for name in without.locked.versions if name not in mixtures.followers)
        planner = free_to_move(mixtures.planner, (name for name in kept if name != change.package))
        culprit, boundary, swap = _bisect(planner, releases, without.locked)
        return replace(culprit, along=along), boundary, swap
    before, after = without, mixtures.probe(needed)
    if change.package == "python":
        before, after = _nearest_pythons(mixtures, others, before, after)
    ledger = mixtures.planner.ledger
    before = compare(ledger, before, after, _FOR_AN_ADDITION).before
    if before.outcome is not Outcome.PASS:
        message = f"{change} may be needed; without it, the repro is `{before.outcome}`."
        culprit = Culprit(change.package, None, None, Status.UNTESTABLE, message, along=along)
        return culprit, (None, None), Swap()
    if change.package == "python":
        change = PackageChange("python", before.python, after.python)
    message = f"{change} brings the bug."
    culprit = Culprit(change.package, change.before, change.after, Status.FOUND, message)
    swap = Swap(along, None if along else True, required=along)
    return replace(culprit, along=along), (before, after), swap


def _nearest_pythons(
    mixtures: Mixtures, others: Changes, before: Probe, after: Probe
) -> tuple[Probe, Probe]:
    """Narrow a change of Python down, by those in between that are installed."""
    good, bad = mixtures.good.python.minor, mixtures.bad.python.minor
    for python in mixtures.planner.resolver.pythons.choices("", [], good, fetch=False):
        if min(good, bad) < python.minor < max(good, bad):
            probe = mixtures.probe(others, python)
            if probe.outcome is Outcome.FAIL:
                return before, probe
            before = probe if probe.outcome is Outcome.PASS else before
    return before, after


def _releases_between(known: Releases, pre: bool, change: PackageChange) -> list[Candidate]:
    """List them from the good version to the bad one. Empty if the index lacks either."""
    if not (change.before and change.after) or change.package == "python":
        return []
    try:
        releases = known.of(change.package, change.before, change.after)
        good, bad = (find(releases, version, "") for version in (change.before, change.after))
    except BadInput:
        return []
    releases = eligible(releases, pre, good, bad)
    low, high = sorted(map(releases.index, (good, bad)))
    between = releases[low : high + 1]
    return between if between[0] == good else between[::-1]


def _bisect(planner: Planner, releases: list[Candidate], held: Lock) -> Examined:
    axis = TransplantedReleases(planner, releases, held)
    oracle, reference = (
        planner.ledger.oracle(planner.repro),
        planner.ledger.reference(planner.repro),
    )
    result = conclude(BoundarySearch(axis, by_lines(span_of(releases)), Goal()), fix=False)
    if reference and isinstance(oracle, Measured) and result.shares:
        planner.ledger.judge_by(oracle, reference)  # the search has narrowed it to one step
    ends = result.last_good, result.first_bad
    culprit = Culprit(result.package, *ends, result.status, result.message, result.candidates)
    return replace(culprit, errors=result.errors), (result.good, result.bad), result.swap
