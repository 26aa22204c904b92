"""A package comes from where the project gets it, and never from a namesake."""

import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from firstbad import BadInput, MachineFault
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.parts.ends import stored_ends
from firstbad.commands.parts.sides import read_side
from firstbad.commands.parts.wiring import wired
from firstbad.environments import contents
from firstbad.environments.configured.places import public_url
from firstbad.environments.indexes import discover
from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import Request
from firstbad.environments.uv import Unbuildable
from firstbad.model.packages.candidate import WholeEnvironment
from firstbad.model.repro import Repro
from support.index import Index, metadata, sdist, wheel
from support.sources import LISTS, PROJECT, SETTINGS, Two, header
from support.suites import write

OURS = {"lib": "1 public", "corp": "1 private"}


@pytest.fixture
def two(lab, monkeypatch):
    two = Two(lab, monkeypatch)
    two.public.add("lib", "1", "import corp", day=10, requires=["corp"])
    for version in ("1", "9"):
        two.public.add("corp", version, "WHOSE = 'a stranger'")
    two.private.add("corp", "1", "WHOSE = 'ours'")
    yield two
    two.private.close()


def asked_of(index):
    paths = []
    index.sabotage = paths.append
    return paths


@pytest.mark.parametrize("way", [*SETTINGS, *LISTS])
def test_a_private_package_that_another_needs_is_not_its_namesake(two, way):
    options, paths = two.declare(way), asked_of(two.public)
    assert two.resolve(**options) == OURS
    assert not any("/corp-" in path for path in paths)


@pytest.mark.parametrize("way", ["uv's source", "PIP_EXTRA_INDEX_URL", "poetry.lock"])
def test_a_source_that_refuses_stops_the_command(two, way):
    options, two.private.password = two.declare(way), "hunter2"
    with pytest.raises(MachineFault, match="401"):
        two.resolve(**options)


def test_a_source_that_lacks_the_package_is_not_passed_over(two):
    two.declare("uv's source")
    two.private.projects.clear()
    with pytest.raises(Unbuildable, match="corp was not found"):
        two.resolve()


def test_a_source_is_not_installed_unless_it_is_needed_and_serves_nothing_else(two):
    two.declare("uv's source")
    two.public.add("alone", "1")
    two.private.add("alone", "1", "# another")
    paths = asked_of(two.private)
    assert (two.resolve(package="alone"), paths) == ({"alone": "1 public"}, [])


def test_an_override_keeps_its_package_on_its_index(two):
    two.declare("uv's source")
    two.write({"o.txt": "corp>=1", "uv.toml": 'index-strategy = "unsafe-best-match"'})
    two.setenv("UV_OVERRIDE", "o.txt")
    assert two.resolve() == OURS


def test_a_source_for_an_extra_holds_only_with_it(two):
    two.declare("uv's source")
    text = (two.lab.folder / "pyproject.toml").read_text().replace('r" }', 'r", group = "g" }')
    two.write({"pyproject.toml": f"{text}[dependency-groups]\ng = []"})
    assert (two.resolve()["corp"], two.resolve(group=["g"])) == ("9 public", OURS)


def test_the_releases_of_a_private_package_are_its_own(two):
    two.private.add("corp", "2", day=3)
    two.declare("uv's source")
    with wired("run", two.options) as parts:
        assert [one.version for one in parts.releases.of("corp")] == ["1", "2"]


@pytest.mark.parametrize("tool", ["pip", "Poetry", "a list"])
def test_a_default_index_takes_the_public_ones_place(two, tool):
    url, options = two.private.url, {}
    two.private.add("lib", "1", "# ours", day=10, requires=["corp"])
    if tool == "pip":
        two.setenv("PIP_INDEX_URL", url)
    elif tool == "Poetry":
        two.write({"pyproject.toml": f'[[tool.poetry.source]]\nname = "a"\nurl = "{url}"'})
    else:
        two.setenv("OURS", url)
        two.write({"r.txt": "-r more/r.txt", "more/r.txt": "-i ${OURS} --trusted-host a"})
        options = {"requirements": ["r.txt"]}
    assert two.resolve(**options) == {"lib": "1 private", "corp": "1 private"}


