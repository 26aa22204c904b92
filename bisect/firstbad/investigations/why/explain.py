"""From a symptom to its cause: make it show, find where it does not, and ask `culprit`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from firstbad.environments.building.build import Builder
from firstbad.environments.listing.releases import Releases
from firstbad.environments.pythons import OWN
from firstbad.environments.source.uncapped import uncapped
from firstbad.environments.source.wheels import Wheels
from firstbad.investigations.core.needs import is_in_doubt, is_of_the_set_up
from firstbad.investigations.core.planner import Planner, pinning
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.measures.differences import differences, measuring
from firstbad.investigations.mixtures.circumstances import (
    Known,
    Place,
    dated_like,
    earlier,
    other_pythons,
    other_setups,
)
from firstbad.investigations.mixtures.culprits import find_culprits
from firstbad.investigations.mixtures.mixing import free_to_move, probe_side
from firstbad.investigations.why.builds import explain_build, failed_build
from firstbad.investigations.why.cures import pins_between
from firstbad.investigations.why.holding import hold
from firstbad.investigations.why.rounds import Rounds
from firstbad.model.answers.bisection import Status
from firstbad.model.answers.explanation import Explanation
from firstbad.model.basics.text import one_line
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.oracles import symptoms, tests
from firstbad.oracles.lacks import lacks_an_own_module
from firstbad.oracles.oracle import Checks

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
        return self.place.named_with(self.probe)

    @property
    def fails(self) -> bool:
        """Whether it shows a failure, be it one that may yet prove to be the set-up's."""
        is_doubted = is_in_doubt(self.planner.ledger, self.probe, self.planner.learning)
        return self.probe.outcome is Outcome.FAIL or is_doubted


