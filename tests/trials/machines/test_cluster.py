"""Against a real Ray cluster whose nodes see neither firstbad nor the driver's files."""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

import firstbad
from support.cluster import Cluster, cut_off
from support.index import wheel
from support.lab import alive, wait_for
from support.listeners import Verbose

pytestmark = pytest.mark.cluster

COMPARED = ["repro", "package", "version", "role", "outcome", "error", "rank", "lock", "traceback"]


@pytest.fixture(scope="module", autouse=True)
def namespace():
    assert cut_off(), "run these with `nox -s cluster`"


@contextlib.contextmanager
def started(tmp_path_factory):
    hidden = [tmp_path_factory.getbasetemp(), Path(firstbad.__file__).parent]
    with contextlib.closing(Cluster(hidden)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shared(namespace, tmp_path_factory):
    with started(tmp_path_factory) as cluster:
        cluster.add("head", cores=4, gpus=4, kind="A100")
        yield cluster


@pytest.fixture
def cluster(shared, lab, monkeypatch):
    for name, value in shared.variables.items():
        monkeypatch.setenv(name, value)
    return shared


@pytest.fixture
def seen(cluster, lab, request):
    """The one folder that the test and the nodes both see."""
    folder = cluster.folder / request.node.name
    folder.mkdir()
    lab.rights = {"writable": folder}
    return folder


def holding_its_gpu(seen):
    """Notes its node, and fails in its own way if another probe has that GPU."""
    return f"""
        import fcntl, os, sys, time, lib
        node = sys.prefix.split("/")[3]
        if mine := os.environ["CUDA_VISIBLE_DEVICES"]:
            gpu = mine.split(",")[int(os.environ.get("LOCAL_RANK", 0))]
            held = open(f"{seen}/gpu-{{node}}-{{gpu}}", "a")
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            open(f"{seen}/ran-{{node}}-{{os.getpid()}}", "w").close()
            time.sleep(0.5)
            while os.path.exists(f"{seen}/stall-{{node}}"):
                open(f"{seen}/stalled-{{os.getpid()}}", "w").close()
                time.sleep(600)
        lib.work()
    """


def test_a_sweep_of_64_is_the_same_as_a_local_one_also_when_a_node_dies(lab, cluster, seen):
    lab.history("....x...u.." + "B" * 20 + "s" + "." * 32)
    sweep = ("sweep", lab.script(holding_its_gpu(seen), expect="the bug"), "--versions", "all")
    remote = (*sweep, "--ray", cluster.address, "--device", "cuda")

    def table(name):
        lab.home = lab.folder / name
        return lab.results().sort_values("released")[COMPARED].to_dict("records")

    lab.home = lab.folder / "local"
    assert lab.finish(*sweep, "--device", "cpu", "--jobs", 2)[0] == 0
    local = table("local")
    assert len(local) == 64

    cluster.add("second", cores=4, gpus=4, kind="A100")
    lab.home = lab.folder / "whole"
    assert lab.finish(*remote)[0] == 0
    assert table("whole") == local
    assert len(list(seen.glob("gpu-*"))) == 8
    ran = lab.results().dropna(subset="lock")
    assert {*ran["device"], *ran["gpu"]} == {"cpu", "A100"}  # it held a GPU, and left it unused
    logs = lab.home / ran[ran["outcome"] == "fail"]["logs"].iloc[0]
    assert "ValueError: the bug" in (logs / "rank0.log").read_text()

    lab.home = lab.folder / "broken"
    before = len(list(seen.glob("ran-*")))
    process = lab.start(*remote)
    wait_for(lambda: len(list(seen.glob("ran-*"))) > before + 20, 120)
    (seen / "stall-second").touch()
    wait_for(lambda: list(seen.glob("stalled-*")))
    cluster.kill("second")
    _, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    assert table("broken") == local
    assert not any(alive(int(path.name.split("-")[1])) for path in seen.glob("stalled-*"))


def test_auto_finds_the_cluster_that_runs_on_this_machine(lab, cluster):
    lab.history(".")
    script = lab.script("import sys\nraise ValueError(sys.prefix)")
    _, answer = lab.finish("sweep", script, "--versions=all", "--ray=auto")
    assert answer["probes"][0]["error"].startswith(f"ValueError: {cluster.folder}/head/")


def test_a_bisection_probes_several_a_round_and_keeps_to_one_kind(lab, cluster, seen):
    cluster.add("older", cores=2, gpus=2, kind="T4")
    lab.history("." * 11 + "B" * 5)
    script = lab.script(holding_its_gpu(seen), good="1.0.0", bad="1.0.15", expect="the bug")
    code, answer = lab.finish("bisect", script, "--ray", cluster.address, "--device", "cuda")
    cluster.kill("older")
    assert (code, answer["first_bad"]) == (0, "1.0.11")
    first_round = {probe["version"] for probe in answer["probes"][2:6]}
    assert first_round == {"1.0.3", "1.0.6", "1.0.9", "1.0.12"}
    assert {probe["gpu"] for probe in answer["probes"]} == {"A100"}
    assert not list(seen.glob("gpu-older-*"))


def test_local_wheels_files_and_passed_variables_are_sent(lab, cluster, monkeypatch):
    lab.history(".")
    (lab.folder / "links").mkdir()
    for folder, (name, data) in {
        lab.folder: wheel("lib", "2.0", "def work(): raise ValueError('mine')"),
        lab.folder / "links": wheel("dep", "1"),
    }.items():
        (folder / name).write_bytes(data)
    (lab.folder / "large.bin").write_bytes(b"x" * 3_000_000)
    monkeypatch.setenv("UV_FIND_LINKS", str(lab.folder / "links"))
    monkeypatch.setenv("MY_TOKEN", "very secret")
    body = f"""
        import os, dep, lib
        assert not os.path.exists("{lab.folder}") and os.path.getsize("large.bin") == 3_000_000
        assert len(os.environ["MY_TOKEN"]) == 11
        lib.work()
    """
    keys = {"dependencies": ["lib", "dep"], "files": ["large.bin"], "pass_env": ["MY_TOKEN"]}
    candidate = lab.folder / "lib-2.0-py3-none-any.whl"
    code, answer = lab.finish(
        "qualify", candidate, lab.script(body, **keys), "--ray", cluster.address
    )
    assert (code, answer["rows"][0]["change"]) == (1, "regressed")
    assert answer["probes"][0]["error"] == "ValueError: mine"


def test_more_gpus_than_a_node_has_is_an_error_not_a_wait(lab, cluster):
    arguments = ("run", lab.script(ranks=5), "--version", "1.0.0", "--device", "cuda")
    code, answer = lab.finish(*arguments, "--ray", cluster.address)
    assert code == 2 and "needs 5 GPUs" in answer["message"] and "offers 4" in answer["message"]


def test_a_nodes_fault_is_no_outcome(lab, cluster):
    lab.index.add("lib", "1.0.0", "# its download breaks")
    lab.index.sabotage = lambda path: path.startswith("/files/") and resolved() and 503

    def resolved():
        return bool(list(lab.home.glob("envs/*.txt")))

    code, answer = lab.finish("run", lab.script(), "--version", "1.0.0", "--ray", cluster.address)
    assert code == 4 and "503" in answer["message"]
    assert lab.results().empty


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_ending_firstbad_ends_the_ranks_on_the_cluster(lab, cluster, seen, number, code):
    lab.history(".")
    body = f"import os, time\nopen(f'{seen}/{{os.getpid()}}', 'w')\ntime.sleep(600)"
    script = lab.script(body, ranks=2)
    process = lab.start("run", script, "--version", "1.0.0", "--ray", cluster.address)
    wait_for(lambda: len(os.listdir(seen)) == 2, 60)
    process.send_signal(number)
    process.communicate()
    assert process.returncode == code
    wait_for(lambda: not any(alive(int(pid)) for pid in os.listdir(seen)), 60)


@pytest.mark.parametrize(("lost", "message"), [("gpu", "no node left"), ("head", "Cannot reach")])
def test_losing_what_it_needs_ends_the_command(lab, tmp_path_factory, monkeypatch, lost, message):
    lab.history(".")
    with started(tmp_path_factory) as cluster:
        for name, value in cluster.variables.items():
            monkeypatch.setenv(name, value)
        cluster.add("head", cores=1)
        cluster.add("gpu", cores=1, gpus=1)
        script = lab.script(
            f"import time\nopen('{cluster.folder}/seen/began', 'w')\ntime.sleep(600)"
        )
        flags = ("--version", "1.0.0", "--device", "cuda", "--ray", cluster.address)
        lab.rights = {"writable": cluster.folder / "seen"}
        process = lab.start("run", script, *flags)
        wait_for((cluster.folder / "seen/began").exists, 60)
        cluster.kill(lost)
        out, _ = process.communicate(timeout=120)
    assert (process.returncode, message in json.loads(out)["message"]) == (4, True)


def test_a_wrong_token_or_an_environment_of_this_machine_is_refused(lab, cluster, monkeypatch):
    script = lab.script(package="pytest")
    code, answer = lab.finish("run", script, "--in-env", sys.executable, "--ray", cluster.address)
    assert code == 2 and "--in-env" in answer["message"]
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    code, answer = lab.finish("run", script, "--version", "1.0.0", "--ray", cluster.address)
    assert code == 4 and "token" in answer["message"]


def test_a_verbose_listener_hears_a_probe_once_it_has_ended(lab, cluster):
    lab.history(".")
    script, heard = lab.script("password = 'made-up-one'\nprint('hello', password)"), Verbose()
    lab.run(script, ray=cluster.address, device="cpu", listener=heard)
    assert heard.printed == ["hello $PASSWORD"]
    assert [line.split()[1:] for line in heard.lines] == [["bug.py"]]