@pytest.mark.parametrize("where", ["variables", "a list"])
def test_the_public_index_as_an_extra_one_comes_after_the_private_default(two, where):
    two.write({"r.txt": ""})
    if where == "variables":
        two.setenv("PIP_INDEX_URL", two.private.url)
        two.setenv("PIP_EXTRA_INDEX_URL", public_url())
    else:
        two.write({"r.txt": f"-i {two.private.url}\n--extra-index-url={public_url()}"})
    assert two.resolve(requirements=["r.txt"]) == OURS


def test_uvs_default_index_wins_over_pips_settings(two):
    two.setenv("PIP_INDEX_URL", two.private.url)
    two.setenv("UV_DEFAULT_INDEX", two.public.url)
    assert two.resolve()["corp"] == "9 public"


def test_poetrys_primary_source_stays_ahead_of_a_mirror_for_uv(two):
    two.write({"pyproject.toml": f'[[tool.poetry.source]]\nname = "a"\nurl = "{two.private.url}"'})
    two.setenv("UV_DEFAULT_INDEX", two.public.url)
    assert two.resolve() == OURS


def test_an_index_that_is_default_and_explicit_turns_the_public_one_off(two):
    two.declare("uv's source")
    text = (two.lab.folder / "pyproject.toml").read_text()
    two.write({"pyproject.toml": text.replace("explicit", "default = true\nexplicit")})
    two.private.add("lib", "1")
    two.private.add("corp", "2", requires=["lib"])
    paths = asked_of(two.public)
    assert two.resolve(package="corp") == {"corp": "1 private"}
    with pytest.raises(Unbuildable, match="lib"):
        two.resolve("2", package="corp")
    with pytest.raises(BadInput, match="has no package lib"):
        two.resolve()
    assert not paths


def put_in_a_folder(two, *files):
    (folder := two.lab.folder / "wheel house").mkdir()
    for name, content in files:
        (folder / name).write_bytes(content)
    two.setenv("PIP_FIND_LINKS", folder.as_uri())


def test_a_folder_of_pips_gives_its_own_packages(two):
    put_in_a_folder(two, wheel("corp", "1", "# in the folder"))
    assert two.resolve() == {"lib": "1 public", "corp": "1 local"}
    with wired("run", two.options) as parts:
        assert [one.version for one in parts.releases.of("corp")] == ["1"]


@pytest.mark.parametrize("where", ["a folder", "an index"])
def test_pips_copies_of_public_packages_change_neither_dates_nor_releases(two, where):
    for version, day in (("1", 0), ("2", 5), ("3", 50)):
        two.public.add("dep", version, day=day)
    two.public.add("lib", "2", day=10, requires=["dep"])
    two.private.dated = False
    if where == "a folder":
        put_in_a_folder(two, wheel("dep", "3"), wheel("dep", "3+cpu"))
    else:
        two.private.add("dep", "3")
        two.declare("PIP_EXTRA_INDEX_URL")
    assert two.resolve("2")["dep"] == "2 public"
    with wired("run", two.options) as parts:
        assert [one.version for one in parts.releases.of("dep")] == ["1", "2", "3"]
    if where == "a folder":
        assert two.resolve("2", dependencies=["dep==3+cpu"])["dep"] == "3+cpu local"


def test_a_folder_of_pips_leaves_the_public_index_public(two):
    put_in_a_folder(two)
    variables = {k: v for k, v in os.environ.items() if k != "XDG_CONFIG_DIRS"}
    found = discover(None, variables | {"UV_NO_CONFIG": "1"}, two.lab.folder)
    assert found.extras and found.public and found.identity == [""]


