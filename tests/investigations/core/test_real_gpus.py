"""A search uses real GPUs only where its torch can drive them, and their faults are no verdict."""

import pytest

import firstbad
from firstbad import MachineFault


@pytest.fixture
def script(lab):
    def write(body="torch.ones(1)\nlib.work()", **keys):
        keys = {"good": "1.0.0", "ranks": 2} | keys
        return lab.script(f"import lib, torch\n{body}", dependencies=["lib", "torch"], **keys)

    return write


def devices(result):
    return {probe.device for probe in result.probes}


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("no_jit", [True, False])
def test_on_two_5090s_an_old_torch_searches_on_virtual_gpus(lab, machine, script, no_jit):
    machine.has("5090", "5090", no_jit=no_jit).add_torch()
    lab.history("..BB")
    result = lab.bisect(script())
    assert (result.first_bad, devices(result)) == ("1.0.2", {"cpu-emulated"})
    (said,) = result.warnings
    assert "torch 2.3.0 cannot drive the NVIDIA GeForce RTX 5090" in said
    assert said.endswith("on 2 virtual GPUs.") and "skip" not in set(lab.results()["outcome"])


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.soak
def test_both_ends_must_be_able_to(lab, machine, script, jobs):
    machine.has(*["H100"] * 8).add_torch("2.0.1", highest=8)
    machine.add_torch("2.3.0", day=15)
    lab.history("...B")
    assert devices(lab.bisect(script(), good="1.0.2", jobs=jobs)) == {"cuda"}
    result = lab.bisect(script(), jobs=jobs)
    assert (result.first_bad, devices(result)) == ("1.0.3", {"cpu-emulated"})
    assert devices(lab.sweep(script(), jobs=jobs)) == {"cpu-emulated"}
    ends = {"good": "2024-01-02", "bad": "2024-03-01", "jobs": jobs}
    assert devices(firstbad.culprit(script(), **ends, **lab.options)) == {"cpu-emulated"}


@pytest.mark.slow
@pytest.mark.soak
def test_a_later_torch_that_cannot_is_only_skipped(lab, machine, script):
    machine.has("T4", "T4").add_torch()
    machine.add_torch("2.11.0", driver=580, day=15)
    lab.history(".B.")
    result = lab.bisect(script(bad="1.0.1"), fix=True)
    assert (result.first_bad, result.bad.device, result.fix_status) == ("1.0.1", "cuda", "unknown")


@pytest.mark.slow
@pytest.mark.soak
def test_a_repro_that_uses_no_gpu_runs_and_another_kind_is_tried_first(lab, machine, script):
    machine.has("5090").add_torch()
    lab.history(".B")
    result = lab.bisect(script("lib.work()", ranks=1))
    assert (result.first_bad, devices(result)) == ("1.0.1", {"cpu"})
    machine.has("5090", "4090")
    assert lab.bisect(script(ranks=1)).bad.gpu == "NVIDIA GeForce RTX 4090"


def test_a_skip_that_the_driver_caused_is_not_replayed_after_an_upgrade(lab, machine, script):
    machine.has("T4", "T4", driver="470.82.01").add_torch()
    lab.history(".")
    probe = lab.run(script(), device="cuda")
    assert (probe.outcome, probe.device) == ("skip", "cpu") and "too old" in probe.error
    machine.change(driver="550.54.15")
    assert (lab.run(script()).outcome, lab.run(script(), device="cuda").cached) == ("pass", True)


@pytest.mark.parametrize(
    "error",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "NCCL error, unhandled cuda error\nLast error:\nCuda failure 2 'out of memory'",
        "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "CUDA error: uncorrectable ECC error encountered",
        "ncclSystemError\nError while creating shared memory segment /dev/shm/nccl-x",
        "DataLoader worker is killed. This might be caused by insufficient shared memory (shm).",
    ],
)
def test_a_fault_of_the_gpu_is_no_outcome(lab, machine, script, error):
    machine.has("T4", "T4").add_torch()
    lab.history(".")
    with pytest.raises(MachineFault):
        lab.run(script(f"raise RuntimeError({error!r})"))
    assert set(lab.results()["outcome"]) <= {"skip"}


def test_a_faulty_gpu_is_found_before_the_probe(lab, machine, script):
    machine.has("T4", "T4", fault="CUDA error: unspecified launch failure").add_torch()
    lab.history(".")
    with pytest.raises(MachineFault, match="the GPU is faulty"):
        lab.run(script())
    assert lab.results().empty


@pytest.mark.slow
@pytest.mark.soak
def test_one_release_that_fills_the_gpu_does_not_end_the_search(lab, machine, script):
    machine.has("T4", "T4").add_torch()
    lab.history("..M.B", M="def work(): raise RuntimeError('CUDA out of memory.')")
    assert lab.bisect(script()).first_bad == "1.0.4"
