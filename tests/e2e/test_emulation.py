"""The emulation under real torch releases. The scripts hold the assertions."""

from pathlib import Path

import pytest

import firstbad
from firstbad.commands.wiring import wired
from firstbad.environments.versions import eligible

pytestmark = pytest.mark.e2e

TORCHES = ["2.0.1", "2.3.0", "2.7.1", "newest"]


@pytest.fixture
def run(home):
    def run(script, torch, **options):
        if torch == "newest":
            with wired("run", {"home": home}) as parts:
                torch = eligible(parts.releases.of("torch"), pre=False)[-1].version
            options["as_of"] = "today"
        path = Path(__file__).parent / "scripts" / f"{script}.py"
        probe = firstbad.run(path, torch, home=home, device="cpu", **options)
        assert probe.outcome == "pass", probe.traceback
        return probe.device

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
    assert run("loopback_only", torch, launcher=launcher) == "cpu"


@pytest.mark.parametrize("torch", TORCHES)
def test_a_repro_without_fsdp_is_untouched(run, torch):
    # The transformers of torch 2.0.1's own day did not use accelerate yet.
    assert run("untouched", torch, as_of="2023-08-01" if torch == "2.0.1" else None) == "cpu"
