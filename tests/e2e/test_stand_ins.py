"""flash-attn's stand-in, and bitsandbytes through its CPU code."""

import pytest

pytestmark = pytest.mark.e2e


def stood_in(result):
    assert result.outcome == "pass", result.traceback
    assert result.device == "cpu-emulated"
    return [one.name for one in result.stand_ins]


@pytest.mark.parametrize("torch", ["2.3.0", "2.7.1", "newest"])
def test_flash_attention_agrees_with_plain_attention(probe, torch):
    assert stood_in(probe("flash", torch)) == ["flash-attn"]


@pytest.mark.parametrize(
    ("torch", "options"),
    [
        ("2.0.1", {"as_of": "2023-12-20", "dependencies": ["flash-attn"]}),
        ("2.7.1", {"dependencies": ["flash-attn"]}),
        ("2.7.1", {}),
        ("newest", {}),
    ],
)
def test_models_train_with_it_whether_or_not_it_is_listed(probe, torch, options):
    assert stood_in(probe("flash_models", torch, **options)) == ["flash-attn"]


@pytest.mark.parametrize("release", ["0.46.1", "0.48.2", "newest"])
def test_quantized_layers_and_optimizers_stay_near_to_torchs(probe, release):
    result = probe("quantized", release, package="bitsandbytes", dependencies=["torch==2.7.1"])
    assert stood_in(result) == ["bitsandbytes"]


def test_a_bitsandbytes_without_cpu_code_is_a_gap(probe):
    result = probe("quantized", "0.45.5", dependencies=["torch==2.7.1"])
    assert result.outcome == "skip" and "needs a real GPU: The kernel cquantize" in result.error


@pytest.mark.parametrize("torch", ["2.7.1", "newest"])
def test_qlora_trains_under_fsdp(probe, torch):
    assert stood_in(probe("qlora", torch)) == ["bitsandbytes"]