@dataclass(frozen=True)
class Why:
    releases: Releases
    builder: Builder
    wheels: Wheels
    pre: bool
    known: Known

    def explain(self, planner: Planner) -> tuple[Planner, Explanation]:
        """Return the answer, and the planner of the set-up that it is from."""
        self._say(planner, "First, to make the fault show.")
        tried = [*self._suspected(planner)]
        ran = next((one for one in tried if one.probe.outcome is Outcome.PASS), None)
        if failing := [one for one in tried if one.fails]:
            return self._from_a_failure(self._the_users(failing))
        if broken := self._unbuilt(tried[0]):
            return explain_build(
                broken.planner, broken.place, broken.probe, self.releases, self.wheels
            )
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
                lambda probe: probe.outcome.testable or is_of_the_set_up(probe),
            )
            yield Seen(own, place, probe)
            if probe.outcome is Outcome.FAIL and (self.known.day_is_given or planner.repro.expect):
                return
            if lacks_an_own_module(probe.witness):
                return

    def _unbuilt(self, seen: Seen) -> Seen | None:
        """Find a failure to build the user's packages, also one that another Python was spared."""
        side, lock = seen.place.side, seen.probe.locked
        wanted = side.python_minor or side.near or OWN.minor
        is_free = not (side.python_minor or seen.planner.resolver.pythons.fixed)
        if lock and is_free and lock.python.minor != wanted:
            place = replace(seen.place, side=replace(side, python_minor=wanted, differs=[]))
            seen = Seen(seen.planner, place, probe_side(seen.planner, place.side, "bad"))
        return seen if failed_build(seen.probe) else None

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
        rounds = replace(self._rounds(bad), may_change_python=False)
        planner, result = rounds.explain()
        # An earlier day may have brought an earlier Python with it.
        if result.culprits and all(one.package != "python" for one in result.culprits):
            return planner, result
        self._say(bad.planner, "It has never worked there, so that is not what broke.")
        return None

    def _from_a_failure(self, bad: Seen) -> tuple[Planner, Explanation]:
        if not bad.planner.repro.compare:
            return self._rounds(bad).explain()
        message = (
            f"It fails with {bad.words}, so nothing can be compared: {one_line(bad.probe.error)}"
        )
        return bad.planner, Explanation(bad.probe.repro, Status.UNTESTABLE, message)

    def _rounds(self, bad: Seen) -> Rounds:
        bad = self._uncapped(bad)
        trusted = self.known.trusted(bad.planner.repro)
        rounds = Rounds(
            bad.planner, bad.place, bad.probe, trusted, self.releases, self.builder, self.pre
        )
        return replace(rounds, has_good_end=bool(self.known.good))

    def _uncapped(self, bad: Seen) -> Seen:
        """Lift the limits that the user's own projects set, as the cause may lie beyond one."""
        planner, lock = bad.planner, bad.probe.locked
        assert lock
        own = {p.name: wheel for p in lock.pins if (wheel := uncapped(p.url, self.wheels))}
        if not own:
            return bad
        pins = tuple(
            replace(p, url=own[p.name].wheel, hashes=(own[p.name].files,)) if p.name in own else p
            for p in lock.pins
        )
        needed = planner.repro.dependencies
        for wheel in (wheel for wheel in own.values() if wheel.package in planner.repro.packages):
            needed = pinning(needed, wheel)
        planner = replace(planner, repro=replace(planner.repro, dependencies=needed))
        probe = planner.in_lock(bad.probe.candidate, replace(lock, pins=pins), Role.SEARCH)
        return Seen(planner, bad.place, probe)

    def _from_a_difference(self, bad: Seen) -> tuple[Planner, Explanation]:
        repro, lock = bad.planner.repro, bad.probe.locked
        assert lock
        self._say(bad.planner, "Nothing fails, so it is compared with an earlier environment.")
        places = self.known.trusted(repro) if self.known.good else []
        places = [place for place in places if place not in self.known.suspected(repro)]
        places = [dated_like(repro, place, bad.place, lock) for place in places]
        places = places or [earlier(repro, bad.place, lock, n, True) for n in _DAYS_TO_COMPARE]
        message = f"Nothing fails with {bad.words}, nor anywhere near that."
        result = Explanation(repro.name, Status.NOT_REPRODUCED, message)
        for place in (_on_python_of(bad, place) for place in places):
            planner = measuring(bad.planner)
            good = self._run(replace(bad, planner=planner), place)
            if good.outcome is not Outcome.PASS or good.lock == lock.id:
                continue
            names, verdict = [repro.compare], "It does no worse than with"
            if not repro.compare:
                after = probe_side(planner, bad.place.side, "bad")
                found = differences(planner, good, after, _SECONDS_TO_COMPARE)
                result = replace(result, differences=(*found.worse, *found.better))
                for doubt in found.doubts:
                    planner.ledger.warn(doubt)
                    verdict = "Not all of it could be compared with"
                names = [one.name for one in found.worse if one.name not in _NOT_FOLLOWED]
            if names:
                own = replace(bad.planner, repro=replace(repro, compare=names[0]))
                own, answer = self._culprits(place, replace(bad, planner=own))
                if answer.status is not Status.NOT_REPRODUCED:
                    return own, replace(answer, differences=result.differences)
            result = replace(result, message=f"{message} {verdict} {place.words}.")
        return bad.planner, result

    def _culprits(self, good: Place, bad: Seen) -> tuple[Planner, Explanation]:
        self._say(bad.planner, f"It works with {good.words}. Now, to find the change that matters.")
        planner = replace(bad.planner, ledger=bad.planner.ledger.fresh())
        assert bad.probe.locked
        side = replace(bad.place.side, python_minor=bad.probe.locked.python.minor)
        found = find_culprits(planner, self.releases, self.pre, good.side, side)
        result = Explanation(**vars(found), shows=bad.words, works=good.words)
        passing = next((one for one, _ in found.boundaries if one), None)
        if not (found.status.located and found.bad and found.bad.locked and passing):
            return planner, result
        self._say(planner, f"Found: {found.message}")
        held = hold(free_to_move(planner), self.releases, self.pre, found.bad, found, passing)
        if held and held.probe.locked and held.probe.outcome is Outcome.PASS:
            result = replace(
                result, **pins_between(found.bad.locked, held.probe.locked, held.names)
            )
        return planner, result

    def _run(self, bad: Seen, place: Place) -> Probe:
        """Run a place that may work, in the set-up and on the Python of a failure."""
        self._say(bad.planner, f"Trying {place.words}.")
        return probe_side(bad.planner, _on_python_of(bad, place).side, "good")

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
