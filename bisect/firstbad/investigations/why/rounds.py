"""Explain a failure cause by cause: find one, hold it back, and go on with what still fails."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from firstbad.investigations.core.needs import accepted, is_rid_of, of_the_set_up
from firstbad.investigations.core.session import Session
from firstbad.investigations.mixtures.circumstances import Place, dated_like
from firstbad.investigations.mixtures.clues import Clues
from firstbad.investigations.mixtures.culprits import between, of_all_causes
from firstbad.investigations.mixtures.mixing import free_to_move
from firstbad.investigations.suites import following as suites
from firstbad.investigations.why import steps
from firstbad.investigations.why.cures import pins_between
from firstbad.investigations.why.holding import Held, hold
from firstbad.investigations.why.target import Target
from firstbad.investigations.why.working import Tried, Working
from firstbad.model.answers.bisection import Finding, Status
from firstbad.model.answers.culprits import Culprits, Explanation
from firstbad.model.basics.text import one_line
from firstbad.model.packages.lock import PackageChange
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles import tests
from firstbad.oracles.tests import WHOLE

_MOST_CAUSES = 8
_OF_A_MINIATURE = "Its good end fails too, so a stand-in may be the cause, and nothing is blamed."


@dataclass(frozen=True)
class _Cause:
    session: Session
    """Knows it for the bug."""
    answer: Culprits
    tests: tuple[str, ...]
    error: str
    works: str | None
    """Where all of it passes. None if the search started from where only a part does."""
    held: Held | None


@dataclass
class Rounds:
    session: Session
    place: Place
    first: Probe
    """The failure in that place."""
    trusted: Sequence[Place]
    has_good_end: bool = False
    may_change_python: bool = True
    _causes: list[_Cause] = field(default_factory=list)
    _good: list[Tried] = field(default_factory=list)
    _left: list[Finding] = field(default_factory=list)
    """What fails for no cause that was found."""
    _other_error: str = ""

    def explain(self) -> tuple[Session, Explanation]:
        """Return the answer, and the session that knows its first cause for the bug."""
        assert self.first.locked
        imported = Clues(self.session, self.first.locked).imported()
        session, probe, ignored = free_to_move(self.session, imported), self.first, set[str]()
        for _ in range(_MOST_CAUSES):
            if not (target := Target.of(session, probe, ignored)):
                break
            if not self._causes:  # what `expect` does not name is not asked about
                asked = {test for group in target.groups for test in group}
                if session.repro.expect and target.is_a_suite:
                    ignored |= {*_failing(probe)} - asked
            if not (cause := self._next_cause(session, target)):
                break
            self._causes.append(cause)
            if not cause.held:
                ignored |= {*cause.tests} or {WHOLE}
                continue
            # From here on any failure is of interest, since the first may have hidden it.
            session = session.fresh(replace(session.repro, expect=(), expect_in=None))
            held = cause.session.judge.whole_twin(cause.held.probe)
            probe = session.surveying().rerun(held, held.role)
        return self._answer(probe)

    def _next_cause(self, session: Session, target: Target) -> _Cause | None:
        assert target.probe.locked
        failure, notice = target.failure(target.leads[0]), session.notice
        assert failure
        notice(f"It {'still fails' if self._causes else 'fails'}: {one_line(failure.error)}")
        if not target.lacks_something:
            accepted(target.session, target.probe)
        session.begin(steps.WORK)
        working = Working(target, self._place_now())
        if not (good := self._working(target, working)):
            return None
        self._good.append(good)
        mended = target.mended(good.probe)
        what = one_line(mended[0], 100) or "It"
        notice(f"{what} works with {good.words}.")
        session.begin(steps.CHANGE)
        own, bad = target.judging(mended[0], good.probe, session)
        passing, failing = (
            _again(own, one) for one in (good.probe, working.nearest_failure(mended[0], good.probe))
        )
        failing = failing if failing.outcome is Outcome.FAIL else bad
        likely = Clues(own, target.probe.locked).named_by(bad.witness) if bad.witness else []
        answer = between(own, failing, lambda: passing, likely)
        answer = replace(answer, bad=bad, changes=_changes(passing, bad))
        if answer.status.located:
            notice(f"Found: {answer.message}")
        held = hold(own, bad, answer, passing) if answer.culprits else None
        broken = _broken_by(target, answer, mended) if target.is_a_suite else ()
        works = good.words if good.probe.outcome is Outcome.PASS else None
        return _Cause(own, answer, broken, one_line(bad.error, 400), works, held)

    def _working(self, target: Target, working: Working) -> Tried | None:
        """Find where the target works. Otherwise note what is left unexplained."""
        known = self._known(target, working)
        if target.lacks_something:
            lead = target.leads[0]
            failure = target.failure(lead)
            for one in known if self.has_good_end else working.witnesses():
                if target.mended(one.probe) or is_rid_of(
                    failure, target.failure(lead, one.probe), one.probe
                ):
                    accepted(target.session, target.probe)
                    known = iter([one])
                    break
            else:
                self._leave(target, Status.UNTESTABLE)
                return None
        repro = self.session.repro
        if repro.miniature and self.has_good_end and not (repro.expect or self._causes):
            # Such as a width that the program has written out. No older release would mend that.
            if not (good := working.first_to_mend(known)):
                self._leave(target, Status.UNTESTABLE, _OF_A_MINIATURE)
            return good
        if not (good := working.find(known, self.may_change_python)):
            self._other_error = working.nearest_other_error(target.leads[0])
            self._leave(target, Status.NO_GOOD)
        return good

    def _known(self, target: Target, working: Working) -> Iterator[Tried]:
        """Run what has mended an earlier cause, and where the user says that it works."""
        assert self.first.locked
        for one in [*self._good]:
            yield replace(one, probe=_again(target.session, one.probe))
        for number, place in enumerate(self.trusted):
            for one in working.at(
                dated_like(self.session.repro, place, self.place, self.first.locked)
            ):
                yield one
            if self.has_good_end and number == len(self.trusted) - 1 and not self._causes:
                self.session.warn(
                    f"It does not work with {one.words} either: {one_line(one.probe.error)}"
                )

    def _place_now(self) -> Place:
        """Add what is held to the packages that the user's place names."""
        held = [name for cause in self._causes if cause.held for name in cause.held.names]
        names = (*self.place.side.requirements, *(name for name in held if name != "python"))
        return replace(self.place, side=replace(self.place.side, requirements=names))

    def _leave(self, target: Target, status: Status, why: str = "") -> None:
        for group in target.groups:
            failure = target.failure(group[0])
            assert failure
            said = why or of_the_set_up(failure)
            own = Status.UNTESTABLE if said else status
            message = said or "No older release, date or other Python that was tried mends it."
            named = tuple(group) if target.is_a_suite else ()
            self._left.append(Finding(one_line(failure.error, 400), named, own, message))

    def _answer(self, last: Probe) -> tuple[Session, Explanation]:
        name, shows = self.session.repro.name, self.place.named_with(self.first)
        left = tuple(one for one in self._left if one.tests)
        if not self._causes:
            status = Status.NO_GOOD
            message = (
                f"It fails with {shows}, and works with no older release, on no earlier date and "
                "on no other Python that was tried. The bug is old, or the program has a mistake."
            )
            if self._other_error:
                message += f" Or another fault hides the cause. {self._other_error}"
            if self._left and all(one.status is Status.UNTESTABLE for one in self._left):
                status, message = Status.UNTESTABLE, self._left[0].message
            return self.session, Explanation(
                name, status, message, bad=self.first, causes=left, shows=shows
            )
        causes = sorted(self._causes, key=lambda one: not one.answer.status.located)
        answers = [one.answer for one in causes]
        counted_ones = [one for one in answers if one.status.located] or answers
        status = max((one.status for one in counted_ones), key=list(Status).index)
        message = " ".join(dict.fromkeys(one.message for one in answers))
        if len(answers) > 1:
            message = f"It fails for {len(answers)} causes. {message}"
        findings = tuple(
            Finding(one.error, one.tests, one.answer.status, one.answer.message)
            for one in causes
            if one.tests or len(causes) > 1
        )
        result = Explanation(**vars(answers[0]), shows=shows, works=causes[0].works)
        changes = {change.package: change for one in answers for change in one.changes}
        culprits = of_all_causes((one.answer, one.tests) for one in causes)
        result = replace(result, status=status, culprits=culprits, causes=findings + left)
        result = replace(result, changes=tuple(changes.values()))
        if names := self._held_names(last):
            assert self.first.locked and last.locked
            result = replace(result, **pins_between(self.first.locked, last.locked, names))
            if failing := _failing(last):
                message += f" With the pins, {suites.named(failing)} still fails."
        elif status.located:
            message += " No pins were seen to cure it."
        return causes[0].session, replace(result, message=message)

    def _held_names(self, last: Probe) -> list[str]:
        """List what is held, if the last run shows that it cures what it was held for."""
        held = [one for one in self._causes if one.held]
        run = last.evidence
        if not (held and run):
            return []
        cured = last.outcome is Outcome.PASS or all(
            tests.passes(run, (one.tests or [WHOLE])[0]) for one in held
        )
        names = (name for one in held if one.held for name in one.held.names)
        return [*dict.fromkeys(names)] if cured else []


def _again(session: Session, probe: Probe) -> Probe:
    """Have another session judge the same environment."""
    made = "transplanted" if probe.package != "environment" else "given"
    return session.rerun(probe, Role.SEARCH, made)


def _failing(probe: Probe) -> list[str]:
    return tests.failing(probe.evidence) if probe.evidence else []


def _changes(good: Probe, bad: Probe) -> tuple[PackageChange, ...]:
    return tuple(good.locked.changes_to(bad.locked)) if good.locked and bad.locked else ()


def _broken_by(target: Target, answer: Culprits, mended: Sequence[str]) -> tuple[str, ...]:
    """List the tests that pass right before the culprit's change, and not right after it."""
    before, after = answer.boundaries[0] if answer.boundaries else (None, None)
    if not (before and after):
        return tuple(next(group for group in target.groups if mended[0] in group))
    turned = {*target.mended(before)} - {*target.mended(after)}
    return (mended[0], *(test for test in mended[1:] if test in turned))
