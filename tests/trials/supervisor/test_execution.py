import os
import sys

import pytest

import firstbad
from firstbad import MachineFault
from firstbad.model.launching.launch import launcher_arguments
from firstbad.model.repro import Launcher
from firstbad.trials.supervisor.process.logs import KEPT_BYTES, Log
from support.lab import TORCHRUN, alive

RANK = "import os, sys, time\nrank = int(os.environ['RANK'])\n"


@pytest.fixture(params=["direct", "torchrun"])
def two_ranks(lab, request):
    lab.index.add("fake", "1.0", TORCHRUN, scripts={"torchrun": "fake:main"})

    def probe(body, **keys):
        keys |= {"dependencies": ["lib", "fake"], "ranks": 2, "launcher": request.param}
        return lab.probe(RANK + body, **keys)

    return probe


@pytest.mark.parametrize(
    ("body", "outcome", "error"),
    [
        ("print('fine')", "pass", None),
        ("import json; json.loads('')", "fail", "json.decoder.JSONDecodeError: Expecting value"),
        ("raise SystemExit(3)", "fail", "Exit: 3"),
        ("raise SystemExit(125)", "skip", "Exit: 125"),
        ("import ctypes; ctypes.string_at(0)", "fail", "Signal: SIGSEGV"),
        ("import sys; sys.excepthook = print; 1 / 0", "fail", "ZeroDivisionError"),
        ("input()", "fail", "EOFError"),
        ("raise ValueError(b'\\xff\\0'.decode(errors='surrogateescape'))", "fail", "ValueError"),
        ("import os\nif not os.fork(): 1 / 0\nos.wait()", "pass", None),
    ],
)
def test_endings(lab, body, outcome, error):
    probe = lab.probe(body)
    assert (probe.outcome, probe.device) == (outcome, "cpu")
    assert probe.error.startswith(error) if error else probe.error is None


def test_a_traceback_is_whole_and_names_no_scratch_folder(lab):
    lab.history("B")
    probe = lab.run(lab.script("import lib\ntry:\n    {}[1]\nexcept KeyError:\n    lib.work()"))
    assert 'File "bug.py", line 13, in <module>\n    lib.work()' in probe.traceback
    assert 'File "site-packages/lib/__init__.py", line 2, in work' in probe.traceback
    assert "KeyError: 1\n\nDuring handling" in probe.traceback
    assert lab.results()["traceback"].tolist() == [probe.traceback]
    assert "ValueError: the bug" in (probe.logs / "rank0.log").read_text()


def test_a_crash_has_a_stack(lab):
    body = "import ctypes\ndef risky(): ctypes.string_at(0)\nrisky()"
    assert lab.probe(body, expect="SIGSEGV", expect_in="risky").outcome == "fail"


def test_ranks_get_a_rendezvous_on_loopback(lab):
    body = """
        import os, socket, time
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        assert address[0] == "127.0.0.1" and os.environ["WORLD_SIZE"] == "3"
        if os.environ["RANK"] == "0":
            server = socket.create_server(address)
            assert {server.accept()[0].recv(1) for _ in range(2)} == {b"1", b"2"}
        else:
            while (client := socket.socket()).connect_ex(address):
                time.sleep(0.01)
            client.send(os.environ["LOCAL_RANK"].encode())
    """
    assert lab.probe(body, ranks=3, timeout=30).outcome == "pass"


@pytest.mark.slow
def test_a_slower_rank_still_leaves_its_own_error(two_ranks):
    body = "time.sleep(0.5)\nif rank: time.sleep(0.7); raise ValueError('it')\nraise KeyError(0)"
    probe = two_ranks(body, expect="ValueError")
    assert (probe.outcome, probe.rank, probe.error) == ("fail", 1, "ValueError: it")
    assert [rank.error for rank in probe.evidence.ranks] == ["KeyError: 0", "ValueError: it"]


@pytest.mark.parametrize(
    ("ending", "error"),
    [("raise SystemExit(125)", "Exit: 125"), ("os.abort()", "Signal: SIGABRT")],
)
def test_each_ranks_exit_code_is_known(two_ranks, ending, error):
    probe = two_ranks(f"if rank: {ending}")
    assert (probe.rank, probe.error) == (1, error)


