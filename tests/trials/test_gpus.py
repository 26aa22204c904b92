"""Which real GPUs a probe gets, on machines that stand-ins describe."""

import contextlib
import shutil
import subprocess
import threading

import pytest

import firstbad
from firstbad import BadInput, Listener
from firstbad.environments.flocks import try_lock
from firstbad.model.repro import Repro
from firstbad.trials.gpus.choice import choose
from firstbad.trials.gpus.inventory import Gpu, Inventory
from firstbad.trials.gpus.survey import survey
from support.launchers import add_launchers

SHOW = "import lib, torch\ntorch.ones(1)\nraise ValueError(','.join(torch.visible()))"

# The fastest GPU first, as the second on the bus; and a context that another library opened.
LIBCUDA = """
#include <string.h>
static int active;
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetUuid(char *id, int device) { memset(id, device ? 0x00 : 0x11, 16); return 0; }
int cuDevicePrimaryCtxRetain(void) { active = 1; return 0; }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *is) { *is = active; return 0; }
"""


@pytest.fixture
def libcuda(lab, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("there is no compiler")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-Wl,-soname,libcuda.so.1", "-olibcuda.so.1"]
    (lab.folder / "driver").mkdir()
    subprocess.run(command, input=LIBCUDA, text=True, check=True, cwd=lab.folder / "driver")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lab.folder / "driver"), prepend=":")


@pytest.fixture
def run(lab, machine):
    lab.history(".")
    add_launchers(lab.index, machine.add_torch)

    def run(body=SHOW, command=None, **options):
        if not command:
            return lab.run(lab.script(body, dependencies=["lib", "torch"]), **options)
        (lab.folder / "job.py").write_text(body)
        files = [path.name for path in lab.folder.glob("*.*")]
        options |= {"package": "lib", "dependencies": ["lib", "torch"], "files": files}
        return lab.run(None, command=command, **options)

    return run


def used(probe):
    assert probe.device == "cuda", (probe.error, probe.warnings)
    return probe.error.removeprefix("ValueError: ")


@pytest.mark.parametrize(
    ("visible", "numbers"),
    [(None, "0123"), ("3, 1", "31"), ("GPU-22", "2"), ("0,9,1", "0"), ("-1", ""), ("", "")],
)
def test_cuda_visible_devices_is_read_as_cuda_does(machine, monkeypatch, visible, numbers):
    machine.has(*["A100"] * 4, unknown=["compute_cap", "display_active"])
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert "".join(gpu.index for gpu in survey().offered) == numbers


def test_the_kind_that_most_probes_fit_on_is_chosen():
    def kind(ranks, *machines):
        return choose(Repro("", "", "", "", ranks=ranks), [Inventory(one) for one in machines]).kind

    four, t4 = tuple(Gpu(str(n), "A100") for n in range(4)), (Gpu("9", "T4"),)
    assert (kind(4, four), kind(5, four, four), kind(2, t4 + four)) == ("A100", None, "A100")
    assert (kind(2, *[t4] * 9, four), kind(1, *[t4] * 9, four)) == ("A100", "T4")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("CUDA_VISIBLE_DEVICES=6,7 torchrun --nproc_per_node 2 job.py", ""),
        ("CUDA_VISIBLE_DEVICES=6,7 python job.py", ""),
        ("accelerate launch --multi_gpu --gpu_ids 6,7 job.py", ""),
        ("accelerate launch --config_file a.json job.py", '{"gpu_ids": "6,7", "num_processes": 2}'),
        ("deepspeed --include localhost:6,7 job.py", ""),
        ("bash a.sh", "export CUDA_VISIBLE_DEVICES=6,7\ndeepspeed --num_gpus 2 job.py"),
        ("bash a.sh", "CUDA_VISIBLE_DEVICES=$(seq -s, 6 7) torchrun --nproc_per_node 2 job.py"),
        ("python a.py", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = f'6,{3 + 4}'\nimport job"),
    ],
)
@pytest.mark.soak
def test_the_users_choice_stands_wherever_it_is_written(lab, machine, run, command, written):
    machine.has(*["H100"] * 8)
    for name in (word for word in command.split() if word.startswith("a.")):
        (lab.folder / name).write_text(written)
    probe = run(command=command)
    assert (used(probe), probe.warnings) == ("6,7", ())
    # The GPUs that it chose are those that were looked at.
    machine.change(7, {"program": "python", "utilization.gpu": 90})
    assert "GPU 7: python (pid 4242)" in freeing(machine, 7, run, command=command, rerun=True)[0]


