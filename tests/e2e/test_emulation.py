"""Virtual GPUs under real torch releases. The scripts hold the assertions."""

import pytest

pytestmark = pytest.mark.e2e

TORCHES = ["2.0.1", "2.3.0", "2.7.1", "newest"]


@pytest.mark.parametrize("torch", TORCHES)
def test_fsdp1_is_faithful(run, torch):
    assert run("fsdp1_faithful", torch) == "cpu-emulated"


@pytest.mark.parametrize("torch", TORCHES[2:])
def test_fsdp2_is_faithful(run, torch):
    assert run("fsdp2_faithful", torch, launcher="torchrun") == "cpu-emulated"


@pytest.mark.parametrize(("torch", "fsdp"), [*((t, "1") for t in TORCHES), ("newest", "2")])
def test_fsdp_under_accelerate_is_faithful(run, torch, fsdp):
    assert run("accelerate_faithful", torch, args=[fsdp]) == "cpu-emulated"


@pytest.mark.parametrize("launcher", ["direct", "torchrun", "accelerate"])
@pytest.mark.parametrize("torch", TORCHES)
def test_nothing_listens_beyond_loopback(run, torch, launcher):
    device = run("loopback_only", torch, launcher=launcher, args=[launcher])
    assert device in ("cpu", "cpu-emulated")


@pytest.mark.parametrize("torch", TORCHES)
def test_a_loopback_port_serves_one_launch_after_another(run, torch):
    assert run("one_port_twice", torch, gpus=0) == "cpu"


@pytest.mark.parametrize("torch", TORCHES)
def test_gpus_0_hides_them(run, torch):
    # The transformers of torch 2.0.1's own day did not use accelerate yet.
    assert run("no_gpus", torch, gpus=0, as_of="2023-08-01" if torch == "2.0.1" else None) == "cpu"


@pytest.mark.parametrize("torch", TORCHES)
@pytest.mark.parametrize("script", ["one_process", "cuda_kernels", "cuda_idioms"])
def test_cudas_rules_hold(run, torch, script):
    assert run(script, torch) == "cpu-emulated"


@pytest.mark.parametrize("expect", ["device-side assert", "index out of range in self"])
@pytest.mark.parametrize("torch", ["2.3.0"])
def test_an_error_has_cudas_words_and_the_cpus_still_match(probe, torch, expect):
    result = probe("cuda_kernels", torch, args=["index_out_of_range"], expect=expect)
    assert result.outcome == "fail"
    assert result.error == "RuntimeError: CUDA error: device-side assert triggered"