def test_a_workspaces_member_is_built_when_a_package_needs_it(two, monkeypatch):
    two.member("corp")
    assert two.resolve() == {"lib": "1 public", "corp": "1 local"}
    monkeypatch.chdir(write(two.lab.folder / "packages/corp", {"t.py": ""}))
    assert two.resolve()["corp"] == "1 local"
    assert two.resolve("9", package="corp") == {"corp": "9 public"}  # its releases are asked for


def test_a_member_that_is_gone_or_does_not_build_is_not_replaced(two):
    two.member("corp")
    two.write({"packages/corp/backend.py": "raise OSError('broken')"})
    with pytest.raises(Unbuildable, match="corp does not build"):
        two.resolve()
    two.write({"pyproject.toml": PROJECT + '[tool.uv.sources]\ncorp = { path = "gone" }'})
    with pytest.raises(Unbuildable, match="there is no project at"):
        two.resolve()


def test_the_sources_of_a_project_elsewhere_count(two, monkeypatch):
    two.member("other", requires=["corp"])
    two.declare("uv's source")
    declared = (two.lab.folder / "pyproject.toml").read_text().removeprefix(PROJECT)
    (two.lab.folder / "pyproject.toml").unlink()
    with (two.lab.folder / "packages/other/pyproject.toml").open("a") as file:
        file.write(declared)
    assert two.resolve(dependencies=["packages/other"])["corp"] == "1 private"


def sides(two, *ends):
    """Resolve each end, after all have been read."""
    with wired("culprit", two.options) as parts:
        session = parts.session(Repro("bug", "", "bug.py", ""))
        read = [read_side(end, "--good", parts, session.repro) for end in ends]
        requests = (Request(side.requirements, OWN, side.cutoff) for side in read)
        locks = [session.resolver.lock(one, WholeEnvironment.named("end")) for one in requests]
    return [{pin.name: f"{pin.version} {two.origin(pin)}" for pin in one.pins} for one in locks]


@pytest.mark.parametrize("kind", LISTS)
def test_each_end_has_its_own_build(two, kind):
    two.public.add("torch", "2")
    two.private.add("torch", "2+cu126")
    two.write({kind: two.listing(kind, "torch", "2+cu126"), "good.txt": "torch==1"})
    two.public.add("torch", "1")
    assert sides(two, "good.txt", kind) == [{"torch": "1 public"}, {"torch": "2+cu126 private"}]


def test_an_ends_index_and_constraints_are_for_that_end(two):
    two.private.add("torch", "2+cu126")
    two.public.add("torch", "2")
    two.write({"good.txt": f"--extra-index-url {two.private.url}\ntorch==2"})
    two.write({"bad.txt": "-c c.txt\nlib", "c.txt": "corp<9\nunneeded<2", "open.txt": "lib"})
    assert sides(two, "good.txt") == [{"torch": "2+cu126 private"}]
    limited, open_ = sides(two, "bad.txt", "open.txt")
    assert (limited, open_["corp"]) == ({"lib": "1 public", "corp": "1 public"}, "9 public")


@pytest.mark.parametrize("kind", ["uv.lock", "requirements.txt"])
def test_an_environment_has_the_indexes_of_the_lists_beside_it(two, kind):
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, ".venv"], check=True)
    (site,) = two.lab.folder.glob(".venv/lib/*/site-packages")
    write(site, {"corp-1.dist-info/METADATA": metadata("corp", "1")})
    two.private.add("corp", "2")
    two.write({kind: two.listing(kind, "corp", "2")})
    assert sides(two, ".venv") == [{"corp": "1 private"}]


