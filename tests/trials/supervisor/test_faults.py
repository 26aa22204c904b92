"""Each fault is caused for real, against the command line in a process of its own."""

import contextlib
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time

import psutil
import pytest

import firstbad
from firstbad import MachineFault
from support.index import sdist, wheel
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
@pytest.mark.usefixtures("writable")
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


@pytest.mark.usefixtures("writable")
def test_a_killed_supervisor_is_a_fault_and_leaves_nothing(lab):
    process, pids = stuck(lab)
    psutil.Process(pids[0]).parent().kill()
    process.communicate()
    assert process.returncode == 4
    wait_for(lambda: not any(map(alive, pids)))


@pytest.mark.parametrize("limit", [{}, {"max_disk": 1e-9}, {"older_than": 0}], ids=str)
@pytest.mark.usefixtures("writable")
def test_gc_spares_an_environment_in_use(lab, limit):
    lab.cache = lab.folder / "own-cache"
    process, _ = stuck(lab)
    collected = firstbad.gc(cache=lab.cache, **limit)
    (lab.folder / "go").touch()
    process.communicate()
    assert (collected.removed, collected.kept, process.returncode) == (0, 1, 0)


@pytest.mark.slow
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


def test_killing_firstbad_alone_ends_its_installer_too(lab):
    lab.index.add("lib", "1.0.0", "# a download that never ends")
    lab.cache = lab.folder / "own-cache"
    asked, release = threading.Event(), threading.Event()
    lab.index.sabotage = lambda path: (
        "/files/" in path and (asked.set() or release.wait(60)) and 503
    )
    process = lab.start("run", lab.script(), "--version", "1.0.0")
    assert asked.wait(30)
    children = psutil.Process(process.pid).children()
    assert "uv" in [child.name() for child in children]
    process.kill()
    process.communicate()
    try:
        wait_for(lambda: not any(alive(child.pid) for child in children), 10)
    finally:
        release.set()


def test_a_kill_in_the_middle_of_a_write_loses_no_finished_probe(lab):
    lab.probe("pass")
    dies_writing = f"""if True:
        import os, pathlib
        from firstbad.trials.store import Store
        store = Store(pathlib.Path({str(lab.home)!r}))
        store._db.execute("PRAGMA cache_size = 1")  # so that half of it is on the disk
        store._db.set_trace_callback(lambda sql: "INTO probes" in sql and os.kill(os.getpid(), 9))
        row = store.table().iloc[0].astype(str).to_dict() | dict(traceback="x" * 10**6)
        store.set_rows({{2: row | dict(logs=None, run="", command="")}})
    """
    assert subprocess.run([sys.executable, "-c", dies_writing]).returncode == -9
    assert (lab.home / "results" / "firstbad.db-journal").exists()
    assert len(lab.results()) == 1 and lab.probe("pass").cached


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT or SIGTERM"])
@pytest.mark.soak
def test_fifty_kills_at_random_moments_change_nothing(lab, how):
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
        family = []
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
        if how == "SIGKILL":
            for child in family if rng.random() < 0.5 else ():
                with contextlib.suppress(psutil.Error):
                    child.kill()
            process.kill()
        for _ in range(0 if how == "SIGKILL" else rng.choice([1, 2])):
            process.send_signal(rng.choice([signal.SIGINT, signal.SIGTERM]))
            time.sleep(rng.uniform(0, 0.01))
        _, err = process.communicate(timeout=60)
        assert "Traceback" not in err
        assert how == "SIGKILL" or process.returncode in (0, 130), err
        wait_for(lambda: not any(alive(child.pid) for child in family))  # noqa: B023
        if len(lab.results()) > 14:
            assert lab.finish(*arguments)[1]["first_bad"] == "1.0.7"
            shutil.rmtree(lab.home)
            firstbad.gc(cache=lab.cache)
    code, answer = lab.finish(*arguments)
    assert (code, answer["first_bad"], answer["first_fixed"]) == (0, "1.0.7", "1.0.11")
    assert {p["version"] for p in answer["probes"] if p["outcome"] == "other"} <= {"1.0.4"}


