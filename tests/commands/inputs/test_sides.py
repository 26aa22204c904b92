"""An environment of the user's, with projects that no index has."""

import json
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from firstbad.commands.parts.sides import read_side
from firstbad.commands.parts.wiring import wired
from firstbad.model.repro import Repro, name_of
from support.index import metadata, wheel
from support.suites import project, write


@pytest.fixture
def site(lab):
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, ".venv"], check=True)
    (site,) = lab.folder.glob(".venv/lib/*/site-packages")
    write(site, {"lib-1.0.1.dist-info/METADATA": metadata("lib", "1.0.1")})
    write(lab.folder / "my app", project(lab, "app", requires=["lib"]))
    return site


def install(site, way, folder):
    """Leave what each installer does."""
    info = {"app-1.dist-info/METADATA": metadata("app", "1")}
    if way == "egg-link":
        write(folder, {"src/app.egg-info/PKG-INFO": metadata("app", "1")})
        info = {"easy-install.pth": f"{folder}/src\n", "app.egg-link": f"{folder}/src\n../"}
    elif way == "pth":
        record = "app.pth,,\n../../../bin/app,,\napp-1.dist-info/RECORD,,\n"
        info |= {"app.pth": f"{folder}/src\n", "app-1.dist-info/RECORD": record}
    else:
        if way == "wheel":
            name, content = wheel("app", "1")
            (folder := folder / name).write_bytes(content)
        info["app-1.dist-info/direct_url.json"] = json.dumps({"url": folder.as_uri()})
    write(site, info)


def side_of(lab):
    with wired("why", lab.options) as parts:
        side = read_side(".venv", "--in-env", parts, Repro("bug", "", "bug.py", ""))
        return side, " ".join(parts.warnings.given)


@pytest.mark.parametrize("way", ["folder", "wheel", "egg-link", "pth"])
def test_a_project_that_is_installed_from_this_machine_is_built(lab, site, way):
    install(site, way, lab.folder / "my app")
    side, warned = side_of(lab)
    by_name = {name_of(line): line for line in side.requirements}
    assert by_name["lib"] == "lib==1.0.1" and (side.differs, warned) == ([], "")
    assert by_name["app"].startswith(f"app @ {lab.cache.as_uri()}/wheels/")


@pytest.mark.parametrize("reason", ["no longer there", "Failed to build"])
def test_one_that_cannot_be_built_is_left_out_and_named(lab, site, reason):
    install(site, "folder", lab.folder / "my app")
    write(lab.folder / "my app", {"backend.py": "raise OSError('broken')"})
    if reason == "no longer there":
        shutil.rmtree(lab.folder / "my app")
    side, warned = side_of(lab)
    assert side.requirements == ("lib==1.0.1",) and side.differs[0].startswith("app==1 (from")
    assert "left out: app==1" in warned and reason in warned


@pytest.mark.slow
def test_why_runs_the_project_of_the_broken_environment_and_not_its_namesake(lab, site):
    lab.history(".B")
    for version in "12":
        lab.index.add("app", version, "def work(): pass")
    write(lab.folder / "my app", {"src/app/__init__.py": "import lib\ndef work(): lib.work()"})
    install(site, "egg-link", lab.folder / "my app")
    write(lab.folder, {"use.py": "import app\napp.work()"})
    result = firstbad.why("use.py", in_env=".venv", **lab.options)
    assert [(one.package, one.first_bad) for one in result.culprits] == [("lib", "1.0.1")]
    assert "app" not in {probe.package for probe in result.probes}