def freeing(machine, gpu, run, **options):
    """Run, and free a GPU once firstbad says that it waits."""
    said = []

    class Waiting(Listener):
        def notice(self, message):
            said.append(message)
            machine.change(gpu, {"program": None, "memory.used": 1})

    probe = run(listener=Waiting(), **options)
    return " ".join(said), probe


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("firstbad.trials.gpus.holding._LOOK_EVERY", 0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sign", [{"program": "vllm", "utilization.gpu": 90}, {"memory.used": 71_000}]
)
def test_a_busy_gpu_is_passed_over_or_waited_for(machine, run, sign):
    machine.has(*["H100"] * 8).change(0, sign)
    assert used(run(ranks=2)) == "1,2"
    assert used(run(command="deepspeed --num_gpus 2 job.py")) == "1,2"
    machine.has("T4", "T4").change(1, sign)
    said, probe = freeing(machine, 1, run, ranks=2)
    assert "Waiting for busy GPUs (GPU 1: " in said and used(probe) == "0,1"


DESKTOP = {"program": "gnome-remote-desktop-daemon", "memory.used": 420}
SCREEN = {"display_active": "Enabled", "memory.used": 2100, "program": "chrome"}


@pytest.mark.parametrize(
    ("state", "why"),
    [
        (DESKTOP, ""),
        (DESKTOP | {"utilization.gpu": "[N/A]"}, ""),
        (SCREEN | {"utilization.gpu": 35}, ""),
        ({"utilization.gpu": 100}, ""),
        (SCREEN | {"utilization.gpu": 97}, "chrome (pid 4242), and it is at work 97% of the time"),
        (SCREEN | {"memory.used": 9000}, "chrome (pid 4242), and 9000 MiB are in use"),
        (DESKTOP | {"compute_mode": "Exclusive_Process"}, "its compute mode is Exclusive_Process"),
    ],
)
def test_a_program_makes_a_gpu_busy_only_by_what_it_takes(machine, state, why):
    machine.has("4090").change(0, state)
    busy = survey().gpus[0].busy
    assert busy.endswith(why) if why else not busy


def test_a_gpu_with_an_idle_program_is_taken_last_and_never_waited_for(machine, run):
    machine.has("4090", "4090").change(0, DESKTOP)
    assert (used(run()), used(run(ranks=2))) == ("1", "0,1")


def test_waiting_for_another_firstbad_is_said(lab, machine, run, monkeypatch):
    monkeypatch.setattr("firstbad.trials.gpus.holding._QUIET", 0)
    machine.has("T4")
    said = []

    class Waiting(Listener):
        def notice(self, message):
            said.append(message)
            other.close()

    with contextlib.ExitStack() as other:
        assert other.enter_context(try_lock(lab.cache / "locks" / "GPU-000.lock"))
        assert used(run(listener=Waiting())) == "0"
    assert "GPU 0: another probe has it" in said[0]


def test_gpus_that_the_machine_lacks_are_not_replaced_by_others(machine, run):
    machine.has("T4", "T4")
    probe = run(env=["CUDA_VISIBLE_DEVICES=6,7"])
    assert probe.device == "cpu-emulated" and "needs the GPUs 6,7" in probe.warnings[0]
    probe = run(f"import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '6'  # cuda\n{SHOW}")
    assert probe.device == "cpu-emulated" and "chooses the GPUs 6" in probe.warnings[0]
    assert run("import torch", env=["CUDA_VISIBLE_DEVICES="]).gpu is None
    with pytest.raises(BadInput, match="needs the GPUs 6,7"):
        run(env=["CUDA_VISIBLE_DEVICES=6,7"], device="cuda")


