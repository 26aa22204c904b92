"""What is measured of a script that knows nothing of it."""

import json

import pytest

from firstbad import BadInput
from firstbad.trials.supervisor.readers.measured import output

WANDB = {
    "wandb/sdk/__init__.py": "",
    "wandb/sdk/wandb_run.py": "class Run:\n    def log(self, data=None, step=None): pass",
}


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("loss 0.31", {"loss": [0.31]}),
        ("step=3, loss=3.1e-1; lr: 1e-4", {"step": [3], "loss": [0.31], "lr": [1e-4]}),
        ("{'loss': 0.31, 'eval/acc': '0.5'}", {"loss": [0.31], "eval/acc": [0.5]}),
        ('{"loss": -Inf}', {"loss": [-float("inf")]}),
        ("loss tensor(0.31, grad_fn=<Mean>)", {"loss": [0.31]}),
        ("{'loss': np.float64(0.31)}", {"loss": [0.31]}),
        ("train loss 0.5, val loss 0.75.", {"train loss": [0.5], "val loss": [0.75]}),
        ("torch 2.3.0 in float16 has information", {}),
    ],
)
def test_printed_numbers_are_read_as_people_print_them(line, found):
    read = output.numbers(line, whole_too=True)
    assert {name: [*map(float, values)] for name, values in read.items()} == found


def test_the_table_has_series_output_and_costs(lab):
    lab.history(".")
    lab.index.add("wandb", "1", "from .sdk.wandb_run import Run", files=WANDB)
    body = """
        import wandb
        for loss in (0.123456, float("nan")):
            print(f"loss {loss:.2f}")
            wandb.Run().log({"loss": loss, "eval": {"acc": 1}, "note": "7"})
    """
    lab.run(lab.script(body, dependencies=["lib", "wandb"]))
    (row,) = lab.results().to_dict("records")
    assert json.loads(row["series"]) == {"loss": [0.123456, "nan"], "eval.acc": [1, 1]}
    assert row["output"] == "loss 0.12\nloss nan"
    assert row["memory"] > 1e6 and row["work_time"] > 0 and row["import_time"] > 0


@pytest.mark.parametrize(
    ("body", "slow"),
    [
        ("import lib", "import-time"),
        ("import helper", "time"),
        (
            "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import lib'])",
            "import-time",
        ),
    ],
)
def test_imports_are_apart_from_the_work_wherever_that_is(lab, body, slow):
    lab.history("a", a="import time\ntime.sleep(1)")
    (lab.folder / "helper.py").write_text("import time\ntime.sleep(1)")
    measures = lab.run(lab.script(body, files=["helper.py"])).measures
    assert max(("time", "import-time"), key=measures.get) == slow and measures[slow] > 0.9


@pytest.mark.slow
def test_memory_is_each_probes_own_and_a_shared_page_counts_once(lab):
    body = """
        import os, time
        data = b"x" * 200_000_000
        for _ in range(3):
            if not os.fork():
                time.sleep(1)
                os._exit(0)
        os.wait()
        time.sleep(0.5)  # beside two that have ended, and for which nobody waits
    """
    assert 2e8 < lab.probe(body).measures["memory"] < 3e8
    assert lab.run(lab.script("pass")).evidence.peak_bytes < 5e7


@pytest.mark.slow
def test_ranks_add_up(lab):
    body = "import time\ndata = b'x' * 100_000_000\ntime.sleep(2)"
    assert 2e8 < lab.probe(body, ranks=2).measures["memory"] < 2.8e8


def test_keep_saves_files_and_a_run_without_them_is_made_again(lab):
    body = """
        import os
        os.makedirs("out/deep")
        for name in ("out/deep/a.json", "b.txt"):
            open(name, "w").write(name)
        os.symlink("/etc/passwd", "link.json")
    """
    probe = lab.probe(body, keep=["*.json", "none/*"])
    kept = probe.logs / "kept" / "out" / "deep" / "a.json"
    assert kept.read_text() == "out/deep/a.json"
    assert list(probe.evidence.artifacts) == ["out/deep/a.json"]
    assert "--keep none/* matched no file" in probe.warnings[0]
    assert lab.run("bug.py").cached
    kept.unlink()
    assert not lab.run("bug.py").cached


@pytest.mark.parametrize("keys", [{"keep": "../*"}, {"keep": "/tmp/x"}, {"tolerance": "-1"}])
def test_a_bad_pattern_or_tolerance_is_refused(lab, keys):
    with pytest.raises(BadInput, match=next(iter(keys))):
        lab.probe("pass", **keys)
