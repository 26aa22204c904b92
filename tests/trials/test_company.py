"""Without `--jobs`, a sweep uses idle cores for a repro that keeps to itself, and for no other."""

import socket
import threading

import pytest

import firstbad
from firstbad.trials.machines.local import Local
from firstbad.trials.supervisor import capacity

WORK = "import lib, time\ntime.sleep(0.5)\nlib.work()"


@pytest.fixture
def runs(monkeypatch):
    """Each launch on four cores, with those that were under way when it began or came later."""
    monkeypatch.setattr(capacity, "cores", lambda: 4)
    real, under_way, seen = Local._run, [], []

    def run(self, job, tell):
        mine = (job.trial.candidate.version, [])
        for other in [*under_way]:
            other[1].append(mine[0])
            mine[1].append(other[0])
        under_way.append(mine)
        seen.append(mine)
        try:
            return real(self, job, tell)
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


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("open('own.txt', 'w'); tempfile.mkstemp(); socket.socket().bind(('127.0.0.1', 0))", True),
        ("socket.socket(socket.AF_UNIX).bind(tempfile.mktemp())", True),
        ("open('{folder}/shared.txt', 'w')", False),
        ("socket.socket().bind(('127.0.0.1', {port}))", False),
        ("socket.socket().connect_ex(('127.0.0.1', {port}))", False),
        ("socket.socket(socket.AF_UNIX).connect_ex('{folder}/shared')", False),
        ("time.sleep(0.05); os.system('date > {folder}/native'); open('{folder}/native')", False),
    ],
)
def test_what_keeps_to_itself(lab, code, expected):
    code = code.format(folder=lab.folder, port=free_port())
    probe = lab.probe(f"import os, socket, tempfile, time\n{code}")
    assert (probe.outcome, probe.evidence.keeps_to_itself) == ("pass", expected)


@pytest.mark.slow
def test_a_repro_with_a_fixed_port_runs_once_for_each_release_and_alone(lab, runs):
    lab.history("....")
    serves = f"import socket\nserver = socket.create_server(('127.0.0.1', {free_port()}))\n"
    result = lab.sweep(lab.script(serves + WORK))
    assert [probe.outcome for probe in result.probes] == ["pass"] * 4
    assert [beside for _, beside in runs] == [[]] * 4


@pytest.mark.slow
def test_a_collision_that_nothing_records_is_no_failure(lab, runs):
    lab.history(".....")
    (lab.folder / "lock").touch()
    locks = f"import fcntl\nheld = open('{lab.folder}/lock')\n"
    locks += "fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    result = lab.sweep(lab.script(locks + WORK))
    assert [probe.outcome for probe in result.probes] == ["pass"] * 5
    assert any("passed alone, and not beside another" in said for said in result.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"jobs": 1}, {"plain": True}])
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
