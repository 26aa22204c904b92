"""flash-attn is never compiled for virtual GPUs, and a stand-in poses as the locked release."""

import os
import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from support.index import sdist, wheel
from support.repository import Repository

LISTED = [{"kind": "package", "name": "flash-attn", "by": "plain torch"}]
NEEDS_CUDA = "raise RuntimeError('nvcc was asked for')"
# The attention functions need the real torch, and have their tests among the end-to-end ones.
USES = """
import importlib.metadata, importlib.util, lib, torch
import flash_attn.layers
assert importlib.util.find_spec("flash_attn")
assert importlib.metadata.packages_distributions()["flash_attn"] == ["flash_attn"]
assert importlib.metadata.version("flash-attn") == flash_attn.__version__ == {!r}
lib.work()
"""
TORCH = """
import types
__version__ = VERSION
autograd = types.SimpleNamespace(Function=object, function=types.SimpleNamespace(
    once_differentiable=lambda function: function
))
"""


@pytest.fixture(autouse=True)
def index(lab):
    lab.history(".B")
    lab.index.add("torch", "2.3.0", TORCH, day=-9)
    lab.index.add("einops", "0.8.0", day=-9)
    for version in ("2.5.8", "2.6.3"):
        lab.index.upload("flash-attn", sdist("flash_attn", version, check=NEEDS_CUDA), day=-5)


def script(lab, version="2.6.3", wanted="flash-attn", **keys):
    return lab.script(USES.format(version), dependencies=("lib", wanted), **keys)


def test_the_lock_names_it_and_the_stand_in_has_its_version(lab):
    probe = lab.run(script(lab, "2.5.8", "flash_attn<2.6"))
    assert (probe.outcome, probe.to_dict()["stand_ins"]) == ("pass", LISTED), probe.error
    (published,) = (lab.home / "envs").iterdir()
    assert "flash-attn==2.5.8 --hash" in published.read_text()
    assert "einops==0.8.0" in published.read_text()


@pytest.mark.slow
@pytest.mark.soak
def test_one_from_a_repository_or_a_wheel_is_stood_in_for_too(lab):
    repository = Repository(lab.folder / "flash-attention")
    (repository.folder / "setup.py").write_text(NEEDS_CUDA)
    repository.git("tag", "v2.5.6", repository.commit("Release"))
    name, data = wheel("flash-attn", "2.7.4", "REAL = True", requires=["torch"])
    (lab.folder / name).write_bytes(data)
    for version, url in [
        ("2.5.6", f"git+{repository.folder.as_uri()}@v2.5.6"),
        ("2.7.4", (lab.folder / name).as_uri()),
    ]:
        probe = lab.run(script(lab, version, f"flash-attn @ {url}"))
        assert (probe.outcome, probe.to_dict()["stand_ins"]) == ("pass", LISTED), probe.error
    alone = lab.script("from flash_attn import REAL", dependencies=("lib", f"flash-attn @ {url}"))
    assert lab.run(alone, gpus=0).outcome == "pass"


@pytest.mark.slow
@pytest.mark.soak
def test_in_the_users_environment_it_hides_the_real_one(lab):
    uv = [sys.executable, "-m", "uv", "--no-config", "--no-cache", "--quiet"]
    name, data = wheel("flash-attn", "2.7.4", NEEDS_CUDA)
    (lab.folder / name).write_bytes(data)
    subprocess.run([*uv, "venv", "-p", sys.executable, lab.folder / "own"], check=True)
    install = [*uv, "pip", "install", "-p", lab.folder / "own", "--index-url", lab.index.url]
    subprocess.run([*install, "lib==1.0.0", "torch", lab.folder / name], check=True)
    body = USES.format("2.7.4").replace('== ["flash_attn"]', "")
    probe = firstbad.run(lab.script(body), in_env=lab.folder / "own", **lab.options)
    assert (probe.outcome, probe.to_dict()["stand_ins"]) == ("pass", LISTED), probe.error


@pytest.mark.slow
def test_on_real_gpus_the_real_one_is_built(lab, machine):
    machine.has("H100").add_torch("2.4.0", day=-8)
    probe = lab.run(script(lab))
    assert probe.outcome == "unbuildable" and "nvcc was asked for" in probe.error


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", ["import flash_attn.losses", "from flash_attn import more", "flash_attn.layers.more"]
)
def test_what_the_stand_in_lacks_is_a_gap(lab, body):
    path = lab.script(f"import flash_attn.layers\n{body}", dependencies=("lib", "flash-attn"))
    probe = lab.run(path)
    assert probe.outcome == "skip" and "that its stand-in lacks" in probe.error