@pytest.mark.slow
def test_four_processes_on_one_home_and_cache_lose_nothing(lab):
    lab.cache = lab.folder / "own-cache"
    lab.history(".B.B")
    scripts = [lab.script(name=f"bug{n}") for n in range(4)]
    processes = [lab.start("sweep", script, "--versions", "all") for script in scripts]
    removed = 0
    while any(process.poll() is None for process in processes):
        removed += firstbad.gc(cache=lab.cache).removed
        time.sleep(0.05)
    for process in processes:
        _, err = process.communicate()
        assert process.returncode == 0, err
    assert removed and len(lab.results()) == 16
    with contextlib.closing(sqlite3.connect(lab.home / "results" / "firstbad.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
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


@pytest.mark.slow
def test_an_index_that_is_down_is_a_fault(lab):
    lab.index.close()
    with pytest.raises(MachineFault, match="Cannot reach the index"):
        lab.run(lab.script())


@pytest.mark.slow
@pytest.mark.parametrize("where", ["/simple/lib", "/simple/dep", "/files/"])
def test_an_index_that_is_too_slow_is_a_fault(lab, monkeypatch, where):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    monkeypatch.setattr("firstbad.environments.listing.pages._RETRY.total", 0)
    lab.index.add("lib", "1.0.0", f"# slow at {where}", requires=["dep"])
    lab.index.add("dep", "1")
    release = threading.Event()
    lab.index.sabotage = lambda path: path.startswith(where) and release.wait(20) and None
    with pytest.raises(
        MachineFault, match="ReadTimeout" if "lib" in where else r"(?i)time(d )?out"
    ):
        lab.run(lab.script("import lib"))
    release.set()
    assert lab.results().empty and lab.run(lab.script("import lib")).outcome == "pass"


@pytest.mark.parametrize(("kind", "share"), [(wheel, 0.3), (wheel, 0.9), (sdist, 0.3)])
def test_a_download_that_was_cut_short_is_no_verdict(lab, kind, share):
    lab.index.upload("lib", kind("lib", "1.0.0", f"# cut short at {share}"))
    ((path, whole),) = lab.index.files.items()
    lab.index.files[path] = whole[: int(len(whole) * share)]
    with pytest.raises(MachineFault):
        lab.run(lab.script("import lib"))
    lab.index.files[path] = whole
    assert lab.results().empty and lab.run(lab.script("import lib")).outcome == "pass"


@pytest.mark.parametrize(
    "body",
    [
        "import resource\nresource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))\nb'x' * 2**31",
        "raise RuntimeError('DataLoader worker (pid 7) is killed by signal: Killed. ')",
        "raise RuntimeError('killed by signal: Bus error. Workers are out of shared memory.')",
    ],
)
def test_running_out_of_memory_is_a_fault(lab, body):
    with pytest.raises(MachineFault, match="memory"):
        lab.probe(body)
    assert lab.results().empty


@pytest.mark.usefixtures("writable")
def test_a_rank_that_crashes_leaves_no_detached_child(lab):
    body = f"""
        import os, subprocess
        child = subprocess.Popen(["sleep", "600"], start_new_session=True, env={{}})
        open("{lab.folder}/pid", "w").write(str(child.pid))
        os.abort()
    """
    assert lab.probe(body).error == "Signal: SIGABRT"
    assert not alive(int((lab.folder / "pid").read_text()))


@pytest.mark.slow
@pytest.mark.soak
def test_gigabytes_of_output_and_a_huge_error_cost_firstbad_no_memory(lab):
    lab.history(".")
    body = """
        import os
        [os.write(1, b"\\xff" * 2**20) for _ in range(2048)]
        supervisor = open(f"/proc/{os.getppid()}/status").read().partition("VmHWM:")[2]
        raise ValueError(supervisor.split()[0] + " " + "x" * 50_000_000)
    """
    _, answer = lab.finish("run", lab.script(body), "--version", "1.0.0")
    assert int(answer["error"].split()[1]) < 100_000, "kB"
    assert sum(path.stat().st_size for path in lab.home.rglob("*")) < 3_000_000


def test_litter_reaches_neither_the_users_folder_nor_the_next_probe(lab, monkeypatch):
    (lab.folder / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(lab.folder / "tmp"))
    body = """
        import os, sys, tempfile
        for folder in (".", "..", os.environ["HOME"], tempfile.gettempdir(), sys.prefix + "/bin"):
            os.mkdir(f"{folder}/litter")
            open(f"{folder}/litter/file", "w").write("x")
            os.chmod(f"{folder}/litter", 0o500)
        open(__file__, "w").close()
    """
    assert lab.probe(body).outcome == "pass"
    script = lab.folder / "bug.py"
    assert script.read_text() and lab.run(script, rerun=True).outcome == "pass"
    assert not list(lab.folder.rglob("litter"))
