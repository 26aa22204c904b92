"""`--exec-prefix`, with a stand-in for srun that cuts the network and keeps a job waiting."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import firstbad
from firstbad import BadInput, MachineFault
from support.lab import alive, wait_for


@pytest.fixture
def srun(lab):
    """Takes the shell lines that come before the job, and after it."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("this machine allows no network namespace")

    def write(before="", after="exit $?"):
        path = lab.folder / "my srun"
        path.write_text(
            f'#!/bin/sh\necho "srun: queued"; echo job >> "{lab.folder}/jobs"\n{before}\n'
            f'echo $$ > "{lab.folder}/job"; unshare -rn "$@"\n{after}\n'
        )
        path.chmod(0o755)
        return [path]

    return write


def jobs(lab):
    return len((lab.folder / "jobs").read_text().split())


@pytest.mark.slow
def test_ranks_meet_without_a_network_and_the_queue_is_not_timed(lab, srun):
    lab.history("B")
    body = f"""
        import os, socket, time, lib
        assert socket.socket().connect_ex(("127.0.0.1", {lab.index.port})), "it sees the index"
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if os.environ["RANK"] == "0":
            socket.create_server(address).accept()
            lib.work()
        while socket.socket().connect_ex(address):
            time.sleep(0.01)
    """
    probe = lab.run(lab.script(body, ranks=2, timeout=3), exec_prefix=srun("sleep 3.5"))
    assert (probe.outcome, probe.error, jobs(lab)) == ("fail", "ValueError: the bug", 1)
    assert "the bug" in (probe.logs / "rank0.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["KILL", "TERM"])
@pytest.mark.usefixtures("unconfined")
def test_a_job_that_is_killed_once_runs_again_and_leaves_nothing(lab, srun, how):
    lab.history(".B")
    body = f"""
        import os, signal, subprocess, time, lib
        if lib.VERSION == "1.0.0" and not os.path.exists("{lab.folder}/pids"):
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            with open("{lab.folder}/pids", "w") as pids:
                pids.write(f"{{os.getpid()}} {{child.pid}}")
            os.killpg(int(open("{lab.folder}/job").read()), signal.SIG{how})
            time.sleep(600)
        lib.work()
    """
    result = lab.sweep(lab.script(body), exec_prefix=srun())
    assert [probe.outcome for probe in result.probes] == ["pass", "fail"]
    assert (jobs(lab), len(lab.results())) == (3, 2)
    wait_for(lambda: not any(alive(int(pid)) for pid in (lab.folder / "pids").read_text().split()))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["echo 'srun: error: invalid partition' >&2; exit 1"], "invalid partition"),
        (["", "echo 'CANCELLED DUE TO PREEMPTION' >&2; exit 143"], "PREEMPTION"),
        (["exec < /dev/null"], "standard input was not passed on"),
    ],
)
def test_a_rejected_or_preempted_job_is_a_fault(lab, srun, monkeypatch, lines, message):
    monkeypatch.setattr("firstbad.trials.machines.prefixed._PAUSES", (0, 0.01, 0.02))
    lab.history("B")
    with pytest.raises(MachineFault, match=message):
        lab.run(lab.script(), exec_prefix=srun(*lines))
    assert lab.results().empty and jobs(lab) == 3


@pytest.mark.slow
@pytest.mark.usefixtures("writable")
def test_the_time_for_which_a_job_is_suspended_is_not_the_repros(lab):
    lab.history(".")
    body = f"""
        import os, time
        with open("{lab.folder}/pids", "w") as pids:
            pids.write(f"{{os.getpid()}} {{os.getppid()}}")
        for _ in range(10): time.sleep(0.1)
    """
    (lab.folder / "pids").touch()
    process = lab.start(
        "run", lab.script(body, timeout=2.5), "--version=1.0.0", "--exec-prefix=env"
    )
    wait_for((lab.folder / "pids").read_text)
    for number, seconds in ((signal.SIGSTOP, 3), (signal.SIGCONT, 0)):
        for pid in (lab.folder / "pids").read_text().split():
            os.kill(int(pid), number)
        time.sleep(seconds)
    process.communicate()
    assert process.returncode == 0


