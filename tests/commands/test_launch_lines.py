"""Launch lines as people type them."""

import pytest

import firstbad
from firstbad.commands.inputs.command import parse_command
from support.launchers import add_launchers

# Rank 0 waits for a peer that has failed, and then loses it.
JOB = """
import lib, os, time
assert (os.environ["WORLD_SIZE"], os.environ["MASTER_PORT"] != "29500") == ("2", True)
if os.environ["RANK"] == "1": lib.work()
elif lib.VERSION != "1.0.0": time.sleep(0.2); raise RuntimeError("Connection closed by peer")
"""
SCRIPT = """#!/bin/bash
set -e
export PYTHONPATH=.  # it's where the models are
GPUS=${GPUS:-2}
torchrun --nproc_per_node=$GPUS \\
    --nnodes 4 job.py 2>&1 | tee log
"""
LINES = [
    "python -u -m torch.distributed.run --nproc_per_node 2 job.py",
    "python -m torch.distributed.launch --nproc_per_node=2 --master_port 29500 job.py",
    "accelerate-launch --num_processes 2 job.py",
    "deepspeed --num_gpus=2 job.py",
    "trl sft --num_processes 2",
    "uv run torchrun --nproc-per-node 2 job.py",
    "accelerate launch --num_processes 2 job.py | tee log",
    "timeout 60 torchrun --nproc_per_node 2 job.py",
    "cd . && uv run deepspeed --num_gpus 2 job.py > log",
    "./run.sh",
    "python driver.py",
]


@pytest.fixture
def project(lab, monkeypatch):
    folder = lab.folder / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "job.py").write_text(JOB)
    (folder / "run.sh").write_text(SCRIPT)
    (folder / "run.sh").chmod(0o755)
    line = "torchrun --nproc_per_node 2 --master_port 1 job.py"
    (folder / "driver.py").write_text(f"import subprocess\nsubprocess.check_call({line.split()})")
    add_launchers(lab.index)
    lab.history(".xB")
    return folder


def run(lab, command, version="1.0.2", **options):
    return lab.run(None, version, command=command, package="lib", dependencies=["torch"], **options)


@pytest.mark.slow
@pytest.mark.parametrize("command", LINES)
def test_the_failing_rank_is_found_behind_any_launcher(lab, project, command):
    probe = run(lab, command)
    assert (probe.outcome, probe.rank, probe.error) == ("fail", 1, "ValueError: the bug")


@pytest.mark.slow
@pytest.mark.parametrize("command", LINES)
@pytest.mark.soak
def test_a_launchers_own_error_is_never_learned(lab, project, command):
    result = lab.bisect(None, command=command, package="lib", dependencies=["torch"], good="1.0.0")
    assert result.candidates == ("1.0.1", "1.0.2")


@pytest.mark.parametrize(
    ("line", "ranks", "needs"),
    [
        ("python3 -um torch.distributed.run --nproc=4 t.py", 4, ("torch",)),
        ("env A=1 nohup time torchrun --nproc_per_node 3 t.py", 3, ("torch",)),
        (
            "python -W ignore -m accelerate.commands.launch --num_processes=2 t.py",
            2,
            ("accelerate",),
        ),
        ("CUDA_VISIBLE_DEVICES=0,1,2 accelerate launch t.py", 3, ("accelerate",)),
        ("deepspeed --include localhost:0,1 t.py", 2, ("deepspeed",)),
        ("uv run --with peft,rich[a,b] --python 3.12 -m t", 1, ("peft", "rich[a,b]")),
        ("conda run -n ml torchrun --nproc_per_node 2 t.py", 2, ("torch",)),
        ("N=4; torchrun --nproc_per_node ${N} t.py |& tee log", 4, ("torch",)),
        ("bash -c 'torchrun --nproc_per_node 2 t.py'", 2, ("torch",)),
        ("sh go.sh 5", 5, ("torch",)),
        ("make train", 6, ("torch",)),
        ("echo torchrun --nproc_per_node 8; python t.py # torchrun isn't needed", 1, ()),
        ("accelerate env && pytest -n 2", 1, ("pytest", "pytest-xdist")),
    ],
)
def test_the_count_and_the_packages_are_read_from_the_line(tmp_path, line, ranks, needs):
    (tmp_path / "go.sh").write_text('torchrun --nproc_per_node "$1" t.py')
    (tmp_path / "Makefile").write_text("train:\n\t@torchrun --nproc_per_node 6 t.py\n")
    parsed = parse_command(line, tmp_path)
    assert (parsed.ranks, parsed.needs) == (ranks, needs)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("torchrun --nnodes 4 --nproc_per_node 2 job.py", "does not get --nnodes 4"),
        ("bash run.sh", "does not get --nnodes 4"),
        ("uv run --no-sync torchrun --nproc_per_node 2 job.py", "`uv run --no-sync` is left out"),
        ("uv run torchrun --nproc_per_node 2 job.py | cat", "`uv run` is left out"),
        ("CUDA_VISIBLE_DEVICES=6,7 torchrun --nproc_per_node 2 job.py", None),
        ("torchrun --nproc_per_node 2 job.py $NOT_SET", "$NOT_SET, which is not set"),
        ("torchrun --nnodes=1 --nproc_per_node 2 job.py", None),
    ],
)
def test_what_is_dropped_or_changed_is_said(lab, project, command, said):
    probe = run(lab, command, "1.0.0")
    assert probe.outcome == "pass"
    assert [said in warning for warning in probe.warnings] == ([True] if said else [])


def test_the_callers_variables_and_home_are_filled_in(lab, project, monkeypatch):
    monkeypatch.setenv("HOME", str(lab.folder / "my home"))
    monkeypatch.setenv("SIZE", "7")
    (project / "show.py").write_text("import sys\nsys.exit('|'.join(sys.argv[1:]))")
    home = lab.folder / "my home"
    for end in ("", " | cat"):
        probe = run(lab, f"""python show.py "$HOME/x" ~/y '$HOME' "${{SIZE}}"{end}""")
        assert probe.error == f"SystemExit: {home}/x|{home}/y|$HOME|7"


def test_a_script_that_activates_its_own_environment_gets_the_probes(lab, project):
    (project / ".venv/bin").mkdir(parents=True)
    (project / ".venv/pyvenv.cfg").touch()
    for name in ("activate", "python"):
        (project / ".venv/bin" / name).write_text("exit 9")
    script = "set -e\n. .venv/bin/activate\nconda activate ml\n"
    (project / "own.sh").write_text(f"{script}.venv/bin/python -c 'import lib; lib.work()'")
    probe = run(lab, "bash own.sh")
    assert (probe.error, len(probe.warnings)) == ("ValueError: the bug", 3)


@pytest.mark.slow
def test_a_report_starts_a_shells_launcher_once(lab, project):
    lab.bisect(None, command="bash run.sh", package="lib", good="1.0.0")
    text = firstbad.report("bash", home=lab.home)
    assert '(cd bad && PATH="$PWD/.venv/bin:$PATH" bash run.sh)' in text and SCRIPT in text
