import pytest

import firstbad

pytestmark = pytest.mark.e2e


@pytest.mark.parametrize(
    ("repro", "answer", "error"),
    [
        ("wandb_fsdp", ("4.40.2", "4.41.0", "4.41.1"), "AssertionError: Non-root FSDP instance"),
        ("resume_fsdp", ("4.30.2", "4.31.0", "4.34.0"), "ValueError: Set the `sync_module_states`"),
        ("peft_fsdp", ("4.52.4", "4.53.0", "4.53.1"), "RuntimeError: The tensor has a non-zero"),
    ],
)
def test_bisection(home, repro, answer, error):
    result = firstbad.bisect(repro, fix=True, home=home)
    assert (result.last_good, result.first_bad, result.first_fixed) == answer
    assert result.bad.error.startswith(error)
    assert ("Collective mismatch" in result.bad.traceback) == (repro == "wandb_fsdp")
    assert result.bad.device in ("cuda", "cpu-emulated")
    stored = firstbad.results(home, repro=repro)
    assert stored[stored["outcome"] != "pass"]["traceback"].notna().all()
    assert all(probe.cached for probe in firstbad.bisect(repro, fix=True, home=home).probes)


def test_a_range_without_the_bug_is_not_reproduced(home):
    result = firstbad.bisect("wandb_fsdp", good="4.40.0", bad="4.40.2", home=home)
    assert result.status == "not-reproduced"
