"""NCCL on virtual GPUs, under real torch releases. The scripts hold most of the assertions."""

import pytest

pytestmark = pytest.mark.e2e

TORCHES = ["2.0.1", "2.3.0", "2.7.1", "newest"]


@pytest.mark.parametrize("script", ["nccl", "nccl_calls", "nccl_users", "short_lived_groups"])
@pytest.mark.parametrize("torch", TORCHES)
def test_sound_programs_pass(run, torch, script):
    assert run(script, torch) == "cpu-emulated"


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("kinds", "rank 0 called all_reduce of 1 float32, but rank 1 called broadcast from 0"),
        ("unheeded", "all_reduce of 2 float32, but rank 1 called all_reduce of 3 float32"),
        ("ended", "rank 0 called barrier, but rank 1 had ended"),
        ("groups", "in another group"),
        ("receives", "rank 0 called recv from 1 of 4 bytes, but rank 1 called recv from 0"),
        ("ddp", "rank 0 called DDP's all_reduce of 2 float32, but rank 1 called barrier"),
    ],
)
@pytest.mark.parametrize("torch", ["2.3.0", "newest"])
def test_ranks_that_disagree_fail_and_are_named(probe, torch, mistake, said):
    result = probe("nccl", torch, args=[mistake], gpus=2, expect="^Timeout")
    assert (result.outcome, result.timed_out) == ("fail", False)
    assert result.error.startswith("Collective mismatch") and said in result.error
    assert "Rank 0 called it from <module> (nccl.py:" in result.error


@pytest.mark.parametrize(
    ("script", "options"), [("nccl", {"args": ["later"], "gpus": 2}), ("spawned_mismatch", {})]
)
@pytest.mark.parametrize("torch", ["2.3.0", "newest"])
def test_a_mismatch_and_the_later_error_both_show_and_both_match(probe, torch, script, options):
    for expect in (None, "^Collective mismatch", "what the user sees"):
        result = probe(script, torch, expect=expect, **options)
        assert (result.outcome, result.timed_out) == ("fail", False)
        assert result.error.startswith("Collective mismatch") == (expect != "what the user sees")
        for text in (result.error, result.traceback):
            assert "Collective mismatch: rank 0 called" in text and "what the user sees" in text


@pytest.mark.parametrize("torch", ["2.7.1"])
def test_what_follows_a_mismatch_is_no_fault_of_the_machine(probe, torch):
    result = probe("nccl", torch, args=["garbage"], gpus=2)
    assert result.outcome == "fail" and result.error.endswith("Then: MemoryError")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("host", "No backend type associated with device type cpu"),
        ("one-gpu", "Duplicate GPU detected"),
        ("raises", "ZeroDivisionError"),
    ],
)
@pytest.mark.parametrize("torch", ["2.3.0"])
def test_other_mistakes_fail_as_under_nccl(probe, torch, mistake, said):
    result = probe("nccl", torch, args=[mistake], gpus=2)
    assert result.outcome == "fail" and said in result.error


@pytest.mark.parametrize("torch", ["2.3.0"])
def test_a_hang_names_each_ranks_last_collective(probe, torch):
    result = probe("nccl", torch, args=["hangs"], gpus=2, timeout=20)
    assert result.error == "Timeout"
    assert "number 2: barrier from" in result.traceback
    assert "number 1: all_reduce of 1 float32 from" in result.traceback
