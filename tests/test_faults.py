"""Each fault is caused for real, against the command line in a process of its own."""

import os
import random
import shutil
import signal
import subprocess
import threading
import time

import psutil
import pytest

import firstbad
from firstbad import MachineFault
from support.lab import alive, wait_for


def stuck(lab, **keys):
    """Starts a probe whose two ranks, each with a detached child, wait until `go` exists."""
    lab.history(".")
    body = f"""
        import os, subprocess, time
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        open("{lab.folder}/pids", "a").write(f"{{os.getpid()}} {{child.pid}} ")
        while not os.path.exists("{lab.folder}/go"): time.sleep(0.02)
    """
    pids = lab.folder / "pids"
    pids.touch()
    process = lab.start("run", lab.script(body, ranks=2, **keys), "--version", "1.0.0")
    wait_for(lambda: len(pids.read_text().split()) == 4)
    return process, [int(pid) for pid in pids.read_text().split()]


@pytest.mark.parametrize(
    ("signals", "code"),
    [
        ([signal.SIGINT], 130),
        ([signal.SIGINT, signal.SIGINT], 130),
        ([signal.SIGTERM], 130),
        ([signal.SIGKILL], -9),
    ],
)
def test_ending_firstbad_ends_its_ranks_and_nothing_else(lab, signals, code):
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            process, pids = stuck(lab)
            for number in signals:
                process.send_signal(number)
                time.sleep(0.005)
            _, err = process.communicate()
            assert (process.returncode, "Traceback" in err) == (code, False)
            wait_for(lambda: not any(map(alive, pids)))
            assert bystander.poll() is None
        finally:
            bystander.kill()
    assert lab.results().empty


def test_a_killed_supervisor_is_a_fault_and_leaves_nothing(lab):
    process, pids = stuck(lab)
    psutil.Process(pids[0]).parent().kill()
    process.communicate()
    assert process.returncode == 4
    wait_for(lambda: not any(map(alive, pids)))


def test_gc_spares_an_environment_in_use(lab):
    lab.cache = lab.folder / "own-cache"
    process, _ = stuck(lab)
    collected = firstbad.gc(cache=lab.cache)
    (lab.folder / "go").touch()
    process.communicate()
    assert (collected.removed, collected.kept, process.returncode) == (0, 1, 0)


def test_an_environment_whose_install_was_killed_is_never_used(lab):
    lab.index.add("lib", "1.0.0", "def work(): 'killed while installing'")
    installing, release = threading.Event(), threading.Event()

    def hold_the_download(path):
        if path.startswith("/files/") and list(lab.cache.glob("envs/*/pyvenv.cfg")):
            installing.set()
            release.wait(30)

    lab.cache = lab.folder / "own-cache"
    lab.index.sabotage = hold_the_download
    arguments = ("run", lab.script(), "--version", "1.0.0")
    process = lab.start(*arguments)
    assert installing.wait(30)
    for victim in [*psutil.Process(process.pid).children(), process]:
        victim.kill()
    process.communicate()
    release.set()
    assert lab.finish(*arguments)[0] == 0


def test_an_environment_that_lost_a_file_is_rebuilt(lab):
    lab.cache = lab.folder / "own-cache"
    lab.probe("import lib; lib.work()")
    next(lab.cache.glob("envs/*/lib/*/site-packages/lib/__init__.py")).unlink()
    assert lab.run(lab.script(), rerun=True).outcome == "pass"


@pytest.mark.slow
def test_fifty_kills_at_random_moments_change_nothing(lab):
    rng = random.Random(50)
    lab.cache = lab.folder / "own-cache"
    lab.history("....x..BBBB.")
    arguments = ("bisect", lab.script(good="1.0.0", bad="1.0.10", expect="the bug"), "--fix")
    kills = 0
    while kills < 50:
        process = lab.start(*arguments)
        # From its first real work on, so that the kills do not all land in Python's start-up.
        next((line for line in process.stderr if "stored" not in line), None)
        time.sleep(rng.uniform(0, 0.25))
        kills += process.poll() is None
        with_uv = rng.random() < 0.5 and process.poll() is None
        for child in psutil.Process(process.pid).children() if with_uv else ():
            if alive(child.pid):
                os.kill(child.pid, signal.SIGKILL)
        process.kill()
        process.communicate()
        if len(lab.results()) > 14:
            assert lab.finish(*arguments)[1]["first_bad"] == "1.0.7"
            shutil.rmtree(lab.home)
            firstbad.gc(cache=lab.cache)
    code, answer = lab.finish(*arguments)
    assert (code, answer["first_bad"], answer["first_fixed"]) == (0, "1.0.7", "1.0.11")
    assert {p["version"] for p in answer["probes"] if p["outcome"] == "other"} <= {"1.0.4"}


def test_four_processes_on_one_home_and_cache_lose_nothing(lab):
    lab.cache = lab.folder / "own-cache"
    lab.history(".B.B")
    scripts = [lab.script(name=f"bug{n}") for n in range(4)]
    for process in [lab.start("sweep", script, "--versions", "all") for script in scripts]:
        process.communicate()
        assert process.returncode == 0
    outcomes = lab.results(matrix=True).to_dict("list")
    assert outcomes == {script.stem: ["pass", "fail", "pass", "fail"] for script in scripts}


def test_free_disk_is_checked_before_a_large_download(lab):
    lab.index.add("lib", "1.0.0", "# larger than the disk")
    lab.cache = lab.folder / "own-cache"
    (file,) = lab.index.projects["lib"].values()
    file["size"] = 10**15
    with pytest.raises(MachineFault, match="GB free"):
        lab.run(lab.script())


def test_a_repro_that_fills_the_disk_is_a_fault(lab):
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    with pytest.raises(MachineFault, match="ran out of disk"):
        lab.probe("open('/dev/full', 'wb', 0).write(b'x')")
    assert lab.results().empty


def test_an_index_that_is_down_is_a_fault(lab):
    lab.index.close()
    with pytest.raises(MachineFault, match="Cannot reach the index"):
        lab.run(lab.script())
