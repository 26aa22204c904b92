"""--command: the user's own line in the place of a repro."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import firstbad
from firstbad import BadInput
from firstbad.commands.inputs.lines.command import parse_command
from support.lab import TORCHRUN


@pytest.fixture
def project(lab, monkeypatch):
    folder = lab.folder / "my project é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "train.py").write_text("import helper, lib\nif helper.ON: lib.work()\n")
    (folder / "helper.py").write_text("ON = open('conf.yaml').read() == 'on'\nopen('out', 'w')\n")
    (folder / "conf.yaml").write_text("on")
    lab.history(".B")
    return folder


def run(lab, command, version="1.0.1"):
    return lab.run(None, version, command=command, dependencies=["lib"], package="lib")


def test_a_launchers_line_is_taken_apart(tmp_path):
    (tmp_path / "fsdp.yaml").write_text("distributed_type: FSDP\nnum_processes: 4\n")
    text = "A=1 accelerate launch --config_file=fsdp.yaml --main_process_port 29500 \\\n"
    line = parse_command(f"{text} {tmp_path}/train.py --lr 1e-4", tmp_path)
    assert (line.launcher, line.ranks, line.env) == ("accelerate", 4, (("A", "1"),))
    assert line.launcher_args == ("--config_file", "fsdp.yaml")
    assert line.words == ("train.py", "--lr", "1e-4")
    line = parse_command("python3 -m torch.distributed.run --nproc-per-node=2 -m a.b c", tmp_path)
    assert (line.launcher, line.ranks, line.words) == ("torchrun", 2, ("a.b", "c"))


@pytest.mark.slow
@given(st.lists(st.sampled_from(["torchrun", "python", "-m", "a.py", "--nnodes"]) | st.text()))
def test_any_line_is_a_command_or_bad_input(words):
    try:
        assert parse_command(" ".join(words), Path("/nowhere")).words
    except BadInput as error:
        assert "--command" in str(error)


@pytest.mark.parametrize(
    "command",
    [
        "python train.py",
        "python3.11 -m train",
        "torchrun --standalone --nproc_per_node 2 train.py",
        "python train.py 2>&1 | tee log; echo done",
    ],
)
def test_it_runs_with_evidence_and_leaves_the_folder_alone(lab, project, command):
    lab.index.add("torch", "1.0", TORCHRUN, scripts={"torchrun": "torch:main"})
    before = sorted(os.listdir(project))
    assert run(lab, command, "1.0.0").outcome == "pass"
    probe = run(lab, command)
    assert (probe.outcome, probe.error) == ("fail", "ValueError: the bug")
    assert probe.rank in (0, 1)
    assert sorted(os.listdir(project)) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [("conf.yaml", "off"), ("train.py", "pass"), ("helper.py", "ON = 0"), ("big.bin", "1" * 2**21)],
    ids=["config", "script", "module", "large"],
)
def test_an_edit_never_gives_a_stale_result(lab, project, name, text):
    (project / "big.bin").write_text("0" * 2**21)
    assert not run(lab, "python train.py").cached
    assert run(lab, "python train.py").cached
    (project / name).write_text(text)
    assert not run(lab, "python train.py").cached


@pytest.mark.parametrize(
    "how",
    [
        {"command": "python show.py ../far/a.yaml"},
        {"command": "python show.py --dir=../far"},
        {"command": "python show.py FAR/a.yaml 2>&1"},
        {"command": "python show.py", "env": "A=FAR"},
        {"args": "FAR/a.yaml"},
    ],
)
def test_an_edit_outside_the_folder_is_noticed_if_anything_names_it(lab, project, how):
    far = lab.folder / "far"
    far.mkdir()
    (project / "show.py").write_text(f"raise ValueError(open('{far}/a.yaml').read())")
    options = {name: value.replace("FAR", str(far)) for name, value in how.items()}
    for text in ("a", "bb"):
        (far / "a.yaml").write_text(text)
        probe = lab.run(None if "command" in how else "show.py", package="lib", **options)
        assert probe.error == f"ValueError: {text}"


def test_a_shell_line_must_say_where_the_control_goes(lab, project):
    (project / "t.py").write_text("import lib, sys; '--off' in sys.argv or lib.work()")
    options = {"package": "lib", "control": "--off"}
    with pytest.raises(BadInput, match=r'put "\$@"'):
        lab.run(None, "1.0.1", command="python t.py > log", **options)
    assert lab.run(None, "1.0.1", command='python t.py "$@" > log', **options).outcome == "fail"


@pytest.mark.slow
@pytest.mark.soak
def test_a_failing_pytest_tests_exception_is_its_signature(lab, project):
    tests = "import lib\ndef test_other(): assert lib.VERSION == '1.0.0'\ndef test_it(): lib.work()"
    (project / "test_lib.py").write_text(tests)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_INDEX", lab.index.url)  # pytest itself comes from the public index
        options = {"package": "lib", "index_url": None, "as_of": "today", "good": "1.0.0"}
        one = lab.bisect(None, command="pytest test_lib.py::test_it", **options)
        both = lab.bisect(None, command="pytest -q", expect="the bug", **options)
        (project / "test_skip.py").write_text("import pytest\ndef test_it(): pytest.skip()")
        options = {"package": "lib", "index_url": None, "as_of": "today"}
        assert lab.run(None, command="pytest test_skip.py", **options).outcome == "skip"
    assert (one.first_bad, one.signature) == ("1.0.1", "ValueError: the bug (at test_lib.py:3)")
    assert (both.first_bad, both.bad.error) == ("1.0.1", "ValueError: the bug")


def test_requirements_give_the_dependencies_and_what_cannot_be_rebuilt_is_named(lab, project):
    lab.index.add("dep", "1")
    (project / "needs.txt").write_text("lib==1.0.0\ndep\n-e .\n")
    result = lab.bisect(None, command="python train.py", requirements="needs.txt", package="lib")
    assert (result.first_bad, result.bad.locked.versions["dep"]) == ("1.0.1", "1")
    assert "-e ." in result.warnings[0]
    assert "(cd bad && .venv/bin/python train.py)" in firstbad.report("train.py", home=lab.home)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python trian.py", "Did you mean train.py"),
        ("torchrun --nproc_per_node cpu train.py", "Pass --ranks"),
        ("torchrun --nnodes 1", "which word is the script"),
        ("python 'train.py", "cannot be split"),
    ],
)
def test_a_bad_line_is_refused(lab, project, command, message):
    with pytest.raises(BadInput, match=message):
        run(lab, command)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.yaml",
            "# num_processes: 8\nfsdp_config:\n  num_processes: 9\nnum_processes: '2' # two",
        ),
        ("a.json", '{\n\t"num_processes": 2\n}'),
    ],
)
def test_a_config_is_read_as_accelerate_reads_it(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert parse_command(f"accelerate launch --config_file {name} t.py", tmp_path).ranks == 2


@pytest.mark.parametrize("text", ["a: [", "just words", "- 1"])
def test_a_broken_config_is_named(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(BadInput, match=r"a\.yaml is not a valid config"):
        parse_command("accelerate launch --config_file a.yaml t.py", tmp_path)
