"""Generated repros with a fault of their own on both sides: none may qualify a broken release."""

import random

import pytest

import firstbad
from support.suites import UNITTEST, suite, write

FAULTS = [
    "import plotter",
    "open('data/train.jsonl')",
    "__import__('os').environ['DATA_DIR']",
    "__import__('sys').exit(2)",
    "__import__('sys').exit('no config')",
    "__import__('lib').too_new()",
    "__import__('lib').old()",
    "assert False, 'an old failure'",
    "__import__('os').abort()",
]
WORK = "__import__('lib').work()"
OLD = "\ndef old(): raise OverflowError('an old bug')"
EACH = 6


def generate(seed):
    """Return a folder's files and a command that meets a fault before it calls `lib.work()`."""
    draw = random.Random(seed)
    fault, first = draw.choice(FAULTS), draw.choice(["pass", "import lib"])
    files = {"first.py": first, "fault.py": f"{first}\n{fault}", "work.py": WORK}
    files |= {"test_fault.py": suite(a="pass", b=fault), "test_work.py": suite(a=WORK)}
    files["straight.py"] = f"{first}\n{fault}\n{WORK}"
    files["nested.py"] = f"{first}\ndef prepare():\n    {fault}\nprepare()\n{WORK}"
    files["looped.py"] = f"{first}\nfor n in 1, 0:\n    if not n: {WORK}\n    else: {fault}"
    if draw.random() < 0.4:
        return files, f"python {draw.choice(['straight', 'nested', 'looped'])}.py"
    steps = [
        *["python first.py"] * draw.randrange(2),
        draw.choice(["python fault.py", f"{UNITTEST} test_fault"]),
        draw.choice(["python work.py", f"{UNITTEST} test_work", "timeout 60 python work.py"]),
    ]
    files["strict.sh"] = "\n".join(["set -e", *steps])
    files["guarded.sh"] = "\n".join(f"{step} || exit 1" for step in steps)
    return files, draw.choice([" && ".join(steps), "bash strict.sh", "sh guarded.sh"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "shard", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in (1, 2, 3))]
)
def test_none_qualifies_and_each_says_why(lab, monkeypatch, shard):
    lab.history("ab", a=f"def work(): pass{OLD}", b=f"def work(): raise ValueError('new'){OLD}")
    for seed in range(shard * EACH, (shard + 1) * EACH):
        files, command = generate(seed)
        monkeypatch.chdir(write(lab.folder / str(seed), files))
        result = firstbad.qualify("lib==1.0.1", command=command, **lab.options)
        (row,) = result.rows
        assert (result.status, row.change) == ("inconclusive", "untestable"), (seed, command)
        assert row.detail and row.untested, (seed, command)
