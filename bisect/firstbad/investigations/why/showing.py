"""Make the fault show: where the user says that it broke, or else in a set-up near that."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from firstbad.environments.pythons import OWN
from firstbad.environments.source.builds import uncapped
from firstbad.investigations.core.needs import is_in_doubt, is_of_the_set_up
from firstbad.investigations.core.placing import only_built
from firstbad.investigations.core.planner import pinning
from firstbad.investigations.core.session import Session
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.investigations.mixtures.circumstances import (
    Known,
    Place,
    earlier,
    other_pythons,
    other_setups,
)
from firstbad.investigations.mixtures.sides import first_trial_of, probe_side
from firstbad.investigations.why import sizes
from firstbad.investigations.why.builds import failed_build
from firstbad.model.basics.text import one_line
from firstbad.model.probe import Outcome, Probe, Role
from firstbad.model.trial import Trial
from firstbad.oracles import symptoms, tests
from firstbad.oracles.lacks import lacks_an_own_module
from firstbad.oracles.oracle import Checks
from firstbad.trials.ahead import Guess

_A_QUARTER = 91
_QUICK = 5
"""Seconds. A pass this quick is repeated, in case the fault is flaky."""


@dataclass(frozen=True)
class Seen:
    """A run in one place, with the session of its set-up."""

    session: Session
    place: Place
    probe: Probe

    @property
    def words(self) -> str:
        return self.place.named_with(self.probe)

    @property
    def fails(self) -> bool:
        """Whether it shows a failure, be it one that may yet prove to be the set-up's."""
        return self.probe.outcome is Outcome.FAIL or is_in_doubt(self.session, self.probe)

    def on_its_python(self, place: Place) -> Place:
        assert self.probe.locked
        return replace(place, side=replace(place.side, near=self.probe.locked.python.minor))

    def try_instead(self, place: Place) -> Probe:
        """Run a place that may work, in the set-up and on the Python of this run."""
        self.session.notice(f"Trying {place.words}.")
        return probe_side(self.session, self.on_its_python(place).side, "good")


def where_suspected(session: Session, known: Known) -> Iterator[Seen]:
    """Run the places in which the fault should show, until there is no doubt which is meant."""
    for place in known.suspected(session.repro):
        seen = _suspected(session, place)
        if sizes.could_not_make(seen.probe) and seen.probe.locked:
            # The fault may be the reason for that. All environments get what one has made.
            older = earlier(session.repro, place, seen.probe.locked, _A_QUARTER, keep_torch=True)
            seen.try_instead(known.trusted(session.repro)[0] if known.good else older)
            seen.session.abandon()
            seen = _suspected(session, place)
        yield seen
        probe = seen.probe
        if probe.outcome is Outcome.FAIL and (known.day_is_given or session.repro.expect):
            return
        if lacks_an_own_module(probe.witness):
            return


def _suspected(session: Session, place: Place) -> Seen:
    session.notice(f"Trying {place.words}.")
    own, probe = in_a_fitting_setup(
        session,
        functools.partial(_first_run_if_it_fits, place=place),
        lambda probe: probe.outcome.testable or is_of_the_set_up(probe) or sizes.lacks_one(probe),
    )
    return Seen(own.at_first_sight(), place, probe)


def the_users_failure(failing: Sequence[Seen], known: Known) -> Seen:
    """Choose between two failures of the bad release: today's, and that of its own day."""
    today, then = failing[0], failing[-1]
    if today is then or symptoms.fail_alike(today.probe, then.probe):
        return today
    good = known.trusted(today.session.repro)[0] if known.good else None
    if good and not _works(today.try_instead(good), today.probe):
        today, then = then, today
    today.session.warn(
        f"With {then.words}, it fails in another way: {one_line(then.probe.error)} "
        "If that is your bug, name it in --expect."
    )
    return today


def unbuilt(seen: Seen) -> Seen | None:
    """Find a failure to build the user's packages, also one that another Python was spared."""
    side, lock = seen.place.side, seen.probe.locked
    wanted = side.python_minor or side.near or OWN.minor
    is_free = not (side.python_minor or seen.session.resolver.pythons.fixed)
    if lock and is_free and lock.python.minor != wanted:
        place = replace(seen.place, side=replace(side, python_minor=wanted, differs=[]))
        seen = Seen(seen.session, place, probe_side(seen.session, place.side, "bad"))
    return seen if failed_build(seen.probe) else None


def elsewhere(base: Seen) -> Iterator[Seen]:
    """Run the same packages with other GPUs and ranks, and on other Pythons."""
    session, lock, latest = base.session, base.probe.locked, base.session.judge.ledger.latest
    assert lock and latest
    tries = [
        (repro, replace(base.place, words=f"{base.words}, {words}"))
        for words, repro in chain(
            sizes.larger(session.repro, base.probe),
            other_setups(session.repro, lock, latest.gpus_seen),
        )
        if repro.gpus != 0 or session.runner.settings.device != "cuda"
    ]
    pythons = [*other_pythons(session, base.place, lock)]
    tries += [(session.repro, place) for place in pythons]

    def built(place: Place) -> Trial | None:
        return only_built(first_trial_of(session, place.side))

    session.runner.expect(Guess(p.words, functools.partial(built, p), lasts=True) for p in pythons)
    for repro, place in tries:
        session.notice(f"Trying {place.words}.")
        own = session.fresh(repro).at_first_sight()
        yield Seen(own, place, _first_run(own, place))
        own.take_back_warnings()


def without_caps(bad: Seen) -> Seen:
    """Lift the limits that the user's own projects set, as the cause may lie beyond one."""
    session, lock = bad.session, bad.probe.locked
    assert lock
    own = {p.name: wheel for p in lock.pins if (wheel := uncapped(p.url, session.tools.wheels))}
    if not own:
        return bad
    pins = tuple(
        replace(p, url=own[p.name].wheel, hashes=(own[p.name].files,)) if p.name in own else p
        for p in lock.pins
    )
    needed = session.repro.dependencies
    for wheel in (wheel for wheel in own.values() if wheel.package in session.repro.packages):
        needed = pinning(needed, wheel)
    session = replace(session, repro=replace(session.repro, dependencies=needed))
    probe = session.in_lock(bad.probe.candidate, replace(lock, pins=pins), Role.SEARCH)
    return Seen(session, bad.place, probe)


def _first_run_if_it_fits(session: Session, place: Place) -> Probe:
    """Raises Resized, and does so before a run that was too slow gets more time."""
    usual = session.prober.vet

    def vet(trial: Trial, probe: Probe) -> None:
        usual(trial, probe)
        sizes.check(session, probe)

    try:
        probe = _first_run(session.vetted_by(vet), place)
        sizes.check(session, probe)
    except sizes.Resized:
        session.abandon()
        raise
    return probe


def _first_run(session: Session, place: Place) -> Probe:
    session = session.at_first_sight()
    probe = probe_side(session, place.side, "bad")
    if probe.outcome is Outcome.PASS and not session.oracle.compares and probe.seconds < _QUICK:
        session.prober.confirm((probe, Checks(passes=3)))
    return session.judge.current(probe)


def _works(probe: Probe, bad: Probe) -> bool:
    """Whether it passes. Of a suite, it is enough that a test does which fails in `bad`."""
    if probe.evidence and bad.evidence and tests.is_a_suite(bad.evidence):
        return bool(tests.newly_failing(probe.evidence, bad.evidence))
    return probe.outcome is Outcome.PASS