@pytest.mark.slow
@pytest.mark.usefixtures("writable")
def test_a_hang_leaves_every_ranks_stack_and_no_process(two_ranks, lab):
    body = f"""
import subprocess
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
open(f"{lab.folder}/pids", "a").write(f"{{os.getpid()}} {{child.pid}} ")
def reduce(): time.sleep(600)
def gather(): time.sleep(600)
[reduce, gather][rank]()
"""
    probe = two_ranks(body, timeout=3, expect="^Timeout", expect_in="gather")
    assert (probe.outcome, probe.error, probe.rank) == ("fail", "Timeout", 1)
    assert "in reduce" in probe.traceback and "in gather" in probe.traceback
    pids = (lab.folder / "pids").read_text().split()
    assert len(pids) == 4 and not any(alive(int(pid)) for pid in pids)


@pytest.mark.slow
@pytest.mark.soak
def test_an_error_held_up_in_a_finally_is_recovered_after_the_grace(lab):
    body = "if rank: raise KeyError(1)\ntry: raise ValueError('it')\nfinally: time.sleep(600)"
    probe = lab.probe(RANK + body, ranks=2, expect="ValueError|Timeout")
    assert (probe.outcome, probe.rank, probe.error) == ("fail", 0, "ValueError: it")


def test_a_launcher_that_is_not_installed_is_named(lab):
    probe = lab.probe("pass", launcher="accelerate", ranks=2)
    assert (probe.outcome, "no accelerate" in probe.error) == ("other", True)


def test_a_launcher_that_starts_too_few_ranks_is_no_pass(lab):
    lab.index.add("fake", "1.0", "def main(): pass", scripts={"torchrun": "fake:main"})
    probe = lab.probe("pass", launcher="torchrun", ranks=2, dependencies=["lib", "fake"])
    assert (probe.outcome, probe.error) == ("other", "the launcher started 0 of 2 ranks")


def test_accelerate_is_told_to_start_several_processes_unless_a_mode_is_named():
    assert "--multi_gpu" in launcher_arguments(Launcher.ACCELERATE, (), 2, 1)
    assert "--multi_gpu" not in launcher_arguments(Launcher.ACCELERATE, ("--use-fsdp",), 2, 1)


def test_steps_share_a_folder_that_holds_the_files_and_stop_at_a_failure(lab):
    (lab.folder / "conf").mkdir()
    (lab.folder / "conf" / "a.yaml").write_text("seven")
    body = """
        import shutil, sys
        if sys.argv[1] == "save": shutil.copy("conf/a.yaml", "saved")
        else: raise ValueError(sys.argv[1] + " " + open("saved").read())
    """
    probe = lab.probe(body, steps=[["save"], ["resume"], ["never"]], files=["conf"])
    assert (probe.error, probe.evidence.step) == ("ValueError: resume seven", 1)
    assert not (lab.folder / "saved").exists()


def test_a_probe_sees_no_token_and_nothing_of_the_callers_python(lab, monkeypatch):
    (lab.folder / "lib.py").write_text("raise ImportError('the wrong one')")
    monkeypatch.setenv("PYTHONPATH", str(lab.folder))
    monkeypatch.setenv("HOME", str(lab.folder))
    (lab.folder / ".gitconfig").touch()
    for name in ("HF_TOKEN", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "ACCELERATE_USE_FSDP"):
        monkeypatch.setenv(name, "leaked")
    body = """
        import os, lib
        assert "leaked" not in os.environ.values()
        assert not [name for name in os.listdir(os.path.expanduser("~")) if name[0] == "."]
        assert os.environ["WANDB_MODE"] == "offline" and os.environ["MINE"] == "1"
    """
    assert lab.probe(body, env={"MINE": "1"}).outcome == "pass"


