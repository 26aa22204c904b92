"""`firstbad doctor`."""

import json
import shutil
from types import SimpleNamespace

import pytest

import firstbad

REAL, VIRTUAL = "cuda", "cpu-emulated"


@pytest.fixture
def doctor(lab, machine, monkeypatch):
    lab.index.add("torch", "2.3.0")
    roomy = shutil.disk_usage(lab.folder)._replace(free=50e9)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: roomy)
    return lambda: firstbad.doctor(**lab.options)


@pytest.mark.parametrize(
    ("kinds", "driver", "devices", "why"),
    [
        (
            ["H100"] * 8,
            "570.1",
            [VIRTUAL, REAL, REAL],
            "to 8.6, and the NVIDIA H100 80GB HBM3 is 9.0",
        ),
        (["5090"] * 2, "570.1", [VIRTUAL] * 3, "RTX 5090 is 12.0"),
        (["T4"] * 2, "570.1", [REAL] * 3, "it drives the Tesla T4"),
        (["T4"] * 2, "470.82", [REAL, VIRTUAL, VIRTUAL], "needs the driver 525"),
        (["1030", "4090"], "570.1", [VIRTUAL] * 3, "needs 2 GPUs of one kind"),
    ],
)
def test_the_device_of_each_torch_in_the_catalogue(machine, doctor, kinds, driver, devices, why):
    machine.has(*kinds, driver=driver)
    on_two = [one for one in doctor().devices if one.gpus == 2 and "fsdp" in str(one.repros)]
    assert [one.torch for one in on_two] == ["2.0.1", "2.3.0", "2.7.1"]
    assert [one.device for one in on_two] == devices
    assert why in " ".join(one.reason for one in on_two)


def test_it_names_a_busy_gpu_and_downloads_no_file(lab, machine, doctor, cli):
    machine.has(*["H100"] * 8).change(3, {"program": "vllm", "memory.used": 71_000})
    asked = []
    lab.index.sabotage = asked.append
    code, out, _ = cli("doctor", *lab.flags)
    assert code == 0 and "8 x NVIDIA H100 80GB HBM3 (80 GB" in out and "GPU 3 is busy" in out
    assert asked == ["/simple/torch/"] and not lab.home.exists()


def test_an_index_or_a_disk_that_will_not_do_is_exit_4(lab, machine, doctor, cli, monkeypatch):
    machine.has()
    lab.index.dated = False
    assert "no upload times" in str(doctor().checks)
    lab.index.sabotage = lambda path: 503
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1e9))
    code, out, _ = cli("doctor", *lab.flags, "--json")
    problems = [one["name"] for one in json.loads(out)["checks"] if one["status"] == "problem"]
    assert (code, problems) == (4, ["index", "disk"])
