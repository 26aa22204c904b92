"""Run a whole bisection over an axis, and put its answer into words."""

from dataclasses import replace
from enum import Enum, auto
from itertools import groupby

from firstbad.investigations.core import emulation
from firstbad.investigations.core.axis import kind_of_error
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.compare import both, controlled
from firstbad.investigations.core.needs import too_new
from firstbad.investigations.core.placing import transplanted
from firstbad.investigations.core.swap import swap_test
from firstbad.investigations.measures.changes import with_measures
from firstbad.investigations.measures.steps import StepSearch
from firstbad.investigations.releases.backports import earliest
from firstbad.investigations.releases.fix import find_fix
from firstbad.model.answers.bisection import Bisection, Failing, Fix, FixStatus, Status, Swap
from firstbad.model.basics.text import one_line
from firstbad.model.packages.candidate import short
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.lacks import may_be_too_new
from firstbad.oracles.oracle import Checks
from firstbad.oracles.resemblance import Likeness
from firstbad.search.boundary import Span, boundaries, next_step
from firstbad.search.steps import Conclusion, Mark, Try, where


class Wanted(Enum):
    BUG = auto()
    BOTH = auto()
    FIX_ALONE = auto()


def fix_alone(search: BoundarySearch) -> Bisection:
    """Find the first pass after the bad end, which is the first candidate."""
    axis, session = search.axis, search.axis.session
    axis.take(Try((0,)), Role.SEARCH)
    session.prober.confirm((axis.probe(0), Checks(passes=3, failures=3)))
    if session.judge.is_flaky(axis.probe(0)):
        search.goal = replace(search.goal, flaky=True)
    bad, fix = controlled(session, axis.probe(0)), None
    status = Status.NOT_REPRODUCED if bad.outcome is Outcome.PASS else Status.UNTESTABLE
    message = f"The bad end, {bad.package} {short(bad.version)}, is `{bad.outcome}`. "
    message += one_line(bad.error)
    if bad.outcome is Outcome.FAIL:
        fix = find_fix(search)
        statuses = {FixStatus.FOUND: Status.FIXED, FixStatus.NOT_FIXED: Status.NOT_FIXED}
        status, message = (
            statuses.get(fix.status, Status.INCONCLUSIVE),
            "Only the fix was looked for.",
        )
    signature, learned = str(session.oracle), session.oracle.has_learned
    result = Bisection(bad.repro, bad.package, status, message.strip(), signature, learned, fix=fix)
    versions = tuple(one.version for one in axis.candidates[: axis.probed[-1] + 1])
    return replace(result, bad=bad, control=session.judge.control(bad), releases=versions)


def conclude(search: BoundarySearch, fix: bool) -> Bisection:
    if not search.axis.session.oracle.compares:
        return _checked(*earliest(search, search.find()), fix)
    search = BoundarySearch(search.axis, search.span, replace(search.goal, flaky=False))
    change = StepSearch(search).find()
    result = _checked(*earliest(search, change.found), fix, change.message)
    return with_measures(result, change, search.axis)


def _checked(
    search: BoundarySearch, found: Conclusion, fix: bool, message: str | None = None
) -> Bisection:
    """Make the swap test and look for the fix. `message` words what the search itself found."""
    axis, session = search.axis, search.axis.session
    status, swap, doubt = found.status, Swap(), None
    good = None if found.last_good is None else axis.probe(found.last_good)
    failing = [p for p in where(search.seen, Mark.BAD) if p > (found.last_good or -1)]
    if status.located or status is Status.CONTROL_FAILED:
        failing = [found.candidates[-1]]
    bad = axis.probe(failing[0]) if failing else None
    if status.located and good and bad:
        swap = swap_test(session, good, bad, search.checks)
        if swap.companions_suffice:
            status = Status.COMPANION
        elif swap.unproven or (doubt := _of_the_emulation(search, good, bad, swap)):
            status = Status.INCONCLUSIVE
        _warn_if_doubtful(search, bad)
        if not search.goal.flaky:
            _warn_of_other_boundaries(search)
    found_fix = None
    if fix and status.located:
        found_fix = find_fix(search)
    elif fix:
        found_fix = Fix(FixStatus.UNKNOWN, "not looked for, as no release is to blame")
    cleared = swap.unproven or doubt or status in (Status.COMPANION, Status.CONTROL_FAILED)
    versions = [candidate.version for candidate in axis.candidates]
    errors = _errors(search)
    message = (status is found.status and message) or _message(search, found, status, good, bad)
    if doubt and good and bad:
        ends = f"{bad.package} {short(good.version)} and {short(bad.version)}"
        message = f"The change shows between {ends}, but nothing is blamed. {doubt}"
    if errors and status is not Status.FOUND:
        message += f" Its releases fail in {len(errors)} ways. " + " ".join(f"{e}." for e in errors)
    return Bisection(
        repro=session.repro.name,
        package=axis.candidates[0].package,
        status=status,
        message=message,
        errors=errors,
        signature=str(session.oracle),
        learned=session.oracle.has_learned,
        candidates=() if cleared else tuple(versions[position] for position in found.candidates),
        good=good,
        bad=bad,
        control=bad and session.judge.control(bad),
        swap=swap,
        fix=found_fix,
        confidence=found.confidence,
        releases=tuple(versions[axis.probed[0] : axis.probed[-1] + 1]),
    )


def _of_the_emulation(search: BoundarySearch, good: Probe, bad: Probe, swap: Swap) -> str | None:
    """Leave out the companions, such as another torch, if the swap test has cleared them."""
    session = search.axis.session
    if good.locked and swap.confirmed and swap.companions:
        alone = transplanted(session, bad.candidate, good.locked, Role.SWAP)
        bad = alone if alone.outcome is Outcome.FAIL else bad
    return emulation.doubt(session, good, bad)


