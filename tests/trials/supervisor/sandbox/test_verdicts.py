"""What a sandbox does to a run is never taken for the release's doing."""

import json
import socket
import subprocess
import sys

import pytest

import firstbad
from support import kernels


@pytest.fixture
def service():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()


def test_steps_and_ranks_share_their_writes_and_the_next_probe_has_none(lab):
    body = f"""
        import os, sys
        folder = "{lab.folder}/checkpoints"
        if sys.argv[1] == "save":
            os.makedirs(f"{{folder}}/{{os.environ['RANK']}}")
        else:
            assert sorted(os.listdir(folder)) == ["0", "1"]
            open("out.txt", "w").write("kept")
    """
    lab.history("..")
    script = lab.script(body, ranks=2, steps=[["save"], ["resume"]], keep=["out.txt"])
    probes = lab.sweep(script).probes
    assert [(one.outcome, one.sandbox) for one in probes] == [("pass", "copy-on-write")] * 2
    assert (probes[0].logs / "kept" / "out.txt").read_text() == "kept"
    assert lab.results()["sandbox"].tolist() == ["copy-on-write"] * 2
    assert not (lab.folder / "checkpoints").exists()


@pytest.mark.slow
def test_folders_with_mounts_below_them_and_a_containers_own_disk(desk):
    """TMPDIR is on an overlay, which can take no other's writes. A crowd uses up the overlays."""
    file, deep = desk.file("me/notes"), desk.file("far/away/model.pt")
    crowd = (f"crowd{n}" for n in range(70))
    for name in ("me/mount", "far/away/mount", "low", "up", "work", "tmp", *crowd):
        (desk.top / name).mkdir()
    mounts = (
        f"cd {desk.top}; mount -t tmpfs none me/mount; mount -t tmpfs none far/away/mount; "
        "mount -t overlay -o lowerdir=low,upperdir=up,workdir=work,userxattr none tmp; "
        f'cd project; TMPDIR={desk.top}/tmp "$@" && ls ../me/mount ../far/away/mount >&2'
    )
    body = f"""
        for path in ("{file}", "{deep}", "{file.parent}/mount/new", "{deep.parent}/mount/new"):
            open(path, "a").write("!")
        assert open("{file}").read() == open("{deep}").read() == "mine!"
    """
    line = ["-m", "firstbad", "run", desk.script(body), "--version=1.0.0", *desk.flags, "--json"]
    shell = ["unshare", "-rm", "sh", "-ec", mounts, "sh", sys.executable, *line]
    done = subprocess.run(shell, capture_output=True, text=True)
    assert json.loads(done.stdout)["sandbox"] == "copy-on-write" and done.returncode == 0
    assert file.read_text() == deep.read_text() == "mine" and "new" not in done.stderr.split()


def test_a_host_that_cannot_be_looked_up_is_named_with_the_flag(lab):
    body = "import urllib.request\nurllib.request.urlopen('http://tracker.invalid/log')"
    probe = lab.probe(body, expect="Error")
    assert probe.outcome == "skip" and "tracker.invalid" in probe.error
    assert "--network" in probe.error and not lab.probe(body).cached


def test_a_bug_after_a_webhook_that_was_refused_is_still_the_bug(lab, service):
    lab.history("B")
    probe = lab.run(
        lab.script(f"import lib, socket\nsocket.socket().connect_ex({service})\nlib.work()")
    )
    assert (probe.outcome, probe.error) == ("fail", "ValueError: the bug")
    assert any(f"127.0.0.1:{service[1]}" in said for said in probe.warnings)


@pytest.mark.slow
@pytest.mark.soak
def test_waiting_for_a_service_is_no_hang_but_a_hang_after_one_try_is(lab, service):
    tries = f"import socket, time\nwhile socket.socket().connect_ex({service}): time.sleep(%s)"
    assert lab.probe(tries % 0.2, timeout=2).outcome == "skip"
    assert lab.probe(tries % 600, timeout=2).error == "Timeout"


def test_of_a_suite_only_the_test_that_needs_the_network_is_skipped(lab, service):
    lab.history(".B")
    (lab.folder / "test_it.py").write_text(
        "import lib, socket, unittest\nclass T(unittest.TestCase):\n"
        f"    def test_online(self): socket.create_connection({service})\n"
        "    def test_work(self): lib.work()\n"
    )
    result = lab.bisect(None, command="python -m unittest test_it", package="lib", good="1.0.0")
    assert (result.first_bad, result.bad.error) == ("1.0.1", "ValueError: the bug")
    assert any("A test is skipped" in said and "--network" in said for said in result.warnings)


@pytest.mark.slow
def test_signals_do_not_break_calls_that_are_watched(lab):
    body = """
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        for _ in range(3000):
            os.mkdir("a"); assert os.path.isdir("a"); os.rmdir("a")
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert lab.probe(body).outcome == "pass"


def test_an_error_is_whole_though_a_signal_came_while_it_was_described(lab):
    body = """
        class Broken(Exception):
            interruptions = [InterruptedError(), InterruptedError()]
            def __str__(self):
                if self.interruptions:
                    raise self.interruptions.pop()
                return "the bug"
        raise Broken
    """
    assert lab.probe(body).error == "Broken: the bug"


@pytest.mark.parametrize("key", ["network", "writable", "no-sandbox"])
def test_a_script_cannot_grant_itself_rights(lab, key):
    with pytest.raises(firstbad.BadInput, match="not a known key"):
        lab.probe("pass", **{key: True})


def test_a_run_that_spoke_to_a_service_is_made_again(lab, service):
    lab.history(".")
    quiet, asking = (
        lab.script("pass"),
        lab.script(f"import socket; socket.create_connection({service})", "asks"),
    )
    assert [lab.run(quiet, network=True).cached for _ in range(2)] == [False, True]
    assert [lab.run(asking, network=True).cached for _ in range(2)] == [False, False]
    assert not lab.run(quiet).cached


@pytest.mark.slow
@pytest.mark.soak
def test_unwatched_a_search_resumes_and_runs_again_what_its_answer_rests_on(desk):
    desk.forbidden = f"{kernels.FORBIDDEN['copy-on-write']},seccomp"
    desk.history("." * 12)
    limit = desk.file("limit", "3")
    body = f"import lib\nassert int(lib.VERSION.split('.')[2]) < int(open('{limit}').read()), 'bug'"
    line = ("bisect", desk.script(body, expect="bug"), "--good", "1.0.0", "--bad", "1.0.11")
    assert desk.command(*line)["first_bad"] == "1.0.3"
    again = desk.command(*line)
    fresh = {probe["version"] for probe in again["probes"] if not probe["cached"]}
    assert again["first_bad"] == "1.0.3" and fresh == {"1.0.2", "1.0.3", "1.0.11"}
    limit.write_text("9")
    assert desk.command(*line)["first_bad"] == "1.0.9"
