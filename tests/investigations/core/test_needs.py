"""A failure of the set-up is never the bug, and what a release took away is."""

import shlex
import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from firstbad.environments.pythons import OWN

slow = pytest.mark.slow
ENDS = {"good": "1.0.0", "bad": "1.0.2"}
REFUSED = "import urllib.error as e\nraise e.HTTPError('u', 403, 'Forbidden', {}, None)"


@pytest.fixture(autouse=True)
def no_environment(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@slow
@pytest.mark.parametrize(
    ("command", "ends", "body"),
    [
        (firstbad.bisect, ENDS, "import plots"),
        (firstbad.bisect, {}, "open('data.jsonl')"),
        (firstbad.why, ENDS, REFUSED),
        (firstbad.why, {}, "import plots"),
        (firstbad.culprit, {"good": "2024-01-02", "bad": "2024-03-01"}, "import plots"),
    ],
)
def test_it_stops_within_three_probes_and_learns_nothing(lab, command, ends, body):
    lab.history("..B")
    result = command(lab.script(f"import lib\n{body}\nlib.work()"), **ends, **lab.options)
    assert result.status == "untestable" and "nothing is blamed" in result.message
    assert len(result.probes) <= 3 and not getattr(result, "learned", False)


@slow
def test_the_next_command_adds_all_that_is_missing_and_finds_the_bug(lab, cli):
    lab.history("..B")
    lab.index.add("plots", "1")
    lab.index.add("pyyaml", "1", files={"yaml.py": ""})
    result = lab.bisect(lab.script("import json, lib, plots\nimport yaml\nlib.work()"), **ENDS)
    assert result.hint.next.endswith("--with plots --with pyyaml")
    code, out, _ = cli(*shlex.split(result.hint.next)[1:])
    assert code == 0 and "lib 1.0.2 is the first bad one" in out


def test_one_run_that_lacks_a_module_is_no_failure(lab):
    probe = lab.probe("import plots")
    assert probe.outcome == "other" and probe.hint.next.endswith("--with plots")


@slow
def test_a_missing_module_is_installed_as_the_user_has_it(lab):
    lab.history("..B")
    for version in "12":
        lab.index.add("charts", version, files={"plots.py": ""}, day=int(version))
    uv = find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, ".venv"], check=True)
    install = ["pip", "install", "-q", "-p", ".venv", "--index-url", lab.index.url, "charts==1"]
    subprocess.run([uv, *install], check=True)
    result = lab.bisect(lab.script("import lib, plots\nlib.work()"), **ENDS)
    assert (result.first_bad, result.bad.locked.versions["charts"]) == ("1.0.2", "1")


@slow
@pytest.mark.parametrize(
    ("command", "ends", "body"),
    [
        (firstbad.bisect, ENDS, "import legacy"),
        (firstbad.why, {}, "import legacy"),
        (firstbad.bisect, {}, "import lib\nlib.save()\nopen('model.bin')"),
    ],
)
def test_what_a_release_took_away_is_its_bug(lab, command, ends, body):
    for patch in (0, 1):
        code, files = "def save(): open('model.bin', 'w').close()", {"legacy.py": ""}
        lab.index.add("lib", f"1.0.{patch}", code, day=10 * patch, files=files)
    lab.index.add("lib", "1.0.2", "def save(): pass", day=20)
    result = command(lab.script(body), **ends, **lab.options)
    assert (result.status, result.message) == ("found", "lib 1.0.2 is the first bad one.")


@slow
def test_a_script_that_is_too_new_is_no_bug_and_its_next_command_finds_the_real_one(lab, cli):
    lab.history("...NB", N="def work(new=0): pass", B="def work(new=0): 1 / 0")
    result = lab.bisect(lab.script("import lib\nlib.work(new=1)"), **ENDS)
    assert (result.status, result.needs, result.learned) == ("untestable", "1.0.3", False)
    code, out, _ = cli(*shlex.split(result.hint.next)[1:])
    assert code == 0 and "lib 1.0.4 is the first bad one" in out


@slow
def test_why_says_that_a_script_is_too_new(lab):
    lab.history("..N", N="def work(new=0): pass")
    script = lab.script("import lib\nlib.work(new=1)", dependencies=["lib==1.0.1"])
    result = firstbad.why(script, **lab.options)
    assert result.status == "untestable" and "too new for lib 1.0.1" in result.message
    assert [one.requirement for one in result.cures] == ["lib>=1.0.2"]


@slow
def test_it_stops_early_when_every_release_is_skipped_for_one_reason(lab):
    lab.history("s" * 12)
    result = lab.bisect(lab.script(), good="1.0.0")
    assert (result.status, len(result.probes)) == ("untestable", 3)
    assert "for one reason" in result.message


@slow
@pytest.mark.skipif(OWN.minor >= 12, reason="only older Pythons came with setuptools")
def test_a_missing_setuptools_is_found_out_once(lab):
    lab.history("...B")
    lab.index.add("setuptools", "1", files={"pkg_resources.py": ""}, day=-1)
    result = lab.bisect(lab.script("import pkg_resources, lib\nlib.work()"), good="1.0.0")
    assert result.first_bad == "1.0.3"
    assert sum("pkg_resources" in (probe.error or "") for probe in result.probes) == 1


def test_a_transplanted_release_takes_its_own_requirements_along(lab):
    """As each torch has CUDA wheels of its own, which overwrite another's."""
    for version, cuda in (("1", "cu12"), ("2", "cu13")):
        lab.index.add(cuda, "1")
        lab.index.add("lib", version, day=int(version), requires=[cuda])
    (row,) = firstbad.qualify("lib==2", lab.script("import lib"), **lab.options).rows
    assert [[*side.locked.versions] for side in (row.baseline, row.candidate)] == [
        ["cu12", "lib"],
        ["cu13", "lib"],
    ]