def unless_too_new(search: BoundarySearch, result: Bisection) -> Bisection:
    """Where nothing passes, see whether the repro asks for what only later releases have."""
    axis, top = search.axis, search.span.count - 1
    bad, later = axis.probe(top), len(axis.candidates) - top
    if axis.session.repro.expect or later == 1 or not may_be_too_new(bad.witness):
        return result

    def seen() -> dict[int, Mark]:
        """Mark as bad each release that gets past the error, to find the first of those."""
        ran = {p - top: axis.probe(p) for p in axis.probed if p >= top}
        marks = {Outcome.FAIL: Mark.GOOD, Outcome.PASS: Mark.BAD, Outcome.OTHER: Mark.BAD}
        return {p: marks.get(probe.outcome, Mark.UNTESTABLE) for p, probe in ran.items()}

    while isinstance(step := next_step(Span(later), seen()), Try):
        axis.take(Try(tuple(top + p for p in step.positions), step.left), Role.FIX)
    if not step.status.located:
        return result
    needs = axis.candidates[top + step.candidates[-1]].version
    if not any(axis.probe(p).outcome is Outcome.PASS for p in axis.probed):
        return result  # the later ones may fail sooner, and not later
    message = too_new(bad, f"{bad.package} {bad.version}", needs)
    return replace(
        result, status=Status.UNTESTABLE, message=message, signature="", learned=False, needs=needs
    )


def _errors(search: BoundarySearch) -> tuple[Failing, ...]:
    """List each error that releases show one after another, if there are several kinds."""
    probes = [search.axis.probe(p) for p in search.axis.probed if p < search.span.count]
    stretches = [(kind, [*some]) for kind, some in groupby(probes, kind_of_error) if kind]
    if len({kind for kind, _ in stretches}) < 2:
        return ()
    return tuple(
        Failing(one_line(some[-1].error, 160).rstrip("."), tuple(short(p.version) for p in some))
        for _, some in stretches
    )


def _warn_if_doubtful(search: BoundarySearch, bad: Probe) -> None:
    session, reference = search.axis.session, search.axis.probe(search.newest_bad())
    if session.prober.likeness(bad, reference) is Likeness.DOUBTFUL:
        session.warn(
            f"{bad.package} {bad.version} does not fail quite as {reference.version} does. If "
            f"these are two bugs, name yours in `expect`. {both(bad, reference)}"
        )


def _warn_of_other_boundaries(search: BoundarySearch) -> None:
    pairs = boundaries(search.seen)
    if len(pairs) > 1:
        ends = map(search.axis.probe, sorted({position for pair in pairs for position in pair}))
        history = ", ".join(f"{probe.version} {probe.outcome}" for probe in ends)
        search.axis.session.warn(
            f"This history has more than one boundary ({history}). The answer is the last one "
            "before the bad end; `firstbad sweep` shows them all."
        )


def _message(
    search: BoundarySearch, found: Conclusion, status: Status, good: Probe | None, bad: Probe | None
) -> str:
    axis, span = search.axis, search.span
    package = axis.candidates[0].package
    versions = [axis.candidates[position].version for position in found.candidates]
    end = axis.candidates[span.count - 1].version
    if status is Status.FOUND:
        return f"{package} {versions[0]} is the first bad one."
    if status is Status.RANGE:
        which = "" if {*found.candidates} <= {*axis.probed} else " that were run"
        return (
            f"The first bad {package} is one of {len(versions)}, from {versions[0]} to "
            f"{versions[-1]}. All but the last{which} are untestable."
        )
    if status is Status.COMPANION and good and bad:
        verdict = "does not bring this error alone" if _errors(search) else "is not to blame"
        return (
            f"{package} {verdict}: {bad.version} shows the bug, but so does {good.version} "
            "among the same companions. One of those is the cause."
        )
    if status is Status.INCONCLUSIVE and found.status.located and good and bad:
        return (
            f"{package} {bad.version} shows the bug only among newer companions, and "
            f"{good.version} cannot run among those. The cause may be either, so nothing is blamed."
        )
    if status is Status.CONTROL_FAILED:
        return "The control fails the same way, so this is not the bug that the repro is for."
    if status is Status.NOT_REPRODUCED:
        if not span.bad_given:
            rest = span.count - len(search.seen)
            more = f" {rest} were not: a quarter of --max-runs is the budget." if rest else ""
            return f"No {package} release that was tried shows the bug, so none is blamed.{more}"
        runs = len(axis.runs(span.count - 1))
        return f"The bad end, {package} {end}, passed {runs} times, so nothing is blamed."
    if status is Status.NO_GOOD and bad:
        return (
            f"No {package} passes: the repro fails back to {bad.version}, so nothing is blamed. "
            + ("The good end is not good, or the" if span.good_given else "The bug is old, or the")
            + " script itself has a mistake."
        )
    if status is Status.INCONCLUSIVE:
        return (
            f"The budget of {search.goal.max_runs} runs is spent, and {versions[-1]} is the first "
            f"bad one with a probability of only {found.confidence:.0%}. Raise --max-runs."
        )
    cause = axis.probe(span.count - 1)
    scope = f"after {good.version}, which passes," if good else "that was tried"
    first_line = (cause.error or str(cause.outcome)).splitlines()[0][:300]
    if search.one_reason:
        tried = ", ".join(short(axis.candidates[position].version) for position in axis.probed)
        return (
            f"{package} {tried} are all untestable for one reason, so the search stops. "
            f"{end} is `{cause.outcome}`: {first_line}"
        )
    return (
        f"Every {package} {scope} is untestable, so nothing is blamed. "
        f"{end} is `{cause.outcome}`: {first_line}"
    )
