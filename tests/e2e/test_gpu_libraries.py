"""Triton, DeepSpeed, torchvision, torch.compile, NVML and nvidia-smi on virtual GPUs."""

import pytest

import firstbad

pytestmark = pytest.mark.e2e


def stood_in_for(result):
    assert result.outcome == "pass", result.traceback or result.error
    return [one.name for one in result.stand_ins]


@pytest.mark.parametrize("torch", ["2.7.1", "newest"])
def test_tritons_kernels_run(probe, torch):
    assert stood_in_for(probe("kernels", torch)) == ["triton"]


@pytest.mark.parametrize("torch", ["2.0.1", "2.3.0", "2.7.1", "newest"])
def test_each_form_of_compile_runs(probe, torch):
    assert stood_in_for(probe("compiled", torch)) == ["torch"]


@pytest.mark.parametrize("torch", ["2.7.1", "newest"])
def test_torchvisions_operators_follow_autocast(probe, torch):
    assert stood_in_for(probe("detection", torch)) == []


def test_a_failure_for_want_of_its_own_backend_is_a_gap(probe):
    result = probe("compiled", "newest", args=["graphs"])
    assert result.outcome == "skip" and "A backend of the program's own" in result.error


@pytest.mark.parametrize("torch", ["2.3.0", "2.7.1", "newest"])
def test_deepspeed_trains_as_torch_does(probe, torch):
    assert "deepspeed" in stood_in_for(probe("zero", torch))


@pytest.mark.parametrize("torch", ["2.7.1", "newest"])
def test_deepspeed_offloads_with_its_own_code(probe, torch):
    assert "deepspeed" not in stood_in_for(probe("zero", torch, args=["offload"], timeout=900))


@pytest.mark.parametrize("torch", ["2.3.0", "newest"])
def test_nvml_and_nvidia_smi_agree_with_torch(probe, torch):
    assert stood_in_for(probe("monitors", torch)) == ["nvidia-ml-py", "nvidia-smi"]


@pytest.mark.parametrize("torch", ["2.3.0"])
def test_a_launch_line_counts_gpus_with_nvidia_smi(home, tmp_path, monkeypatch, torch):
    (tmp_path / "job.sh").write_text("python job.py $(nvidia-smi -L | wc -l)\n")
    (tmp_path / "job.py").write_text("import sys\nassert sys.argv[1] == '3'\n")
    monkeypatch.chdir(tmp_path)
    options = {"package": "torch", "command": "sh job.sh", "gpus": 3, "device": "cpu"}
    assert stood_in_for(firstbad.run(None, torch, home=home, **options)) == []


@pytest.mark.parametrize(
    ("torch", "case", "words"),
    [
        ("2.0.1", "kernel", "The triton kernel fill"),
        ("2.3.0", "smi", "nvidia-smi --query-gpu=ecc.mode.current"),
        ("newest", "kernel", "outside the tensors that it was given"),
        ("newest", "waiting", "it takes over 1,000,000 steps"),
        ("newest", "explain", "torch._dynamo.explain"),
        ("newest", "nvml", "nvmlUnitGetCount"),
    ],
)
def test_what_is_not_modelled_is_a_gap(probe, torch, case, words):
    result = probe("gaps", torch, args=[case])
    assert result.outcome == "skip" and words in result.error
