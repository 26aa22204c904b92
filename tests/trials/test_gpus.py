import os

import pytest

from firstbad import BadInput, MachineFault
from firstbad.trials.supervisor.gpus import Gpu, kind_for, parse_inventory

LISTING = "".join(f"{n}, GPU-{n}{n}{n}, NVIDIA A100\n" for n in range(4))
FOUR = parse_inventory(LISTING, None)


@pytest.mark.parametrize(
    ("visible", "ids"),
    [
        (None, ["GPU-000", "GPU-111", "GPU-222", "GPU-333"]),
        ("3, 1", ["GPU-333", "GPU-111"]),
        ("GPU-22", ["GPU-222"]),
        ("0,9,1", ["GPU-000"]),
        ("-1", []),
        ("", []),
    ],
)
def test_cuda_visible_devices_is_honoured(visible, ids):
    assert [gpu.id for gpu in parse_inventory(LISTING, visible)] == ids


def test_planning():
    def plan(device, ranks, has_torch, *machines):
        return kind_for(lambda: machines or [FOUR], device, ranks, has_torch)

    assert plan("auto", 4, True) == "NVIDIA A100"
    assert plan("auto", 5, True) is None
    assert plan("auto", 1, False) is None
    assert plan("cpu", 1, True) is None
    t4 = Gpu("GPU-9", "T4")
    assert plan("cuda", 2, False, (t4, *FOUR)) == "NVIDIA A100"
    assert plan("cuda", 2, False, *[[t4]] * 9, FOUR) == "NVIDIA A100"
    assert plan("cuda", 1, False, *[[t4]] * 9, FOUR) == "T4"
    with pytest.raises(BadInput, match=r"needs 5 GPUs.*offers 4"):
        plan("cuda", 5, True, FOUR, FOUR)


@pytest.fixture
def gpu_lab(lab, monkeypatch):
    """A machine whose nvidia-smi lists four GPUs."""
    tool = lab.folder / "bin" / "nvidia-smi"
    tool.parent.mkdir()
    tool.write_text(f"#!/bin/sh\nprintf '{LISTING}'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lab


def test_concurrent_probes_never_share_a_gpu_and_nothing_is_emulated(gpu_lab):
    gpu_lab.history("......")
    script = gpu_lab.script(
        f"""
        import os, sys, time
        assert not {"_firstbad.virtual", "_firstbad.cpu_fsdp"} & sys.modules.keys()
        mine = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[int(os.environ["LOCAL_RANK"])]
        os.mkdir(f"{gpu_lab.folder}/{{mine}}")
        open(f"{gpu_lab.folder}/used-{{mine}}", "a").close()
        time.sleep(0.6)
        os.rmdir(f"{gpu_lab.folder}/{{mine}}")
        """,
        ranks=2,
    )
    result = gpu_lab.sweep(script, jobs=6, device="cuda")
    assert [(probe.outcome, probe.device) for probe in result.probes] == [("pass", "cuda")] * 6
    assert len(list(gpu_lab.folder.glob("used-GPU-*"))) == 4


def test_a_gpu_that_torch_cannot_drive_is_a_skip(gpu_lab):
    gpu_lab.history(".")
    gpu_lab.index.add(
        "torch", "1.0", "class cuda:\n    def init(): raise RuntimeError('no kernel image')"
    )
    probe = gpu_lab.run(gpu_lab.script(dependencies=["lib", "torch"]))
    assert probe.outcome == "skip"
    assert "no kernel image" in probe.error


def test_a_faulty_gpu_is_a_fault(gpu_lab):
    gpu_lab.history(".")
    broken = "class cuda:\n    def init(): raise RuntimeError('uncorrectable ECC error')"
    gpu_lab.index.add("torch", "1.0", broken)
    with pytest.raises(MachineFault, match="ECC"):
        gpu_lab.run(gpu_lab.script(dependencies=["lib", "torch"]))
    assert gpu_lab.results().empty


def test_a_result_from_one_device_does_not_stand_for_another(gpu_lab):
    gpu_lab.history(".")
    script = gpu_lab.script()
    assert gpu_lab.run(script, device="cpu").device == "cpu"
    assert not gpu_lab.run(script, device="cuda").cached


def test_cuda_without_gpus_is_refused_before_any_work(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(BadInput, match="--device cuda needs 2 GPUs"):
        lab.run(lab.script(ranks=2), device="cuda")
