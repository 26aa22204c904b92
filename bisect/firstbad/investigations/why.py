"""From a symptom to its cause: make it show, find where it does not, and ask `culprit`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from firstbad.environments.pythons import minor_of_day
from firstbad.environments.releases import Releases
from firstbad.investigations.axis import mark_of
from firstbad.investigations.circumstances import (
    Known,
    Place,
    days_back,
    earlier,
    other_pythons,
    other_setups,
)
from firstbad.investigations.culprits import find_culprits
from firstbad.investigations.differences import differences, measuring
from firstbad.investigations.mixtures import probe_side
from firstbad.investigations.planner import Planner
from firstbad.investigations.setups import in_a_fitting_setup
from firstbad.model.bisection import Status
from firstbad.model.explanation import Explanation
from firstbad.model.probe import Outcome, Probe
from firstbad.model.text import one_line
from firstbad.oracles import symptoms, tests
from firstbad.oracles.oracle import Checks
from firstbad.search.boundary import Span, next_step
from firstbad.search.steps import Mark, Try

_WEEK, _HALF_A_YEAR = 7, 182
_DAYS_TO_COMPARE = (91, 365)
_SECONDS_TO_COMPARE = 30
_NOT_FOLLOWED = ("import-time",)
"""It grows with most releases, so it is listed, and only bisected on request."""


@dataclass(frozen=True)
class Seen:
    """A run in one place, with the planner of its set-up."""

    planner: Planner
    place: Place
    probe: Probe

    @property
    def words(self) -> str:
        python = f"Python 3.{self.probe.locked.python.minor}" if self.probe.locked else ""
        return self.place.words + ("" if python in self.place.words else f", on {python}")


@dataclass(frozen=True)
class Why:
    releases: Releases
    pre: bool
    known: Known

    def explain(self, planner: Planner) -> tuple[Planner, Explanation]:
        """Return the answer, and the planner of the set-up that it is from."""
        self._say(planner, "First, to make the fault show.")
        tried = [*self._suspected(planner)]
        ran = next((one for one in tried if one.probe.outcome is Outcome.PASS), None)
        failing = [one for one in tried if one.probe.outcome is Outcome.FAIL]
        if failing:
            return self._from_a_failure(self._the_users(failing))
        if not planner.repro.compare and (base := ran or tried[0]).probe.locked:
            for seen in self._elsewhere(base):
                if seen.probe.outcome is Outcome.FAIL and (found := self._if_new(seen)):
                    where = seen.words.removeprefix(base.place.words).lstrip(", ")
                    python = base.words.removeprefix(base.place.words).lstrip(", ")
                    where = where.removeprefix(f"{python}, ")
                    message = f"{found[1].message} The fault shows {where}."
                    return found[0], replace(found[1], message=message)
        if ran and not planner.repro.expect:
            return self._from_a_difference(ran)
        if ran:
            message = f"Nothing fails as `expect` says with {ran.words}, nor anywhere near that."
            return planner, Explanation(planner.repro.name, Status.NOT_REPRODUCED, message)
        last = tried[-1]
        message = (
            f"With {last.words} it is `{last.probe.outcome}`: {one_line(last.probe.error, 400)}"
        )
        return planner, Explanation(planner.repro.name, Status.UNTESTABLE, message, bad=last.probe)

    def _suspected(self, planner: Planner) -> Iterator[Seen]:
        for place in self.known.suspected(planner.repro):
            self._say(planner, f"Trying {place.words}.")
            own, probe = in_a_fitting_setup(
                planner,
                functools.partial(_first_run, place=place),
                lambda probe: probe.outcome.testable,
            )
            yield Seen(own, place, probe)
            if probe.outcome is Outcome.FAIL and (self.known.day_is_given or planner.repro.expect):
                return

    def _the_users(self, failing: list[Seen]) -> Seen:
        """Choose between two failures of the bad release: today's, and that of its own day."""
        today, then = failing[0], failing[-1]
        if today is then or symptoms.fail_alike(today.probe, then.probe):
            return today
        good = self.known.trusted(today.planner.repro)[0] if self.known.good else None
        if good and not _works(self._run(today, good), today.probe):
            today, then = then, today
        today.planner.ledger.warn(
            f"With {then.words}, it fails in another way: {one_line(then.probe.error)} "
            "If that is your bug, name it in --expect."
        )
        return today

    def _elsewhere(self, base: Seen) -> Iterator[Seen]:
        planner, lock = base.planner, base.probe.locked
        assert lock and planner.ledger.latest
        gpus = planner.ledger.latest.gpus_seen
        tries = [
            (replace(planner, repro=repro), replace(base.place, words=f"{base.words}, {words}"))
            for words, repro in other_setups(planner.repro, lock, gpus)
            if repro.gpus != 0 or planner.ledger.runner.settings.device != "cuda"
        ]
        tries += [(planner, place) for place in other_pythons(planner, base.place, lock)]
        for own, place in tries:
            self._say(planner, f"Trying {place.words}.")
            own = replace(own, ledger=own.ledger.fresh())
            yield Seen(own, place, _first_run(own, place))
            own.ledger.take_back_warnings()

    def _if_new(self, bad: Seen) -> tuple[Planner, Explanation] | None:
        """Follow a failure in a set-up of our own choosing, unless it has always been so there."""
        if good := self._working(bad):
            planner, result = self._culprits(good, bad)
            # An earlier day may have brought an earlier Python with it.
            if all(one.package != "python" for one in result.culprits):
                return planner, result
        self._say(bad.planner, "It has never worked there, so that is not what broke.")
        return None

    def _from_a_failure(self, bad: Seen) -> tuple[Planner, Explanation]:
        assert bad.probe.locked
        good = self._working(bad) or self._back_in_time(bad, _HALF_A_YEAR, keep_torch=False)
        for place in () if good else other_pythons(bad.planner, bad.place, bad.probe.locked):
            if _works(self._run(bad, place, near=place.side.near), bad.probe):
                good = place
                break
        if good:
            return self._culprits(good, bad)
        message = (
            f"It fails with {bad.words}, and works in no earlier environment and on no other "
            "Python that was tried. The bug is old, or the program itself has a mistake."
        )
        result = Explanation(bad.probe.repro, Status.NO_GOOD, message, bad=bad.probe)
        return bad.planner, replace(result, shows=bad.words)

    def _working(self, bad: Seen) -> Place | None:
        self._say(bad.planner, f"It fails: {one_line(bad.probe.error)}")
        self._say(bad.planner, "Next, to find an environment in which it works.")
        for place in self.known.trusted(bad.planner.repro):
            if _works((seen := self._run_of_old(bad, place)).probe, bad.probe):
                return seen.place
        return self._back_in_time(bad, _WEEK, keep_torch=bad.planner.repro.package != "torch")

    def _back_in_time(self, bad: Seen, days: int, keep_torch: bool) -> Place | None:
        """Stride back in steps of so many days, as a bisection does without a good end."""
        lock = bad.probe.locked
        assert lock
        last = days_back(bad.planner.repro, bad.place, lock) // days
        if not (keep_torch or "torch" in lock.versions):
            return None
        seen = {last: Mark.BAD}
        while isinstance(step := next_step(Span(last + 1, good_given=False), seen), Try):
            back = (last - step.positions[0]) * days
            place = earlier(bad.planner.repro, bad.place, lock, back, keep_torch)
            if _works((then := self._run_of_old(bad, place)).probe, bad.probe):
                return then.place
            seen[step.positions[0]] = mark_of(then.probe)
        return None

    def _from_a_difference(self, bad: Seen) -> tuple[Planner, Explanation]:
        repro, lock = bad.planner.repro, bad.probe.locked
        assert lock
        self._say(bad.planner, "Nothing fails, so it is compared with an earlier environment.")
        places = self.known.trusted(repro) if self.known.good else []
        places = [place for place in places if place not in self.known.suspected(repro)]
        places = places or [earlier(repro, bad.place, lock, n, True) for n in _DAYS_TO_COMPARE]
        message = f"Nothing fails with {bad.words}, nor anywhere near that."
        result = Explanation(repro.name, Status.NOT_REPRODUCED, message)
        for place in (_on_python_of(bad, place) for place in places):
            planner = measuring(bad.planner)
            good = self._run(replace(bad, planner=planner), place)
            if good.outcome is not Outcome.PASS or good.lock == lock.id:
                continue
            names = [repro.compare]
            if not repro.compare:
                after = probe_side(planner, bad.place.side, "bad")
                found = differences(planner, good, after, _SECONDS_TO_COMPARE)
                result = replace(result, differences=(*found.worse, *found.better))
                names = [one.name for one in found.worse if one.name not in _NOT_FOLLOWED]
            if names:
                own = replace(bad.planner, repro=replace(repro, compare=names[0]))
                own, answer = self._culprits(place, replace(bad, planner=own))
                if answer.status is not Status.NOT_REPRODUCED:
                    return own, replace(answer, differences=result.differences)
            result = replace(result, message=f"{message} It does no worse than with {place.words}.")
        return bad.planner, result

    def _culprits(self, good: Place, bad: Seen) -> tuple[Planner, Explanation]:
        self._say(bad.planner, f"It works with {good.words}. Now, to find the change that matters.")
        planner = replace(bad.planner, ledger=bad.planner.ledger.fresh())
        assert bad.probe.locked
        side = replace(bad.place.side, python_minor=bad.probe.locked.python.minor)
        found = find_culprits(planner, self.releases, self.pre, good.side, side)
        return planner, Explanation(**vars(found), shows=bad.words, works=good.words)

    def _run(self, bad: Seen, place: Place, near: int | None = None) -> Probe:
        """Run a place that may work, in the set-up and on the Python of a failure."""
        self._say(bad.planner, f"Trying {place.words}.")
        return probe_side(bad.planner, (place if near else _on_python_of(bad, place)).side, "good")

    def _run_of_old(self, bad: Seen, place: Place) -> Seen:
        """Where it fails as old code does on a new Python, run it again on one of its day."""
        probe, near = self._run(bad, place), minor_of_day(place.side.cutoff)
        is_too_old = probe.outcome is Outcome.OTHER and symptoms.looks_incompatible(probe)
        if is_too_old and probe.locked and near < probe.locked.python.minor:
            place = Place(f"{place.words}, on an older Python", replace(place.side, near=near))
            return Seen(bad.planner, place, self._run(bad, place, near))
        return Seen(bad.planner, _on_python_of(bad, place), probe)

    def _say(self, planner: Planner, step: str) -> None:
        planner.ledger.listener.notice(step)


def _first_run(planner: Planner, place: Place) -> Probe:
    """Run it, and a quick pass twice more. Nothing is learned from a suite."""
    planner.ledger.looks_for_a_suite = True
    probe = probe_side(planner, place.side, "bad")
    if probe.outcome is Outcome.PASS and not planner.repro.compare and probe.seconds < 5:
        planner.ledger.confirm((probe, Checks(passes=3)))
    return planner.ledger.current(probe)


def _on_python_of(bad: Seen, place: Place) -> Place:
    assert bad.probe.locked
    return replace(place, side=replace(place.side, near=bad.probe.locked.python.minor))


def _works(probe: Probe, bad: Probe) -> bool:
    """Whether it passes. Of a suite, it is enough that a test does which fails in `bad`."""
    if probe.evidence and bad.evidence and tests.is_a_suite(bad.evidence):
        return bool(tests.newly_failing(probe.evidence, bad.evidence))
    return probe.outcome is Outcome.PASS
