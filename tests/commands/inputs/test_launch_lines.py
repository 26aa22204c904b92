"""Launch lines as people type them."""

import pytest

import firstbad
from firstbad import BadInput
from firstbad.commands.inputs.lines.command import parse_command
from firstbad.commands.inputs.load import load_repro
from firstbad.model.launching import shell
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
MAKEFILE = """N ?= 6
.PHONY: train
train:
\t@torchrun --nproc_per_node $(N) \\
\t  t.py
test: ; pytest
all: train test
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
        ("deepspeed -i localhost:0,1 t.py", 2, ("deepspeed",)),
        ("deepspeed --no_local_rank -i=box:0,1,3 --module a.b -i localhost:0", 3, ("deepspeed",)),
        ("accelerate launch --cpu -m a.b --num_processes 3", 1, ("accelerate",)),
        ("trl sft --packing --dataset_name a b --num_processes 3", 3, ("trl",)),
        ("make", 6, ("torch",)),
        ("make test", 1, ("pytest",)),
        ("make all N=7", 7, ("torch", "pytest")),
        ("timeout -k 5 60 nice uv run bash go.sh 5", 5, ("torch",)),
        ("cat > notes <<EOF\ntorchrun --nproc_per_node 8 t.py\nEOF\npython t.py", 1, ()),
        ("python - <<'EOF' | tee log\npytest\nEOF", 1, ()),
        ("echo 'a\ntorchrun --nproc_per_node 8 t.py' > notes", 1, ()),
        ("cat <<EOF > j.sh\ntorchrun --nproc_per_node 8 t.py\nEOF\nsh j.sh", 8, ("torch",)),
        ("bash <<EOF\ntorchrun --nproc_per_node 8 t.py\nEOF", 8, ("torch",)),
        ('A=(\n --nnodes 1 # one\n --nproc_per_node 4\n); torchrun "${A[@]}" t.py', 4, ("torch",)),
        ('C="torchrun --nproc_per_node 4"; eval "$C t.py"', 4, ("torch",)),
        ("out=$(torchrun > log --nproc_per_node 3 t.py)", 3, ("torch",)),
    ],
)
def test_the_count_and_the_packages_are_read_from_the_line(tmp_path, line, ranks, needs):
    (tmp_path / "go.sh").write_text('torchrun --nproc_per_node "$1" t.py')
    (tmp_path / "Makefile").write_text(MAKEFILE)
    parsed = parse_command(line, tmp_path)
    assert (parsed.ranks, parsed.needs) == (ranks, needs)


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("torchrun --module --nproc_per_node 2 a.b --lr 1", "--module"),
        ("torchrun -m --nproc-per-node=2 -r 3 --log_dir out a.b --lr 1", "-m -r 3 --log_dir out"),
        ("torchrun --nproc 2 --standalone -m -- a.b --lr 1", "-m"),
        ("accelerate launch -m --num_processes 2 --use_fsdp a.b --lr 1", "-m --use_fsdp"),
        ("accelerate launch --num_processes 2 -q -m --role x a.b --lr 1", "-q -m --role x"),
    ],
)
def test_a_module_is_found_wherever_its_flag_stands(tmp_path, line, flags):
    parsed = parse_command(line, tmp_path)
    assert (parsed.ranks, parsed.words) == (2, ("a.b", "--lr", "1"))
    assert parsed.launcher_args == tuple(flags.split())


def test_a_launcher_without_a_count_gets_the_one_that_it_would_choose(lab, machine):
    def ranks(line, **options):
        return load_repro(None, {"command": f"{line} -m a.b", **options}).ranks

    machine.has()
    assert ranks("accelerate launch") == 1
    for line in ("accelerate launch --multi_gpu", "torchrun --nproc_per_node gpu"):
        with pytest.raises(BadInput, match="Pass --ranks"):
            ranks(line)
    machine.has("T4", "T4", "T4")
    assert ranks("accelerate launch") == ranks("torchrun --nproc_per_node gpu") == 3
    assert ranks("accelerate launch", ranks=2) == 2
    with pytest.raises(BadInput, match="Pass --ranks"):
        ranks("accelerate launch", exec_prefix="srun")
    (lab.folder / ".hf/accelerate").mkdir(parents=True)
    (lab.folder / ".hf/accelerate/default_config.yaml").touch()
    with pytest.raises(BadInput, match="Add --config_file"):
        ranks("accelerate launch")


@pytest.mark.parametrize(
    ("text", "fate"),
    [
        ("python t.py; echo done", ""),
        ("python t.py && a > log || b", "handled"),
        ("a || python t.py", ""),
        ("(python t.py; b) || c", ""),
        ("python t.py <<EOF || true\nx\nEOF", "handled ignored"),
        ("python t.py <<EOF | tee log\nx\nEOF", "piped"),
        ("python t.py\ncat <<EOF\n|| true\nEOF", ""),
        ("if a; then python t.py; fi", ""),
        ("if a; then b; elif python t.py; then c; fi", "handled"),
        ("until python t.py; do a; done", "handled"),
        ("python t.py\n# so?\nif [ $? -ne 0 ]; then a; fi", "handled"),
        ("python t.py; echo $?", ""),
        ("x=$(python t.py) || :", "handled ignored"),
        ("python t.py & a; kill %1", "ignored"),
        pytest.param("a && " * 3000 + "python t.py | cat", "piped", id="long"),
    ],
)
def test_what_a_script_does_about_a_failure_is_read_from_its_grammar(tmp_path, text, fate):
    found = shell.scripts(["bash", "-c", text], tmp_path, {})
    [command] = [one for one in found if one.words == ("python", "t.py")]
    assert [one for one in ("handled", "piped", "ignored") if getattr(command, one)] == fate.split()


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
@pytest.mark.soak
def test_a_report_starts_a_shells_launcher_once(lab, project):
    lab.bisect(None, command="bash run.sh", package="lib", good="1.0.0")
    text = firstbad.report("bash", home=lab.home)
    assert '(cd bad && PATH="$PWD/.venv/bin:$PATH" bash run.sh)' in text and SCRIPT in text
