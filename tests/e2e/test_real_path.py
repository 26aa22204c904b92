"""The path for real GPUs, under real torch releases and a stand-in for nvidia-smi."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import firstbad
from support.gpus import Machine

pytestmark = [
    pytest.mark.e2e,
    pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has real GPUs"),
    pytest.mark.parametrize("torch", ["2.0.1", "2.3.0", "2.7.1"]),
]
SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def run(home, tmp_path, monkeypatch, torch):
    Machine(SimpleNamespace(folder=tmp_path), monkeypatch).has("T4", "T4")
    # Lets firstbad's check of the GPUs pass, so that the probe runs as it would on them.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'torch.cuda.init()' in sys.orig_argv[-1]:\n"
        "    print('imported', flush=True)\n    os._exit(0)"
    )

    def run(mistake, **options):
        options |= {"args": [mistake], "device": "cuda", "env": {"PYTHONPATH": str(tmp_path)}}
        return firstbad.run(SCRIPTS / "real_collectives.py", torch, home=home, **options)

    return run


def test_a_torch_that_finds_no_driver_gets_virtual_gpus(home, run, torch):
    probe = firstbad.run(SCRIPTS / "nccl.py", torch, home=home)
    assert (probe.outcome, probe.device) == ("pass", "cpu-emulated")
    assert f"torch {torch} cannot drive the Tesla T4" in probe.warnings[0]


def test_a_run_that_leaves_its_gpus_unused_says_so(run):
    probe = run("none")
    assert (probe.outcome, probe.device, probe.gpu) == ("pass", "cpu", "Tesla T4")


@pytest.mark.parametrize("mistake", ["hangs", "watchdog"])
def test_a_hang_or_an_abort_names_each_ranks_last_collective(run, mistake):
    text = run(mistake, timeout=15).traceback
    assert ": barrier from <module> (real_collectives.py:" in text
    assert ": all_reduce of 3 float32 from <module> (real_collectives.py:" in text


def test_a_mismatch_is_named_behind_whatever_followed(run):
    probe = run("sizes", expect="^Collective mismatch", timeout=15)
    assert probe.outcome == "fail"
    assert "rank 0 called broadcast of 32944 float32, but rank 1 called" in probe.traceback
