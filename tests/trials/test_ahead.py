"""Probes that may come next run beside the current one, and that changes no answer."""

import os
import threading

import pytest

import firstbad
from firstbad.trials.machines.local import Local
from firstbad.trials.supervisor.process import capacity

pytestmark = pytest.mark.slow

# Looks for half a second whether another probe with its argument is running.
LOOKS = """
import glob, sys, time
import lib
def others():
    count = -1
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        try:
            count += sys.argv[1].encode() in open(path, "rb").read()
        except OSError:
            pass
    return count
crowded = any([time.sleep(0.1) or others() for _ in range(5)])
"""


@pytest.fixture
def launches(monkeypatch):
    """The version of each launch on four cores, and whether it was made before it was asked for."""
    monkeypatch.setattr(capacity, "cores", lambda: 4)
    real, seen = Local._run, []

    def run(self, job, *more):
        seen.append((job.trial.candidate.version, bool(job.unwanted)))
        return real(self, job, *more)

    monkeypatch.setattr(Local, "_run", run)
    return seen


def script(lab, last_line, **keys):
    args = [os.urandom(8).hex()]
    return lab.script(LOOKS + last_line, good="1.0.0", args=args, **keys)


def steps(result):
    return [(p.version, p.outcome) for p in result.probes if p.role in ("search", "control")]


def test_the_search_is_the_same_and_only_what_it_asked_for_is_stored(lab, launches):
    lab.history(".....BBB")
    path = script(lab, "'control' in sys.argv or lib.work()", bad="1.0.7", control=["control"])
    result = lab.bisect(path)
    assert (result.first_bad, result.warnings) == ("1.0.5", ())
    assert any(is_early for _, is_early in launches)
    assert len(lab.results()) == len(result.probes)
    assert len([*lab.home.glob("results/logs/bug/*")]) == len(result.probes)
    for version in (result.last_good, result.first_bad):
        runs = [p.evidence for p in result.probes if p.version == version and p.role != "control"]
        assert any(not run.is_hasty for run in runs) and len(runs) >= 2

    launches.clear()
    assert all(probe.cached for probe in lab.bisect(path).probes) and not launches
    alone = lab.bisect(path, jobs=1, rerun=True)
    assert steps(alone) == steps(result)
    assert not any(is_early for _, is_early in launches)


@pytest.mark.soak
@pytest.mark.parametrize(
    "last_line",
    ["raise ValueError('the bug') if crowded else SystemExit(lib.work())", "crowded or lib.work()"],
    ids=["brings", "hides"],
)
def test_company_that_brings_or_hides_the_bug_blames_no_other_release(lab, launches, last_line):
    lab.history("...BBBBB")
    result = lab.bisect(script(lab, last_line, bad="1.0.7", expect="the bug"))
    assert (result.status, result.first_bad) == ("found", "1.0.3")
    assert any("in company than alone" in warning for warning in result.warnings)
    told = {(row.version, row.outcome) for row in lab.results().itertuples()}
    assert not {(v, o) for v, o in told if o == ("fail" if v < "1.0.3" else "pass")}


@pytest.mark.soak
def test_another_error_in_company_is_run_again_alone(lab, launches):
    lab.history("..BB")
    result = lab.bisect(script(lab, "assert not crowded\nlib.work()", bad="1.0.3"))
    assert (result.status, result.first_bad) == ("found", "1.0.2")
    assert "other" not in {probe.outcome for probe in result.probes}


@pytest.mark.soak
def test_a_wrong_guess_is_ended(lab, launches):
    # The search goes 1.0.4, 1.0.0, 1.0.2 and 1.0.3. Only a guess would run 1.0.1.
    lab.history(".h.BB", h="import time\ntime.sleep(600)")
    result = lab.bisect(script(lab, "time.sleep(1)\nlib.work()", bad="1.0.4", timeout=900))
    assert result.first_bad == "1.0.3"
    assert ("1.0.1", True) in launches and "1.0.1" not in {*lab.results().version}


@pytest.mark.soak
@pytest.mark.parametrize("options", [{"plain": True}, {"network": True}, {"compare": "output"}])
def test_nothing_runs_ahead_where_that_is_not_safe(lab, launches, options):
    lab.history("..BB")
    lab.bisect(script(lab, "print(lib.VERSION < '1.0.2')", bad="1.0.3"), **options)
    assert launches and not any(is_early for _, is_early in launches)


def test_a_listener_hears_of_it_in_its_own_thread(lab, launches):
    threads = set()

    class Watcher(firstbad.Listener):
        def working(self, *_):
            threads.add(threading.current_thread())

    lab.history("..BB")
    lab.bisect(script(lab, "lib.work()", bad="1.0.3"), listener=Watcher())
    assert any(is_early for _, is_early in launches)
    assert threads == {threading.current_thread()}
