"""One held package: how far it can move among the newest others, and what stops it there."""

from dataclasses import dataclass, replace

from packaging.version import Version

from firstbad.investigations.core import emulation
from firstbad.investigations.core.axis import Axis, span_of
from firstbad.investigations.core.planner import day_of
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.upgrading.newest import Holds, Newest
from firstbad.model.answers.upgrade import Hold
from firstbad.model.basics.text import one_line
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles.oracle import Checks
from firstbad.oracles.still_works import StillWorks
from firstbad.search.newest import next_newest_step
from firstbad.search.steps import Try

_SPARE_SECONDS = 60.0
"""For the releases that a search would pass over, of which any may have a fix."""
_TO_BUILD = 0.5
_LARGE = 100e6
"""Bytes. Such releases are not downloaded on the off chance."""
_AT_A_HOLD = Checks(failures=2)


@dataclass
class HeldAt(Axis):
    """A package from its hold on, each release with all else that is not held at its newest."""

    newest: Newest
    holds: Holds
    package: str
    later: list[Candidate]
    """With the yanked ones, which are no candidates."""

    @classmethod
    def of(cls, newest: Newest, holds: Holds, package: str) -> "HeldAt":
        releases, (at,) = newest.session.releases_with(package, Version(holds[package]).public)
        free = newest.resolves({name: holds[name] for name in holds if name != package})
        top = free and free.versions.get(package)
        later = [
            one
            for one in releases[at + 1 :]
            if not top or Version(one.version) <= Version(Version(top).public)
        ]
        candidates = [*releases[at : at + 1], *(one for one in later if not one.yanked)]
        return cls(newest.session, candidates, newest, holds, package, later)

    def first_probe(self, session: Session, candidate: Candidate, role: Role) -> Probe:
        return self.newest.probe({**self.holds, self.package: candidate.version}, candidate)

    def furthest(self, working: Probe) -> Probe | None:
        """Find the newest later release that works."""
        assert working.locked
        is_large = any(pin.size > _LARGE for pin in working.locked.pins if pin.name == self.package)
        spare = 0 if is_large else int(_SPARE_SECONDS / (working.seconds + _TO_BUILD))
        span = span_of(self.candidates)
        while isinstance(step := next_newest_step(span, self.marks(0, span.count), spare), Try):
            self.take(step, Role.SEARCH)
        return self.probe(step) if step else None

    def next_one(self, working: Probe) -> Probe | None:
        """Return the next release if it works after all, since what came with it was at fault.

        So it is also tried with nothing else moved, and then with its new needs as of its day.
        """
        for release in self.candidates[1:2]:
            probe = self.first_probe(self.session, release, Role.SEARCH)
            probe = self.session.prober.believed(probe, _AT_A_HOLD)
            holds = {**self.holds, self.package: release.version}
            for day in (None, day_of(release)):
                if probe.outcome is not Outcome.PASS:
                    probe = self.newest.probe(holds, release, working.locked, day)
            return probe if probe.outcome is Outcome.PASS else None
        return None

    def described(self, working: Probe) -> Hold:
        """Say what stops it, from a run among the very packages that work."""
        package, version = self.package, self.holds[self.package]
        newest = self.later[-1].version if self.later else version
        said = "No later release was seen to work with all the others."
        hold = Hold(package, version, None, said, newest, keeps_back=self._kept_back(working))
        unbuilt = None
        for release in self.later:
            holds = {**self.holds, package: release.version}
            probe = self.newest.probe(holds, release, near=working.locked)
            if probe.outcome is Outcome.UNBUILDABLE:
                unbuilt = unbuilt or self._stopped(hold, release, working, probe)
            elif probe.outcome is not Outcome.PASS:
                return self._stopped(hold, release, working, probe)
        return unbuilt or hold

    def _stopped(self, hold: Hold, release: Candidate, working: Probe, probe: Probe) -> Hold:
        error, oracle = one_line(probe.error, 400), self.session.oracle
        doubt = probe.evidence and emulation.doubt(self.session, working, probe)
        if doubt or probe.outcome is Outcome.SKIP:
            said = f"{release.version} cannot be tested here: {error} {doubt or ''}"
            return replace(hold, error=said.strip())
        if self.session.judge.is_flaky(probe):
            error = f"{error} (in some runs)"
        run = probe.evidence
        broken = oracle.broken(run) if run and isinstance(oracle, StillWorks) else ()
        return replace(hold, first_bad=release.version, error=error, tests=(*broken,))

    def _kept_back(self, working: Probe) -> tuple[PackageChange, ...]:
        assert working.locked
        alone = self.newest.resolves({self.package: self.holds[self.package]})
        if not (alone and (free := self.newest.resolves({}))):
            return ()
        has = working.locked.versions
        return tuple(
            PackageChange(one.package, has[one.package], one.after)
            for one in alone.changes_to(free)
            if one.before and one.after and one.package in has.keys() - self.holds
            if Version(has[one.package]) < Version(one.after)
        )
