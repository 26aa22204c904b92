"""What fails in one environment, and whether a run in another is rid of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from firstbad.investigations.core.needs import accepted
from firstbad.investigations.core.session import Session
from firstbad.model.evidence import RankEvidence
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles import tests
from firstbad.oracles.choice import expected
from firstbad.oracles.lacks import lack_of
from firstbad.oracles.signature import failures
from firstbad.oracles.tests import WHOLE

_SLOW_SUITE = 30.0


@dataclass(frozen=True)
class Target:
    session: Session
    """Runs what fails."""
    probe: Probe
    groups: Sequence[Sequence[str]]
    """The failing tests by their error, the largest group first."""

    @classmethod
    def of(cls, session: Session, probe: Probe, ignored: Collection[str]) -> Self | None:
        """Take what fails in a run, but for the `ignored` tests. None if that is nothing."""
        run, repro = probe.evidence, session.repro
        if not (run and probe.locked) or probe.outcome in (Outcome.PASS, Outcome.SKIP):
            return None
        if not (tests.is_a_suite(run) and run.failures):
            if WHOLE in ignored or not probe.witness:
                return None
            return cls(session, session.rerun(probe, Role.SEARCH), [[WHOLE]])
        signature = expected(repro)
        failing = [
            case.id
            for whole in run.cases
            for case in whole.parts or [whole]
            if case.id not in ignored and (one := run.failure_of(case)) and signature.matches(one)
        ]
        if not failing:
            return None
        groups, own = tests.by_cause(run, failing), session.surveying()
        probe = own.rerun(probe, Role.SEARCH)
        if probe.seconds > _SLOW_SUITE and not any(case.is_group for case in run.cases):
            few = replace(own, only=tuple(failing))
            alone = few.rerun(probe, Role.SEARCH)
            if alone.evidence and all(tests.failure_in(alone.evidence, t) for t in failing):
                return cls(few, alone, groups)
        return cls(own, probe, groups)

    @property
    def is_a_suite(self) -> bool:
        run = self.probe.evidence
        return bool(run and tests.is_a_suite(run) and run.failures)

    @property
    def leads(self) -> list[str]:
        """A test of each group, but of those that lack something only if no other fails."""
        firsts = [group[0] for group in self.groups]
        return [test for test in firsts if not lack_of(self.failure(test))] or firsts

    @property
    def lacks_something(self) -> bool:
        return bool(lack_of(self.failure(self.leads[0])))

    def failure(self, test: str, probe: Probe | None = None) -> RankEvidence | None:
        """Say how a test fails, here or in another run."""
        probe = probe or self.probe
        if not (run := probe.evidence) or run.invalid or probe.outcome is Outcome.SKIP:
            return None
        if not self.is_a_suite:
            return probe.witness
        return tests.failure_in(run, test) or (
            None if run.cases else next(iter(failures(run)), None)
        )

    def mended(self, probe: Probe) -> list[str]:
        """List the tests that pass in another run, in the order of their groups."""
        run, own = probe.evidence, self.probe.evidence
        if not (run and own) or run.invalid:
            return []
        if self.is_a_suite:
            return [test for group in self.groups for test in group if tests.passes(run, test)]
        gets_to_its_tests = not own.cases and tests.passes(run, WHOLE)
        return [WHOLE] if probe.outcome is Outcome.PASS or gets_to_its_tests else []

    def judging(self, test: str, good: Probe, like: Session) -> tuple[Session, Probe]:
        """Return a session like another whose bug is this test's failure, and the run here."""
        own = self.session
        if self.is_a_suite or good.outcome is not Outcome.PASS:
            own = like.following(test, self.session.only)
        return own, accepted(own, own.rerun(self.probe, Role.SEARCH))
