"""Write the requirement that keeps clear of a bug, and run the release that it would install."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from packaging.requirements import Requirement
from packaging.version import Version

from firstbad.environments.listing.versions import requirement_avoiding
from firstbad.environments.uv import Unbuildable
from firstbad.investigations.core.compare import controlled
from firstbad.investigations.core.placing import dated
from firstbad.investigations.core.planner import loosened
from firstbad.investigations.core.session import Session
from firstbad.model.basics.text import one_line
from firstbad.model.packages.candidate import Candidate
from firstbad.model.probe import Outcome, Role
from firstbad.model.repro import name_of
from firstbad.oracles import symptoms
from firstbad.oracles.oracle import Checks, weight

_MOST_TRIES = 4
_WITH_OTHERS = {Outcome.PASS: "passes", Outcome.FAIL: "has the bug"}
_TELLING = (Outcome.PASS, Outcome.FAIL, Outcome.OTHER)


def advise(session: Session, releases: Sequence[Candidate], checks: Checks) -> str | None:
    """Return a requirement over `releases`, oldest first, from all that the command has seen."""
    for tries in range(_MOST_TRIES + 1):
        _try_without_pins(session, releases, checks)
        seen = _outcomes(session)
        avoided = _avoided(releases, seen)
        if tries == _MOST_TRIES:  # end it at the last pass
            passed = [
                at for at, one in enumerate(releases) if seen.get(one.version) is Outcome.PASS
            ]
            avoided |= {one.version for one in releases[max(passed, default=-1) + 1 :]}
        # An installer passes over a release that cannot be resolved.
        left_out = avoided | {version for version in seen if seen[version] is Outcome.UNBUILDABLE}
        admitted = [release for release in releases if release.version not in left_out]
        if not (installed := _installed(admitted)):
            break
        if seen.get(installed.version) is Outcome.SKIP:
            session.warn(
                f"The requirement would install {installed.package} {installed.version}, which "
                "cannot be tested on this machine."
            )
        if seen.get(installed.version) in (Outcome.PASS, Outcome.SKIP):
            return requirement_avoiding(releases, avoided)
        probe = dated(session, installed, Role.ADVICE)
        session.prober.confirm((probe, checks))
        controlled(session, probe)
    session.warn(
        f"No requirement is advised: no {releases[0].package} that it would install passes."
    )
    return None


def warn_of_newest(session: Session, releases: Sequence[Candidate]) -> None:
    """Explain a requirement's upper bound, where an untestable release is the reason."""
    _try_without_pins(session, releases, Checks())
    probes = [p for p in session.judge.probes() if p.candidate == releases[-1]]
    if probes and all(probe.outcome is Outcome.OTHER for probe in probes):
        session.warn(
            f"The newest {probes[-1].package}, {probes[-1].version}, is untestable, so the "
            f"requirement ends at the last one seen to pass: {one_line(probes[-1].error)}"
        )


def _try_without_pins(session: Session, releases: Sequence[Candidate], checks: Checks) -> None:
    """Run the newest again with the pinned packages free, if after a fix it fails in another way.

    That it needs a newer torch than the repro pins says nothing against it.
    """
    repro, seen = session.repro, _outcomes(session)
    ran = [one for one in releases if seen.get(one.version) in _TELLING]
    verdicts = [seen[one.version] for one in ran if seen[one.version] is not Outcome.OTHER]
    if verdicts[-1:] != [Outcome.PASS] or seen[ran[-1].version] is not Outcome.OTHER:
        return
    newest = ran[-1]
    failed = next(
        p for p in session.judge.probes() if p.candidate == newest and p.outcome is Outcome.OTHER
    )
    pins = [
        one
        for one in repro.dependencies
        if name_of(one) != newest.package and Requirement(one).specifier
    ]
    if not pins or symptoms.clears(failed, map(name_of, pins)):
        return
    free = tuple(loosened(one) if one in pins else one for one in repro.dependencies)
    unpinned = replace(session.planner, repro=replace(repro, dependencies=free, hold=()))
    lock = unpinned.first_lock(newest)
    if not (lock and failed.locked) or lock.versions == failed.locked.versions:
        return
    with contextlib.suppress(Unbuildable):
        probe = session.in_lock(newest, lock, Role.ADVICE)
        session.prober.confirm((probe, checks))
        before, now = failed.locked.versions, lock.versions
        moved = [one for one in pins if now.get(name_of(one)) != before.get(name_of(one))][:5]
        others = ", ".join(f"{name} {now.get(name)}" for name in map(name_of, moved or pins[:5]))
        if said := _WITH_OTHERS.get(session.judge.current(probe).outcome):
            session.warn(
                f"{newest.package} {newest.version} {said} with {others} but does not run with "
                f"{', '.join(moved or pins[:5])}: {one_line(failed.error)}"
            )


def _outcomes(session: Session) -> dict[str, Outcome]:
    """Sum up each release's runs. A swap says more about the other packages than about it."""
    probes = session.judge.probes()
    own = {p.subject for p in probes if p.role not in (Role.SWAP, Role.REPEAT, Role.CONTROL)}
    counted = (p for p in probes if p.subject in own and p.role is not Role.CONTROL)
    worst_last = sorted(counted, key=lambda probe: -weight(probe.outcome))
    return {probe.version: probe.outcome for probe in worst_last}


def _avoided(releases: Sequence[Candidate], seen: Mapping[str, Outcome]) -> set[str]:
    """Name each release that has the bug, or may have.

    That is each stretch between two passes in which one fails, and all after the last pass if
    one of those fails in another way.
    """

    def passes(release: Candidate) -> bool:
        return seen.get(release.version) is Outcome.PASS

    stretches = [list(run) for _, run in groupby(releases, passes)]
    avoided: set[str] = set()
    for stretch in (one for one in stretches if not passes(one[0])):
        outcomes = [seen.get(release.version) for release in stretch]
        ends_amiss = stretch is stretches[-1] and Outcome.OTHER in outcomes
        if Outcome.FAIL in outcomes or ends_amiss:
            # Of the releases before all that were run, nothing is known.
            start = [*map(bool, outcomes)].index(True) if stretch is stretches[0] else 0
            avoided |= {release.version for release in stretch[start:]}
    return avoided | _before_their_fix(releases, seen, avoided)


def _before_their_fix(
    releases: Sequence[Candidate], seen: Mapping[str, Outcome], avoided: set[str]
) -> set[str]:
    """Name the releases that follow a fix by version, but were published before it."""
    suspect, fixed_on = set(), None
    for before, release in pairwise(releases):
        if seen.get(release.version) is Outcome.PASS:
            fixed_on = release.date if before.version in avoided else fixed_on
        elif fixed_on and release.date and release.date < fixed_on:
            suspect.add(release.version)
    return suspect


def _installed(admitted: Sequence[Candidate]) -> Candidate | None:
    """Pick as an installer does: the highest that is neither yanked nor a pre-release."""
    offered = [release for release in admitted if not release.yanked]
    final = [release for release in offered if not Version(release.version).is_prerelease]
    return next(reversed(final or offered), None)
