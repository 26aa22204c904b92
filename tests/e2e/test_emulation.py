"""Virtual GPUs under real torch releases. The scripts hold the assertions."""

from pathlib import Path

import pytest

import firstbad
from firstbad.commands.parts.wiring import wired
from firstbad.environments.listing.versions import eligible

pytestmark = pytest.mark.e2e

TORCHES = ["2.0.1", "2.3.0", "2.7.1", "newest"]


@pytest.fixture
def probe(home):
    def probe(script, version, **options):
        if version == "newest":
            with wired("run", {"home": home}) as parts:
                releases = parts.releases.of(options.get("package", "torch"))
            version, options["as_of"] = eligible(releases, pre=False)[-1].version, "today"
        path = Path(__file__).parent / "scripts" / f"{script}.py"
        return firstbad.run(path, version, home=home, device="cpu", **options)

    return probe


@pytest.fixture
def run(probe):
    def run(script, version, **options):
        """On two virtual GPUs, so that no pass comes from the other set-up."""
        result = probe(script, version, **{"gpus": 2} | options)
        assert result.outcome == "pass", result.traceback
        return result.device

    return run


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


@pytest.mark.parametrize("script", ["one_process", "nccl"])
@pytest.mark.parametrize("torch", TORCHES)
def test_cudas_rules_hold(run, torch, script):
    assert run(script, torch) == "cpu-emulated"


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("kinds", "rank 0 called all_reduce of 1 float32, but rank 1 called broadcast from 0"),
        ("sizes", "all_reduce of 2 float32, but rank 1 called all_reduce of 3 float32"),
        ("ended", "rank 0 called barrier, but rank 1 had ended"),
        ("groups", "in another group"),
        ("receives", "rank 0 called recv from 1 of 4 bytes, but rank 1 called recv from 0"),
        ("ddp", "rank 0 called DDP's all_reduce of 2 float32, but rank 1 called barrier"),
    ],
)
@pytest.mark.parametrize("torch", ["2.3.0", "newest"])
def test_ranks_that_disagree_are_stopped_and_named(probe, torch, mistake, said):
    result = probe("nccl", torch, args=[mistake], gpus=2, expect="^Timeout")
    assert (result.outcome, result.timed_out) == ("fail", False)
    assert result.error.startswith("Collective mismatch") and said in result.error
    assert "Rank 0 called it from <module> (nccl.py:" in result.error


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
    assert said in probe("nccl", torch, args=[mistake], gpus=2).error


@pytest.mark.parametrize("torch", ["2.3.0"])
def test_a_hang_names_each_ranks_last_collective(probe, torch):
    result = probe("nccl", torch, args=["hangs"], gpus=2, timeout=20)
    assert result.error == "Timeout"
    assert "number 2: barrier from" in result.traceback
    assert "number 1: all_reduce of 1 float32 from" in result.traceback


@pytest.mark.parametrize(
    ("gap", "name"),
    [
        ("graph", "CUDAGraph"),
        ("extension", "mine::double_it"),
        ("kernel", "fill"),
        ("driver", "cudart"),
    ],
)
@pytest.mark.parametrize("torch", ["2.3.0", "newest"])
def test_a_gap_is_a_skip_though_its_error_was_caught(probe, torch, gap, name):
    result = probe("gaps", torch, args=[gap])
    assert result.outcome == "skip" and "needs a real GPU" in result.error and name in result.error


@pytest.mark.parametrize("script", ["test_script", "test_ops"])
@pytest.mark.parametrize("version", ["0.30.1", "newest"])
def test_accelerates_own_tests_pass(run, version, script):
    assert run("accelerates_own", version, package="accelerate", args=[script]) == "cpu-emulated"


# docs/reference/virtual-gpus.md says how each differs.
KNOWN_TO_DIFFER = """
    as_strided.partial_views linalg.matrix_rank linalg.matrix_rank.hermitian index_add index_copy
    nextafter native_dropout_backward nn.functional.multi_margin_loss
    nn.functional.multilabel_margin_loss nn.functional.linear_cross_entropy
    nn.functional.linear_cross_entropy.chunked nn.functional.linear_cross_entropy.chunked_none
"""


def test_torchs_operator_samples_agree(run):
    assert run("operator_samples", "2.16.0", args=KNOWN_TO_DIFFER.split()) == "cpu-emulated"