@pytest.mark.slow
def test_a_mixed_desktop(machine, run, monkeypatch, libcuda):
    machine.has("1030", "4090", order=[1, 0])
    for gpu, digit in enumerate("01"):
        machine.change(gpu, {"uuid": "GPU-" + "-".join(digit * n for n in (8, 4, 4, 4, 12))})
    machine.change(1, {"display_active": "Enabled", "memory.used": 1900})
    probe = run()
    assert (probe.gpu, used(probe)) == ("NVIDIA GeForce RTX 4090", "1")
    assert "2 GPUs of one kind" in run(ranks=2).warnings[0]
    # To CUDA, 0 is the fastest.
    assert used(run(env=["CUDA_VISIBLE_DEVICES=0"])) == "1"
    assert used(run(f"import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '0'\n{SHOW}")) == "1"
    assert used(run(env=["CUDA_VISIBLE_DEVICES=0", "CUDA_DEVICE_ORDER=PCI_BUS_ID"])) == "0"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert run().gpu == "NVIDIA GeForce GT 1030"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert used(run(ranks=2)) == "1,0"


def test_a_mig_slice_serves_one_process_and_two_do_not_make_two_gpus(machine, run):
    machine.has("A100").change(0, {"mig.mode.current": "Enabled", "slices": [9000, 13]})
    assert used(run()) == "MIG-0-1"
    probe = run(ranks=2)
    assert probe.device == "cpu-emulated" and "MIG slices" in probe.warnings[0]
    with pytest.raises(BadInput, match="MIG slices"):
        run(ranks=2, device="cuda")


def test_gpus_that_cannot_be_used_are_explained(machine, run):
    machine.has("T4", broken="Failed to initialize NVML: Driver/library version mismatch")
    assert "version mismatch" in run("import torch").warnings[0]
    machine.tool.rename(machine.tool.with_name("rocm-smi"))
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine has NVIDIA's GPUs")
    assert "ROCm" in run("import torch").warnings[0]
    with pytest.raises(BadInput, match="ROCm"):
        run(device="cuda")


@pytest.mark.slow
def test_a_result_says_cuda_only_if_it_used_a_gpu(lab, machine, run, libcuda):
    machine.has("T4", "T4")
    assert run("import torch\ntorch.cuda.device_count()").device == "cpu"
    assert run("import os, torch\ntorch.ones(1)\nos.abort()").device == "cuda"
    without_torch = "import ctypes\ncuda = ctypes.CDLL('libcuda.so.1')"
    assert lab.run(lab.script(without_torch), device="cuda").device == "cpu"
    opening = lab.script(f"{without_torch}\ncuda.cuDevicePrimaryCtxRetain()")
    assert lab.run(opening, device="cuda").device == "cuda"
    assert not lab.run(opening, device="cpu").cached


@pytest.mark.slow
def test_a_program_for_two_gpus_gets_two_real_ones_as_it_would_virtual_ones(machine, run):
    machine.has(*["H100"] * 8)
    assert used(run(f"{SHOW}  # device_map")) == "0,1"
    assert used(run(SHOW.replace("ones(1)", "ones(1, device=3)"))) == "0,1,2,3"
    machine.has("H100")
    assert used(run(f"{SHOW}  # device_map")) == "0"


@pytest.mark.slow
@pytest.mark.usefixtures("writable")
def test_concurrent_probes_never_share_a_gpu_and_nothing_is_emulated(lab, machine):
    machine.has(*["A100"] * 4)
    lab.history("...")
    body = f"""
        import os, sys, time
        assert "_firstbad.virtual" not in sys.modules
        mine = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[int(os.environ["LOCAL_RANK"])]
        os.mkdir(f"{lab.folder}/{{mine}}")
        time.sleep(0.6)
        os.rmdir(f"{lab.folder}/{{mine}}")
    """
    scripts, outcomes = [lab.script(f"{body}    # {n}", name=f"s{n}", ranks=2) for n in "abc"], []

    def sweep(script):
        outcomes.extend(probe.outcome for probe in lab.sweep(script, device="cuda").probes)

    threads = [threading.Thread(target=sweep, args=(script,)) for script in scripts]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert outcomes == ["pass"] * 9


def test_cuda_without_gpus_is_refused_before_any_work(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(BadInput, match="--device cuda needs 2 GPUs"):
        firstbad.run(lab.script(ranks=2), "1", device="cuda", **lab.options)
