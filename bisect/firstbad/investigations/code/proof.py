"""Find the fewest definitions whose old text cures a bad release, and prove it by runs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from firstbad.environments.uv import Unbuildable
from firstbad.investigations.code.definitions import Definition
from firstbad.investigations.code.reverts import Reverts
from firstbad.investigations.code.suspects import KEPT, Leads, expect_trace, find_leads
from firstbad.investigations.core.compare import checks_for, repeats_of
from firstbad.investigations.core.session import Session
from firstbad.investigations.measures.measuring import what_is_left
from firstbad.model.answers.bisection import Suspect
from firstbad.model.answers.patch import Guilty, Patch, PatchStatus
from firstbad.model.basics.text import counted, one_line
from firstbad.model.errors import MachineFault
from firstbad.model.packages.candidate import short
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles import tests
from firstbad.oracles.oracle import Checks
from firstbad.search.steps import Mark
from firstbad.search.subset import smallest_failing, without_needless

_SECONDS, _MOST_TRIES = 600.0, 60
"""Where the user has set no budget."""
_MOST_STARTS, _MOST_MENDS = 3, 5
_REPEAT_THE_CURE = (3.0, 1, 4)
_TO_SHOW_A_FLAKY_BUG = Checks(passes=8, failures=8)

Chosen = Sequence[Definition]


class _Spent(Exception):
    """The budget allows no further try."""


def find_patch(
    session: Session, good: Probe, bad: Probe, budget: float | None
) -> tuple[tuple[Suspect, ...], Patch]:
    """Return the suspects at a boundary, and the patch. `budget` is in seconds."""
    record, name = session.tools.record, session.repro.name
    earlier = len(record.probes(name))
    expect_trace(session, good)
    leads = find_leads(session, good, bad)
    patch = Patch(PatchStatus.NONE, "The bug did not show under the tracer.")
    if leads:
        session.notice(f"Does the code of {short(good.version)} cure it?")
        try:
            patch = _patch(session, good, bad, leads, budget)
        except (MachineFault, Unbuildable) as fault:  # the answer stands without a patch
            patch = replace(patch, message=one_line(str(fault), 400))
    runs = len(record.probes(name)) - earlier
    return leads.suspects[:KEPT] if leads else (), replace(patch, runs=runs)


def _patch(session: Session, good: Probe, bad: Probe, leads: Leads, budget: float | None) -> Patch:
    deadline = time.monotonic() + (budget or _SECONDS)
    good, bad = (
        session.judge.current(one) if session.judge.runs(one) else session.rerun(one, Role.REPEAT)
        for one in (good, bad)
    )
    if session.judge.habits.is_cold and not session.oracle.compares:
        bad = session.prober.believed(bad, _TO_SHOW_A_FLAKY_BUG)
    if (good.outcome, bad.outcome) != (Outcome.PASS, Outcome.FAIL):
        said = f"{short(good.version)} is `{good.outcome}` and {short(bad.version)} `{bad.outcome}`"
        return Patch(PatchStatus.NONE, f"Taken by themselves, {said}.")
    reverts = Reverts(session, good, bad, leads)
    try:
        return _Proof(session, good, bad, reverts, deadline, None if budget else _MOST_TRIES).find()
    finally:
        for lock in reverts.tried.values():
            session.tools.builder.discard(lock)


@dataclass
class _Proof:
    session: Session
    good: Probe
    bad: Probe
    reverts: Reverts
    deadline: float
    tries_left: int | None
    """Stored runs are free, so that the same command goes on."""
    _cures: list[Chosen] = field(default_factory=list)
    _lacked: dict[Definition, list[Definition]] = field(default_factory=dict)
    _untested: set[frozenset[Definition]] = field(default_factory=set)

    def find(self) -> Patch:
        try:
            for _ in range(_MOST_STARTS):  # a pass may prove to have been by chance
                found = self._smallest()
                if self._is_in_doubt(found):
                    continue
                if not found:
                    break
                if self._is_confirmed(found):
                    return self._proved(found)
            return Patch(PatchStatus.NONE, self._why_none())
        except _Spent:
            said = "The budget is spent. The same command goes on from here."
            for cure in sorted(self._cures, key=len)[:1]:
                if self._is_confirmed(cure):
                    return self._cure(PatchStatus.PARTIAL, cure, f"Fewer may do. {said}")
            return Patch(PatchStatus.NONE, said)

    def _is_in_doubt(self, found: Chosen) -> bool:
        """Repeat the hasty tries that the answer would rest on, and say if one proves wrong."""
        fewer = ([other for other in found if other != one] for one in found)
        sets = [*fewer] if found else [self._together(self.reverts.definitions)]
        tried = (some for some in sets if some and self.reverts.lock(some).id in self.reverts.tried)
        was_cold = self.session.judge.habits.is_cold
        for some in tried:
            while self.session.prober.doubt([self.reverts.probe(some)]):
                pass
        return self.session.judge.habits.is_cold and not was_cold

    def _why_none(self) -> str:
        elsewhere = "The cause may lie in compiled code, in data, or in what else moved."
        if not self.reverts.definitions:
            return f"No Python definition that ran has changed. {elsewhere}"
        changed = f"the {counted(len(self.reverts.definitions), 'changed definition')} that ran"
        if self._test(self._together(self.reverts.definitions)) is Mark.GOOD:
            return f"The bug stays with {changed} put back. {elsewhere}"
        return f"No mixture that was tried of {changed} passes, and some fail in other ways."

    def _smallest(self) -> list[Definition]:
        """Search with all that goes together, and then see what of that is needed."""
        found = smallest_failing(self.reverts.definitions, self._test_together, ranked=True)
        # A name that came back for another's sake may be the cure itself, so all are tried.
        found = without_needless(self._together(found), self._test_if_whole)
        # Of two that need each other, the likelier is the one to name.
        return without_needless(sorted(found, key=self._place, reverse=True), self._test)

    def _test_if_whole(self, chosen: Chosen) -> Mark:
        """To leave out what the others bring back anyway would show nothing."""
        is_whole = len(self.reverts.ties.with_needs(chosen)) == len(chosen)
        return self._test(chosen) if is_whole else Mark.UNTESTABLE

    def _together(self, some: Chosen) -> list[Definition]:
        learned = (other for one in some for other in self._lacked.get(one, ()))
        return self.reverts.ties.with_partners([*some, *learned])

    def _test_together(self, some: Chosen) -> Mark:
        """Where one or two fail in another way, add what their error points at, a few times."""
        lacked = self._lacked.setdefault(some[-1], [])
        while (mark := self._test(chosen := self._together(some))) is Mark.UNTESTABLE:
            may_mend = len(some) <= 2 and len(lacked) < _MOST_MENDS
            if not (may_mend and (more := self.reverts.lacked_by(chosen))):
                break
            lacked.append(more)
        return mark

    def _test(self, chosen: Chosen) -> Mark:
        """What is searched for here is a cure, so that is what counts as bad."""
        is_new = self.reverts.lock(chosen).id not in self.reverts.tried
        if is_new and (time.monotonic() > self.deadline or self.tries_left == 0):
            raise _Spent
        probe = self.reverts.probe(chosen)
        if is_new and self.tries_left and not probe.cached:
            self.tries_left -= 1
        probe = self.session.prober.believed(probe, checks_for(self.session))
        if self._is_cured(probe):
            self._cures.append(chosen)
            return Mark.BAD
        if probe.outcome in (Outcome.SKIP, Outcome.UNBUILDABLE):
            self._untested.add(frozenset(chosen))
        return Mark.GOOD if probe.outcome.testable else Mark.UNTESTABLE

    def _is_cured(self, probe: Probe) -> bool:
        """Whether each run passes, as do all tests that did, and a measure is all the way back."""
        if any(run.outcome is not Outcome.PASS for run in (probe, *self.session.judge.runs(probe))):
            return False
        if self.session.oracle.compares:
            return not what_is_left(self.session, self.good, probe)
        good, bad = self.good.evidence, self.bad.evidence
        assert good and bad
        return not any(
            tests.result_of(bad, test) in ("pass", "fail")
            for run in self.session.judge.evidence(probe.subject)
            for test in tests.no_longer_passing(good, run)
        )

    def _is_confirmed(self, chosen: Chosen) -> bool:
        probe = self.reverts.probe(chosen)
        warm = sum(run.warm for run in self.session.judge.evidence(probe.subject))
        fresh = repeats_of(probe, *_REPEAT_THE_CURE)
        for checks in (replace(fresh, passes=fresh.passes + warm), checks_for(self.session)):
            probe = self.session.prober.believed(probe, checks)
        return self._is_cured(probe)

    def _proved(self, found: Chosen) -> Patch:
        if any(frozenset(found) - {one} in self._untested for one in found):
            return self._cure(PatchStatus.PARTIAL, found, "Fewer cannot be tested here.")
        return self._cure(PatchStatus.PROVED, found, "None can be left out." * bool(found[1:]))

    def _cure(self, status: PatchStatus, found: Chosen, more: str) -> Patch:
        found = sorted(self.reverts.with_the_missed(found), key=self._place)
        if others := self.reverts.others_in(found):
            more += f" The patch also restores what that needs of {' and '.join(others)}."
        message = (
            f"{self.bad.package} {short(self.bad.version)} passes with "
            f"{counted(len(found), 'definition')} as in {short(self.good.version)}. {more.strip()}"
        )
        return Patch(
            status,
            message.strip(),
            definitions=tuple(Guilty(one.file, one.name) for one in found),
            changes=tuple(one.change for one in found),
            diff=self.reverts.diff(found),
        )

    def _place(self, one: Definition) -> int:
        ranked = self.reverts.definitions
        return ranked.index(one) if one in ranked else len(ranked)