def test_a_program_that_imports_it_unlisted_gets_it(lab):
    probe = lab.run(script(lab, "2.8.3", "torch"))
    assert (probe.outcome, probe.to_dict()["stand_ins"]) == ("pass", LISTED), probe.error
    assert any("--with flash-attn" in warning for warning in probe.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "keys", "outcome"),
    [
        (
            "try:\n    import flash_attn\nexcept ImportError:\n    pass\nelse:\n    1 / 0",
            {},
            "pass",
        ),
        ("import flash_attn", {"expect": "No module named"}, "fail"),
        ("import needy  # with flash_attention_2", {}, "fail"),
    ],
)
def test_otherwise_it_stays_absent(lab, body, keys, outcome):
    lab.index.add("needy", "1", "import flash_attn", day=-1)
    probe = lab.run(lab.script(body, dependencies=("lib", "torch", "needy"), **keys))
    assert (probe.outcome, probe.stand_ins) == (outcome, ())


@pytest.mark.slow
def test_it_is_never_blamed_nor_cleared(lab):
    path, ends = script(lab, "2.5.8"), {"good": "2.5.8", "bad": "2.6.3"}
    options = {"as_of": "2024-01-02", **lab.options}
    found = firstbad.bisect(path, package="flash-attn", **ends, **options)
    assert found.status == "untestable" and "flash-attn itself" in found.message
    assert firstbad.qualify("flash-attn==2.6.3", path, **options).status == "inconclusive"
    for name, version in ends.items():
        pins = f"lib==1.0.0 torch==2.3.0 einops==0.8.0 flash-attn=={version}"
        (lab.folder / f"{name}.txt").write_text(pins.replace(" ", "\n"))
    sides = {name: lab.folder / f"{name}.txt" for name in ends}
    for ask in (firstbad.culprit, firstbad.why):
        answer = ask(path, **sides, **lab.options)
        assert (answer.status, answer.culprits) == ("inconclusive", ())
        assert "flash-attn needs a real GPU" in answer.message


@pytest.mark.slow
@pytest.mark.parametrize(("version", "wanted"), [("2.6.3", "flash-attn"), ("2.8.3", "torch")])
def test_another_package_is_found_and_its_report_names_the_real_one(lab, version, wanted):
    path = script(lab, version, wanted)
    smi = "import subprocess; assert b'GPU 0' in subprocess.check_output(['nvidia-smi', '-L'])\n"
    path.write_text(path.read_text().replace("lib.work()", f"{smi}lib.work()"))
    assert lab.bisect(path, good="1.0.0", suspects=True).first_bad == "1.0.1"
    made = firstbad.bundle(path, lab.folder / "bundle", **lab.options)
    assert made.verified, made.message
    assert f"flash-attn=={version}\n" in (lab.folder / "bundle" / "bad.txt").read_text()
    assert f"--no-build-isolation flash-attn=={version}" in made.report
    assert "Stand-ins ran for flash-attn (plain torch)" in made.report


@pytest.mark.slow
@pytest.mark.soak
def test_on_real_gpus_a_bundle_builds_the_real_one(lab, machine):
    for tool in ("setuptools", "wheel", "packaging", "psutil", "ninja"):
        lab.index.add(tool, "1")
    lab.bisect(path := script(lab), good="1.0.0", device="cpu")
    firstbad.bundle(path, lab.folder / "bundle", **lab.options)
    machine.has("H100")
    folders = [os.path.dirname(find_uv_bin()), os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(folders), "UV_DEFAULT_INDEX": lab.index.url}
    line = ["sh", lab.folder / "bundle" / "run.sh", "good"]
    done = subprocess.run(line, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 125 and "nvcc was asked for" in done.stderr


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("form", ["uv.lock", "freeze.txt"])
def test_a_list_may_name_it(lab, monkeypatch, form):
    (folder := lab.folder / "project").mkdir()
    monkeypatch.chdir(folder)
    (folder / "train.py").write_text(USES.format("2.5.8"))
    (folder / "freeze.txt").write_text("lib==1.0.0\nflash_attn==2.5.8\n")
    if form == "uv.lock":
        project = "[project]\nname='app'\nversion='1'\ndependencies=['lib', 'flash-attn<2.6']\n"
        told = "[[tool.uv.dependency-metadata]]\nname='flash-attn'\nrequires-dist=['torch']\n"
        (folder / "pyproject.toml").write_text(project + told)
        lock = [find_uv_bin(), "lock", "-q", "--no-cache", "-p", sys.executable]
        subprocess.run([*lock, "--default-index", lab.index.url], check=True)
        (folder / "pyproject.toml").write_text(project)
    probe = lab.run(None, command="python train.py", requirements=[form], package="lib")
    assert (probe.outcome, probe.to_dict()["stand_ins"]) == ("pass", LISTED), probe.error


@pytest.mark.slow
@pytest.mark.soak
def test_what_it_lacks_is_no_regression_in_a_suite_either(lab):
    lab.index.add("lib", "1.0.2", "def work(): import flash_attn.losses", day=20)
    suite = """
        import unittest, lib
        class Suite(unittest.TestCase):
            def test_a(self): raise KeyError("an old failure")
            def test_b(self): lib.work()
            def test_c(self): pass
        unittest.main()
    """
    path = lab.script(suite, dependencies=("lib", "flash-attn"), gpus=1)
    answer = firstbad.qualify("lib==1.0.2", path, baseline="1.0.0", **lab.options)
    assert answer.status == "inconclusive" and "its stand-in lacks" in answer.rows[0].detail