@pytest.mark.slow
@pytest.mark.parametrize(
    "way",
    [
        "a header's source",
        *(
            pytest.param(way, marks=pytest.mark.soak)
            for way in ("Poetry's explicit", "uv's source", "r.txt")
        ),
    ],
)
def test_a_login_is_used_and_never_stored(two, way):
    two.public.add("lib", "2", "import corp\nassert corp.WHOSE != 'ours'", 20, requires=["corp"])
    two.private.password, plain = "hunter2", two.private.url
    if way in ("a header's source", "r.txt"):
        two.private.url = plain.replace("//", "//user:hunter2@")
    prefix = "POETRY_HTTP_BASIC" if "Poetry" in way else "UV_INDEX"
    two.setenv(f"{prefix}_INNER_USERNAME", "user")
    two.setenv(f"{prefix}_INNER_PASSWORD", "hunter2")
    two.setenv("UV_OVERRIDE", "o.txt")
    two.write({"o.txt": "corp<5"})
    options = two.options | two.declare(way) | {"package": "lib", "good": "1", "bad": "2"}
    assert firstbad.bisect("t.py", **options).first_bad == "2"
    assert "hunter2" not in firstbad.report("t.py", home=two.lab.home)
    stored = (path for path in two.lab.home.rglob("*") if path.is_file())
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"pyproject.toml": '[tool.uv.sources]\na = { index = "b" }'}, "index b, which no"),
        ({"pyproject.toml": "[tool.uv]\nsources = 1"}, "not in uv's format"),
        ({"pyproject.toml": '[tool.uv]\nconstraint-dependencies = ["a = 1"]'}, "not in uv's"),
        ({"pyproject.toml": "[[tool.poetry.source]]\nurl = '.'"}, "no key 'name'"),
        ({"t.py": header("[tool.uv]\nindex = 1")}, r"t\.py:2: tool\.uv"),
        ({"r.txt": "-c gone.txt"}, "gone.txt"),
        ({"r.txt": "-f gone"}, "gone is neither"),
    ],
)
def test_bad_settings_are_refused(two, files, said):
    two.write({"r.txt": ""} | files)
    with pytest.raises(BadInput, match=said):
        two.resolve(requirements=["r.txt"])


def test_uvs_offline_keeps_firstbad_off_the_network_too(two):
    two.write({"uv.toml": "offline = true"})
    paths = asked_of(two.public)
    with pytest.raises(MachineFault, match="offline"):
        two.resolve()
    assert not paths


@pytest.mark.parametrize("way", ["no-build = true", "[pip]\nonly-binary = ['dep']", "UV_NO_BUILD"])
def test_no_build_holds_for_others_sources_and_not_for_the_project(two, way):
    two.public.add("dep", "1")
    two.public.upload("dep", sdist("dep", "2"))
    two.member("mine", requires=["dep"])
    two.setenv(way, "1") if way.isupper() else two.write({"uv.toml": way})
    assert two.resolve(dependencies=["packages/mine"])["dep"] == "1 public"


@pytest.mark.parametrize("way", ["UV_TORCH_BACKEND", "uv.toml", "the header"])
def test_the_torch_build_is_uvs_unless_the_flag_names_one(two, way):
    if way == "UV_TORCH_BACKEND":
        two.setenv(way, "cpu")
    elif way == "uv.toml":
        two.write({way: '[pip]\ntorch-backend = "cpu"'})
    else:
        two.write({"t.py": header('[tool.uv]\ntorch-backend = "cpu"')})
    for flag, backend in ((None, "cpu"), ("cu126", "cu126")):
        with wired("run", two.options | {"torch_backend": flag}) as parts:
            assert parts.session(load_repro("t.py", {})).resolver.torch_backend == backend


def test_an_html_index_has_upload_times(two):
    two.public.html = True
    two.public.add("corp", "10", day=50)
    assert two.resolve()["corp"] == "9 public"


def test_a_file_that_two_wheels_ship_is_not_taken_for_an_edited_one(tmp_path):
    for number, name in enumerate(("a", "b"), 1):
        record = f"both.py,,{number}\n"
        write(tmp_path, {f"{name}-1.dist-info/METADATA": "", f"{name}-1.dist-info/RECORD": record})
        os.utime(tmp_path / f"{name}-1.dist-info/METADATA", (0, 0))
    write(tmp_path, {"both.py": "22"})
    os.link(tmp_path / "both.py", tmp_path / "in the cache")
    assert contents.edited_before_install(tmp_path) == []
    write(tmp_path, {"both.py": "333"})
    assert sorted(contents.edited_before_install(tmp_path)) == ["a", "b"]