def test_a_passed_value_arrives_and_is_never_stored(lab, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_verysecret")
    probe = lab.probe("import os; raise ValueError(os.environ['HF_TOKEN'])", pass_env=["HF_TOKEN"])
    assert probe.error == "ValueError: $HF_TOKEN"
    stored = b"".join(path.read_bytes() for path in lab.home.rglob("*") if path.is_file())
    assert b"$HF_TOKEN" in stored and b"verysecret" not in stored


def test_a_log_hides_a_secret_split_between_chunks(tmp_path):
    log = Log(tmp_path / "log", {"secret": "$IT"})
    for chunk in (b"a sec", b"r", b"et b"):
        log.write(chunk)
    log.close()
    assert (tmp_path / "log").read_bytes() == b"a $IT b"


def test_a_flood_of_output_keeps_its_head_and_tail(lab):
    body = "import os\nprint('head')\n[os.write(1, b'\\xff' * 2**20) for _ in range(300)]"
    body += "\nprint('tail')"
    log = (lab.probe(body).logs / "rank0.log").read_bytes()
    assert log.startswith(b"head\n") and log.endswith(b"tail\n")
    assert len(log) < 2 * KEPT_BYTES + 100


def test_importing_another_copy_of_the_package_is_no_verdict(lab):
    (lab.folder / "lib.py").write_text("def work(): raise ValueError('the bug')")
    probe = lab.probe("import lib; lib.work()", files=["lib.py"])
    assert probe.outcome == "other"
    assert probe.error == "lib was imported from lib.py, not from the release under test"


def test_a_rank_killed_for_memory_is_a_fault_and_is_not_stored(lab):
    body = "import os; os.kill(os.getpid(), 9)"
    with pytest.raises(MachineFault, match="Rank 0 was killed"):
        lab.probe(body)
    assert lab.results().empty
    assert lab.probe(body, expect="SIGKILL").outcome == "fail"


@pytest.mark.usefixtures("writable")
def test_a_passing_fault_is_retried(lab):
    body = f"""
        import os
        if not os.path.exists("{lab.folder}/once"):
            os.mkdir("{lab.folder}/once")
            raise OSError(98, "Address already in use")
    """
    assert lab.probe(body).outcome == "pass"


def test_in_env_runs_in_the_users_environment_and_is_never_reused(lab):
    script = lab.script("import pytest; raise ValueError(pytest.__version__)", package="pytest")
    for python in (sys.executable, sys.prefix):
        probe = firstbad.run(script, in_env=python, **lab.options)
        assert (probe.version, probe.cached) == (pytest.__version__, False)
        assert probe.error == f"ValueError: {pytest.__version__}"


def test_the_user_site_of_a_home_that_was_passed_on_is_not_used(lab, monkeypatch):
    site = lab.folder / ".local" / "lib" / f"python3.{sys.version_info.minor}" / "site-packages"
    site.mkdir(parents=True)
    (site / "stowaway.py").touch()
    monkeypatch.setenv("HOME", str(lab.folder))
    script = lab.script("import stowaway", pass_env=["HOME"], package="pip")
    base = os.path.realpath(sys.executable)  # a virtual environment has no user site anyway
    probe = firstbad.run(script, in_env=base, **lab.options)
    assert probe.error == "ModuleNotFoundError: No module named 'stowaway'"


def test_a_saved_accelerate_config_is_not_used_even_with_the_hubs_cache(lab, monkeypatch):
    """Finds its default config as accelerate does."""
    saved = lab.folder / "hub" / "accelerate" / "default_config.yaml"
    saved.parent.mkdir(parents=True)
    saved.write_text("mixed_precision: fp16")
    monkeypatch.setenv("HF_HOME", str(lab.folder / "hub"))
    files = {
        "accelerate/commands/config/config_args.py": "import os\ndefault_config_file = "
        "os.environ['HF_HOME'] + '/accelerate/default_config.yaml'"
    }
    launch = """
import os
from .commands.config.config_args import default_config_file
def main(): raise SystemExit(3 if os.path.isfile(default_config_file) else 4)
"""
    lab.index.add("accelerate", "1", launch, files=files, scripts={"accelerate": "accelerate:main"})
    keys = {"dependencies": ["lib", "accelerate"], "launcher": "accelerate", "pass_env": ["HF_*"]}
    assert lab.probe("pass", **keys).error == "Exit: 4"
