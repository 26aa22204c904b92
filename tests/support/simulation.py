"""The real search for a slowdown, on a machine whose clock and load are simulated."""

import math
import random
from types import SimpleNamespace
from unittest.mock import patch

from firstbad.investigations.core.axis import Axis
from firstbad.investigations.core.boundary import BoundarySearch
from firstbad.investigations.core.record import Record
from firstbad.investigations.core.session import Session, Tools
from firstbad.investigations.releases.bisection import conclude
from firstbad.model.evidence import Ending, Evidence, RankEvidence
from firstbad.model.listener import Listener, Warnings
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Lock, Pin, Python
from firstbad.model.repro import Repro
from firstbad.model.trial import Trial
from firstbad.search.boundary import Span
from firstbad.search.flaky import Goal
from firstbad.trials.store import Result


def quiet(draw):
    while True:
        yield draw.lognormvariate(0, 0.03)


def drifting(draw):
    """Wanders over a factor of about three within a search."""
    level = 0.0
    while True:
        level = 0.98 * level + draw.gauss(0, 0.08)
        yield math.exp(level + draw.gauss(0, 0.05))


def bursts(draw):
    """A neighbour comes and goes every few runs, and nearly doubles the time."""
    busy = False
    while True:
        busy ^= draw.random() < 0.2
        yield (1.8 if busy else 1) * draw.lognormvariate(0, 0.06)


def rhythm(draw):
    """Every other run is slow, which would fool pairs in a fixed order."""
    while True:
        yield from (factor * draw.lognormvariate(0, 0.02) for factor in (1, 1.4))


LOADS = {load.__name__: load for load in (quiet, drifting, bursts, rhythm)}


class _Releases(Axis):
    def first_probe(self, session, candidate, role):
        lock = Lock(Python("3.11.0", "python"), (Pin("lib", candidate.version),), None)
        trial = Trial(session.repro, candidate, lock, None, {}, {})
        return session.prober.run(trial, role)


def search(times, load, seed, hosts=lambda: "one", **goal):
    """Bisect releases 0, 1, 2... that take these times."""
    factors, ids = load(random.Random(seed)), iter(range(10**9))

    def run(trial, role, fault):
        costs = {"time": times[int(trial.candidate.version)] * next(factors)}
        evidence = Evidence((RankEvidence(0, Ending.OK),), costs=costs, host=hosts())
        return Result(next(ids), evidence, None, cached=False)

    scheduler = SimpleNamespace(map=lambda do, items: [*map(do, items)])
    runner = SimpleNamespace(run=run, scheduler=scheduler, slots=lambda *_: 1, listener=Listener())
    runner.expect = list
    runner.settings = SimpleNamespace(as_of=None)
    record = Record("bisect", None, Warnings(runner.listener))
    record.write = lambda *_: None
    repro = Repro("slow", package="lib", compare="time")
    session = Session.open(repro, Tools(runner, record, None, None, None), None, learns=True)
    axis = _Releases(session, [Candidate("lib", str(n)) for n in range(len(times))])
    coin = random.Random(f"coin {seed}")  # which side of a pair goes first
    with patch("random.SystemRandom", lambda: coin):
        result = conclude(BoundarySearch(axis, Span(len(times)), Goal(**goal)), fix=False)
    return result, next(ids)
