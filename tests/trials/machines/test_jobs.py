"""`--jobs` stays within the cores and the memory."""

import os
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from firstbad.model.evidence import Evidence
from firstbad.trials.machines.gate import Gate, Need
from firstbad.trials.supervisor.process import capacity
from support.lab import wait_for


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/cpu.max": "50000 100000",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
            "sys/fs/cgroup/job/memory.max": "5000",
            "sys/fs/cgroup/job/memory.stat": "anon 2000\nfile 2900\n",
            "sys/fs/cgroup/job/step/memory.max": "max",
        },
        {
            "proc/self/cgroup": "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n2:pids:/\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/cpu/docker/cpu.cfs_quota_us": "-1",
            "sys/fs/cgroup/cpu/docker/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000",
            "sys/fs/cgroup/memory/memory.stat": "cache 2900\ntotal_rss 2000\n",
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_containers_limits_count(tmp_path, files):
    assert capacity.cores(tmp_path) == len(os.sched_getaffinity(0))
    assert capacity.free_memory(tmp_path) > psutil.virtual_memory().available / 2
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (capacity.cores(tmp_path), capacity.free_memory(tmp_path)) == (0.5, 3000)


@pytest.fixture
def machine(monkeypatch):
    def limit(cores, memory=1e11):
        monkeypatch.setattr(capacity, "cores", lambda: cores)
        monkeypatch.setattr(capacity, "free_memory", lambda: memory)

    return limit


def most_at_once(lab, work, releases=4):
    lab.rights = {"writable": lab.folder}
    lab.history("." * releases)
    body = f"""
        import time
        def note(step): open("{lab.folder}/steps", "a").write(step)
        note("1 ")
        {work}
        note("-1 ")
    """
    assert {probe.outcome for probe in lab.sweep(lab.script(body), jobs=8).probes} == {"pass"}
    steps = [int(step) for step in (lab.folder / "steps").read_text().split()]
    return max(sum(steps[: n + 1]) for n in range(len(steps)))


@pytest.mark.slow
def test_busy_probes_never_outnumber_the_cores(lab, machine):
    machine(cores=0.3)
    assert most_at_once(lab, "while time.process_time() < 0.4: pass") == 1


@pytest.mark.slow
def test_probes_that_were_seen_to_wait_may(lab, machine):
    machine(cores=1)
    assert most_at_once(lab, "time.sleep(1.5)") == 3


def test_two_probes_of_one_busy_process_fit_on_two_cores():
    trial = SimpleNamespace(repro=SimpleNamespace(name="bug", ranks=1), lock=Mock(versions={}))
    gate, full = Gate(Need(2, 1e11), lambda seconds: None), Mock(side_effect=BlockingIOError)
    gate.learn(trial, Evidence((), seconds=1.0, cpu_seconds=1.15))
    with gate.admit(trial, False, full), gate.admit(trial, False, full) as second:
        assert second.accompanied
        with pytest.raises(BlockingIOError), gate.admit(trial, False, full):
            pass


@pytest.mark.slow
def test_probes_fit_in_the_memory(lab, machine):
    machine(cores=8, memory=1.9e8)
    assert most_at_once(lab, "held = b'x' * 100_000_000; time.sleep(0.3)") == 1


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("ending", ["time.sleep(600)", "os.kill(os.getpid(), 9)"])
@pytest.mark.usefixtures("writable")
def test_a_probe_that_its_neighbours_starved_runs_again_alone(lab, machine, ending):
    machine(cores=1)
    lab.history("...")
    body = f"""
        import fcntl, os, time
        held = open("{lab.folder}/core", "a")
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            open("{lab.folder}/starved", "a").close()
            {ending}
        time.sleep(1)
    """
    result = lab.sweep(lab.script(body, timeout=2.5), jobs=3)
    assert (lab.folder / "starved").exists()
    assert [probe.outcome for probe in result.probes] == ["pass"] * 3


@pytest.mark.usefixtures("writable")
def test_a_neighbours_edit_to_a_shared_file_is_not_this_releases_failure(lab, machine):
    machine(cores=8)
    lab.cache = lab.folder / "own-cache"
    lab.history("..")
    lab.index.add("dep", "1", "# edited by a neighbour")
    body = f"""
        import importlib.util, os, time, lib
        def meet(mine, theirs):
            open("{lab.folder}/" + mine, "a").close()
            while not os.path.exists("{lab.folder}/" + theirs): time.sleep(0.02)
        if lib.VERSION == "1.0.0":
            meet("ready", "began")
            os.system("echo 1 / 0 >> " + importlib.util.find_spec("dep").origin)
            meet("edited", "edited")
        else:
            meet("began", "edited")
            import dep
    """
    result = lab.sweep(lab.script(body, dependencies=["lib", "dep"]), jobs=2)
    assert [probe.outcome for probe in result.probes] == ["pass", "pass"]


@pytest.mark.slow
@pytest.mark.usefixtures("unconfined")
def test_an_edit_that_a_running_probe_has_made_is_not_built_into_the_next(lab):
    lab.cache = lab.folder / "own-cache"
    lab.history("..")
    lab.index.add("dep", "1", "# edited before the next build")
    body = f"""
        import dep, os, time
        os.system(f"sleep 0.05; echo 1 / 0 >> {{dep.__file__}}; touch {lab.folder}/edited")
        while not os.path.exists("{lab.folder}/go"): time.sleep(0.02)
    """
    keys = {"dependencies": ["lib", "dep"]}
    editor = lab.start("run", lab.script(body, name="editor", **keys), "--version", "1.0.0")
    try:
        wait_for((lab.folder / "edited").exists)
        assert lab.run(lab.script("import dep", **keys), "1.0.1").outcome == "pass"
    finally:
        (lab.folder / "go").touch()
        editor.communicate()
