"""Without `--jobs`, a sweep uses idle cores where sandboxes keep probes apart, and nowhere else."""

import socket
import threading

import pytest

import firstbad
from firstbad.trials.machines.local import Local
from firstbad.trials.supervisor.process import capacity

WORK = "import lib, time\ntime.sleep(0.5)\nlib.work()"


@pytest.fixture
def runs(monkeypatch):
    """Each launch on four cores, with those that were under way when it began or came later."""
    monkeypatch.setattr(capacity, "cores", lambda: 4)
    real, under_way, seen = Local._run, [], []

    def run(self, job, *more):
        mine = (job.trial.candidate.version, [])
        for other in [*under_way]:
            other[1].append(mine[0])
            mine[1].append(other[0])
        under_way.append(mine)
        seen.append(mine)
        try:
            return real(self, job, *more)
        finally:
            under_way.remove(mine)

    monkeypatch.setattr(Local, "_run", run)
    return seen


def free_port():
    with socket.socket() as one:
        one.bind(("127.0.0.1", 0))
        return one.getsockname()[1]


def test_passes_share_the_machine_and_each_failure_is_seen_alone(lab, runs):
    lab.history(".....BB")
    result = lab.sweep(lab.script(WORK))
    assert result.affected == {"bug": [("1.0.5", "1.0.6")]}
    assert [probe.version for probe in result.probes] == [f"1.0.{n}" for n in range(7)]
    assert not runs[0][1] and any(beside for _, beside in runs)
    last = dict(runs)
    assert last["1.0.5"] == last["1.0.6"] == [] and not result.warnings


@pytest.mark.slow
def test_probes_with_one_port_and_one_lock_file_do_not_collide(lab, runs):
    lab.history(".....")
    (lab.folder / "lock").touch()
    takes = f"import fcntl, socket\nserver = socket.create_server(('127.0.0.1', {free_port()}))\n"
    takes += f"fcntl.flock(held := open('{lab.folder}/lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    result = lab.sweep(lab.script(takes + WORK))
    assert [probe.outcome for probe in result.probes] == ["pass"] * 5
    assert len(runs) == 5 and any(beside for _, beside in runs) and not result.warnings


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    "options", [{"jobs": 1}, {"plain": True}, {"network": True}, {"no_sandbox": True}]
)
def test_it_can_be_turned_off(lab, runs, options):
    lab.history("...")
    lab.sweep(lab.script(WORK), **options)
    assert [beside for _, beside in runs] == [[]] * 3


def test_a_listener_that_has_not_asked_for_threads_gets_none(lab, runs):
    threads = set()

    class Watcher(firstbad.Listener):
        def probed(self, probe):
            threads.add(threading.current_thread())

    lab.history("...")
    lab.sweep(lab.script(), listener=Watcher())
    assert threads == {threading.current_thread()}