def test_exit_codes_survive_a_prefix_that_ignores_children(lab):
    lab.history("B")
    code = "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); "
    prefix = [sys.executable, "-c", code + "os.execv(sys.argv[1], sys.argv[1:])"]
    assert lab.run(lab.script(), exec_prefix=prefix).outcome == "fail"


def test_gpus_are_those_of_the_node_and_of_one_kind(lab, srun, monkeypatch):
    monkeypatch.setattr("firstbad.trials.machines.prefixed._PAUSES", (0, 0.01))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    tool = lab.folder / "node" / "nvidia-smi"
    tool.parent.mkdir()
    tool.write_text('#!/bin/sh\nfor n in 0 1 2; do echo "$n, GPU-$n, $KIND"; done\n')
    tool.chmod(0o755)
    # The second job lands on another kind.
    prefix = srun(
        f'export PATH="{tool.parent}:$PATH" CUDA_VISIBLE_DEVICES=1,2 KIND=H100\n'
        f'[ $(wc -l < "{lab.folder}/jobs") = 2 ] && KIND=T4'
    )
    lab.history(".")
    script = lab.script("import os\nraise ValueError(os.environ['CUDA_VISIBLE_DEVICES'])", ranks=2)
    probe = lab.run(script, exec_prefix=prefix, device="cuda")
    assert (probe.error, probe.gpu, jobs(lab)) == ("ValueError: 1,2", "H100", 3)
    assert lab.results()["gpu"].tolist() == ["H100"]
    with pytest.raises(BadInput, match=r"needs 3 GPUs.*offers 2"):
        lab.run(script, exec_prefix=prefix, device="cuda", ranks=3)


def test_it_survives_a_remote_shell_that_drops_variables_and_cuts_and_labels_lines(
    lab, monkeypatch
):
    ssh = lab.folder / "ssh"
    ssh.write_text(
        '#!/bin/sh\nenv -i PATH="$PATH" sh -c "$*" | sed -uE "s/.{1024}/&\\\\n/g; s/^/0: /gm"\n'
    )
    ssh.chmod(0o755)
    monkeypatch.setenv("MINE", "7")
    script = lab.script("import os; raise ValueError(os.environ['MINE'] * 5000)", pass_env=["MINE"])
    probe = firstbad.run(
        script, in_env=sys.executable, package="pytest", exec_prefix=str(ssh), **lab.options
    )
    assert probe.error == "ValueError: " + "7" * 5000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exec_prefix": "no-such-srun --gpus 2"}, "no program no-such-srun"),
        ({"exec_prefix": "env 'open"}, "no closing quotation"),
        ({"exec_prefix": " "}, "must be a command"),
        ({"exec_prefix": "env", "ray": "auto"}, "one of them"),
        ({"ray": "local"}, "HOST:PORT"),
        ({"ray": "http://127.0.0.1:8265"}, "HOST:PORT"),
        ({"ray": "127.0.0.1:99999"}, "HOST:PORT"),
    ],
)
def test_a_bad_place_to_run_is_refused(lab, options, message):
    with pytest.raises(BadInput, match=message):
        lab.run(lab.script(), **options)
    assert not os.path.exists(lab.home)


def test_ray_without_its_extra_says_how_to_get_it(lab, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(BadInput, match="`ray` extra"):
        lab.run(lab.script(), ray="127.0.0.1:1")


@pytest.mark.slow
def test_a_job_that_waits_for_a_gpu_says_so(lab, machine):
    machine.has("T4").change(0, {"program": "vllm", "memory.used": 9000})
    lab.history(".")
    said = []

    class Waiting(firstbad.Listener):
        def notice(self, message):
            if "Waiting" in message:
                said.append(message)
                machine.has("T4")

    probe = lab.run(lab.script(), exec_prefix="env", device="cuda", listener=Waiting())
    assert probe.outcome == "pass" and "GPU 0: vllm (pid 4242), and 9000 MiB" in said[0]
