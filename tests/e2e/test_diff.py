"""`diff` finds a change that was planted in a training run."""

from pathlib import Path

import pytest

import firstbad
from firstbad.investigations.measures import diff, differences

pytestmark = pytest.mark.e2e
SCRIPT = Path(__file__).parent / "scripts" / "planted.py"
PLACES = {
    "layer": (1, "forward", "2.act"),
    "gradient": (1, "gradients", "1.act"),
    "order": (3, "batch", None),
    "weights": (1, "initial weights", "2.down"),
    "update": (1, "update", "0"),
}


@pytest.fixture
def compare(home, monkeypatch):
    monkeypatch.setattr(differences, "_FEWEST_PAIRS", 0)  # the timing is not under test
    monkeypatch.setattr(diff, "_SECONDS", 0)

    def compare(torch, wrapper, plant):
        options = {
            "args": [wrapper, plant],
            "ranks": 1 if wrapper == "none" else 2,
            "device": "cpu",
        }
        options |= {"package": "six", "dependencies": [f"torch=={torch}", "numpy<2"]}
        options |= {"good": "1.15.0", "bad": "1.16.0", "as_of": "2025-07-01"}
        return firstbad.diff(SCRIPT, home=home, **options)

    return compare


@pytest.mark.parametrize(
    ("torch", "wrapper", "plant"),
    [
        *(("2.3.0", "none", plant) for plant in ("weights", "update")),
        *(("2.3.0", wrapper, plant) for wrapper in ("ddp", "fsdp") for plant in [*PLACES][:3]),
        *(("2.7.1", "fsdp2", plant) for plant in [*PLACES][:3]),
        ("2.0.1", "none", "layer"),
    ],
)
def test_a_planted_change_is_located(compare, torch, wrapper, plant):
    found = compare(torch, wrapper, plant).first_divergence
    assert (found.step, found.phase, found.module) == PLACES[plant]
    assert found.rank == (plant == "layer" and wrapper != "none")


@pytest.mark.parametrize("torch", ["2.3.0"])
def test_the_same_run_does_not_part_and_keeps_its_numbers(compare, torch):
    result = compare(torch, "fsdp", "nothing")
    assert (result.status, result.first_divergence) == ("same", None)
    assert {probe.role for probe in result.probes} == {"search", "measure"}
    assert len({probe.evidence.output for probe in result.probes}) == 1
    assert len(result.probes[0].evidence.output) == 8
