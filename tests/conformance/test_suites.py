"""Hold the virtual GPUs to others' suites. docs/reference/conformance.md has the counts."""

import re
from collections import Counter
from pathlib import Path

import pytest

from support.torches import run_under

pytestmark = pytest.mark.conformance

SUITES = Path(__file__).parent / "suites"
# The fewest checks that each has under any torch, so that none passes by having lost them.
FEWEST = {
    "operators": 7000,
    "modules": 100,
    "optimizers": 500,
    "architectures": 400,
    "architectures_fsdp": 20,
    "accelerate_scripts": 9,
}
MOST_GAPS = 0.02


@pytest.mark.parametrize("suite", FEWEST)
@pytest.mark.parametrize("torch", ["2.0.1", "2.7.1", "newest"])
def test_no_false_failure_and_few_gaps(suite, torch, tmp_path, record_property):
    if (suite, torch) == ("optimizers", "2.0.1"):
        pytest.skip("this torch has no optim_db")
    probe = run_under(SUITES / f"{suite}.py", torch, tmp_path)
    text = "\n".join(log.read_text() for log in sorted(Path(probe.logs).glob("*.log")))
    assert re.search(r"(?m)^finished$", text), probe.traceback
    # Where ranks differ on a check, the worst counts.
    lines = re.findall(r"(?m)^(ok|unfit|gap|WRONG) (\S+?)(?:: (.*))?$", text)
    order = ["ok", "unfit", "gap", "WRONG"]
    outcomes = {
        name: (kind, why) for kind, name, why in sorted(lines, key=lambda one: order.index(one[0]))
    }
    counts = Counter(kind for kind, _ in outcomes.values())
    record_property("counts", [suite, probe.locked.versions["torch"], *(counts[k] for k in order)])
    gaps = Counter(why for kind, why in outcomes.values() if kind == "gap")
    record_property("gaps", dict(gaps))
    assert not {name: why for name, (kind, why) in outcomes.items() if kind == "WRONG"}
    assert counts["ok"] >= FEWEST[suite]
    assert counts["gap"] < MOST_GAPS * (counts["ok"] + counts["gap"])
