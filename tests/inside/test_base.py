"""Runs that only steer: forks of one torch for all candidates, which end with their script."""

import pytest

import firstbad
from support.lab import BEHAVIOURS

pytestmark = pytest.mark.slow

NOTE = "import os\ndef note(what): open(os.environ['NOTES'], 'a').write(what + '\\n')\n"
TORCH = f"{NOTE}import time\ntime.sleep(1)\nnote('torch')\nPID = os.getpid()\n"


@pytest.fixture
def noted(lab, writable):
    (lab.folder / "notes").touch()
    return lambda: (lab.folder / "notes").read_text().splitlines()


def culprit(lab, letters, body="import torch, lib\nlib.work()", more="", torch=TORCH, **behaviours):
    """Search releases of lib, which all get the same torch."""
    lab.index.add("torch", "1", torch)
    codes = BEHAVIOURS | behaviours
    lab.history(letters, **{one: f"{NOTE}note(VERSION)\n{more}\n{codes[one]}" for one in letters})
    variables = {"NOTES": str(lab.folder / "notes")}
    script = lab.script(body, dependencies=["lib", "torch"], env=variables, gpus=0)
    for end, patch in {"good": 0, "bad": len(letters) - 1}.items():
        (lab.folder / f"{end}.txt").write_text(f"lib==1.0.{patch}\ntorch==1")
    return firstbad.culprit(script, good="good.txt", bad="bad.txt", **lab.options)


def first_bad(result):
    return [one.first_bad for one in result.culprits]


def test_candidates_share_one_import_of_torch_and_the_boundary_is_fresh(lab, noted):
    result = culprit(lab, "......BBBBBB")
    assert (first_bad(result), result.warnings) == (["1.0.6"], ())
    runs = [probe for probe in result.probes if not probe.cached]
    warm = [probe for probe in runs if probe.evidence.warm and probe.package == "lib"]
    assert len({probe.version for probe in warm}) >= 4
    assert noted().count("torch") <= len(runs) - len(warm) + 1
    imported = [one for one in noted() if one != "torch"]
    assert {probe.locked.versions["lib"] for probe in runs} == {*imported}
    for version in ("1.0.5", "1.0.6"):
        assert any(not probe.evidence.warm for probe in runs if probe.version == version)


@pytest.mark.soak
def test_a_torch_that_imports_the_candidate_is_not_shared(lab, noted):
    result = culprit(lab, "...BBBBB", torch=f"{TORCH}import lib")
    assert (first_bad(result), result.warnings) == (["1.0.3"], ())


@pytest.mark.soak
def test_a_fork_that_hides_the_bug_blames_no_other_release(lab, noted):
    result = culprit(
        lab, "..BBBBBB", "import os, torch, lib\ntorch.PID == os.getpid() and lib.work()"
    )
    assert first_bad(result) == ["1.0.2"]
    assert any("from a warm start" in warning for warning in result.warnings)


@pytest.mark.soak
def test_only_warm_runs_skip_what_libraries_do_at_exit(lab, noted):
    result = culprit(lab, "...BBB", more="import atexit\natexit.register(lambda: note('exit'))")
    runs = [probe.evidence for probe in result.probes if not probe.cached]
    assert 0 < noted().count("exit") == sum(not run.brief for run in runs) < len(runs)
    assert all(run.warm for run in runs if run.brief)


@pytest.mark.soak
def test_a_crash_at_exit_keeps_every_exit(lab, noted):
    crash = "import atexit\natexit.register(lambda: os.abort())\ndef work(): pass"
    result = culprit(lab, "...CCCCC", C=crash)
    assert (first_bad(result), result.warnings) == (["1.0.3"], ())
    assert not any(probe.evidence.brief for probe in result.probes)
