"""Under real torch releases, the emulation's faults are gaps and the program's are evidence."""

from pathlib import Path

import pytest

import firstbad

pytestmark = pytest.mark.e2e
CHANGES = Path(__file__).parent / "scripts" / "changes.py"


@pytest.mark.parametrize("torch", ["2.0.1", "2.3.0", "newest"])
def test_a_fault_is_a_gap_and_a_mistake_is_a_failure(probe, torch):
    cases = probe("faults", torch).evidence.cases
    seen = {
        case.id: "Gaps" if case.gap else case.ending == "exception" and "Mistakes" for case in cases
    }
    assert seen == {id: id.split(".")[1] for id in seen}
    assert {*seen.values()} == {"Gaps", "Mistakes"}


@pytest.mark.parametrize(
    ("ending", "keys", "outcome", "said"),
    [
        ("slow", {"expect": "Timeout"}, "skip", "still at a GPU's work"),
        ("endless", {}, "fail", "Timeout"),
        ("deadlock", {"ranks": 2}, "fail", "Timeout"),
        ("crash", {}, "skip", "crashed in a CPU kernel"),
    ],
)
def test_a_hang_or_a_crash_is_told_by_where_it_stands(probe, ending, keys, outcome, said):
    result = probe("faults", "2.7.1", args=[ending], timeout=30, **keys)
    assert result.outcome == outcome and said in result.error


@pytest.mark.parametrize(
    ("change", "status"),
    [("fault", "inconclusive"), ("devices", "regressed"), ("value", "regressed")],
)
def test_a_library_is_blamed_only_for_its_own_mistakes(home, change, status):
    options = {"args": [change], "dependencies": ["torch==2.7.1"], "as_of": "2025-07-01"}
    result = firstbad.qualify("six==1.16.0", CHANGES, home=home, device="cpu", **options)
    assert result.status == status


@pytest.mark.parametrize(
    ("change", "said"), [("kernel", "kernel of mine.scale.default gives"), ("value", None)]
)
def test_torch_is_not_blamed_for_its_cpu_kernels(home, change, said):
    options = {"args": [change], "home": home, "device": "cpu"}
    row = firstbad.qualify("torch==2.7.1", CHANGES, baseline="2.3.0", **options).rows[0]
    assert row.change == ("untestable" if said else "regressed")
    assert (said or "not close") in row.detail