@pytest.mark.slow
@pytest.mark.soak
def test_two_real_locks_with_a_member_and_builds_from_two_indexes(two, monkeypatch):
    two.member("corp", "import lib, torch", requires=["torch"])
    two.public.add("lib", "2", "raise ValueError('the bug')", day=20)
    two.public.add("torch", "1", "raise OSError('another build')")
    two.private.add("torch", "1+cpu")
    older = Index()
    older.add("torch", "1+cu121")
    text = (two.lab.folder / "pyproject.toml").read_text()
    for version, index in (("1", older), ("2", two.private)):
        own = text.replace("[tool", f'dependencies = ["corp", "torch", "lib=={version}"]\n[tool')
        own += '\n[tool.uv.sources]\ncorp = { workspace = true }\ntorch = { index = "t" }\n'
        own += f'[[tool.uv.index]]\nname = "t"\nurl = "{index.url}"\nexplicit = true'
        two.write({"pyproject.toml": own, "t.py": "import corp"})
        subprocess.run([find_uv_bin(), "lock", "-qU"], check=True)
        shutil.copy("uv.lock", f"{version}.lock")
    result = firstbad.culprit(command="python t.py", good="1.lock", bad="2.lock", **two.options)
    older.close()
    assert [(one.package, one.first_bad) for one in result.culprits] == [("lib", "2")]
    assert {probe.error for probe in result.probes} == {None, "ValueError: the bug"}


def test_the_login_in_a_sources_url_is_not_stored(two):
    ((url, _),), two.private.password = two.files_of("corp", "1"), "hunter2"
    url = url.replace("//", "//user:hunter2@")
    two.write({"pyproject.toml": f'{PROJECT}[tool.uv.sources]\ncorp = {{ url = "{url}" }}'})
    two.write({"t.py": "import corp\nassert corp.WHOSE == 'ours'"})
    probe = firstbad.run(None, "1", command="python t.py", package="lib", **two.options)
    assert probe.outcome == "pass"
    stored = (path for path in two.lab.home.rglob("*") if path.is_file())
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.soak
def test_what_goes_on_from_an_answer_has_the_indexes_of_its_ends(two):
    two.public.add("lib", "2", "raise ValueError('the bug')", day=20)
    two.write({"t.py": "import lib, corp\nassert corp.WHOSE == 'ours'"})
    for version in "12":
        two.write({f"{version}.txt": f"{two.listing('r.txt', 'corp', '1')}\nlib=={version}"})
    assert firstbad.why("t.py", good="1.txt", bad="2.txt", **two.options).status == "found"
    with wired("shrink", two.options) as parts:
        session, _, ends = stored_ends(parts, parts.session(load_repro("t.py", {})), None, None)
        assert ends.probe(session, "good").outcome == "pass"


@pytest.mark.slow
def test_a_candidate_is_looked_up_in_the_sources_of_a_header(two):
    two.private.add("corp", "2", day=20)
    two.declare("a header's source")
    result = firstbad.qualify("corp", "t.py", dependencies=["lib"], **two.options)
    assert (result.status, result.rows[0].candidate.version) == ("qualified", "2")


@pytest.mark.slow
@pytest.mark.soak
def test_a_bundle_is_checked_with_the_sources_of_its_answer(two):
    two.public.add("lib", "2", "import corp\nassert corp.WHOSE != 'ours'", 20, requires=["corp"])
    options = two.options | two.declare("r.txt")
    assert firstbad.bisect("t.py", package="lib", good="1", bad="2", **options).first_bad == "2"
    assert firstbad.bundle("t.py", "out", **two.options).verified
