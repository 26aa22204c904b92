import platform
import re
import sys
import time

import pytest

import firstbad
from firstbad import BadInput, MachineFault
from firstbad.environments.children import Children
from firstbad.environments.indexes import Indexes
from firstbad.environments.pythons import Pythons
from firstbad.environments.uv import Uv
from support.index import Index, sdist, wheel

OWN = sys.version_info.minor


@pytest.fixture
def older(lab):
    """The minor version of an installed Python before our own."""
    pythons = Pythons(Uv(Indexes(), Children()), None)
    found = next(pythons.choices(f"<3.{OWN}", [], fetch=False), None)
    if not found:
        pytest.skip("no older Python is installed")
    return found.minor


def test_companions_are_of_the_releases_day(lab):
    lab.index.add("lib", "1.0.0", day=10, requires=["dep"])
    for version, day in [("1", 0), ("2", 10.9), ("3", 11.1)]:
        lab.index.add("dep", version, day=day)
    script = lab.script("pass")
    probe = lab.run(script)
    assert probe.locked.versions == {"lib": "1.0.0", "dep": "2"}
    (lock,) = (lab.home / "envs").iterdir()
    assert probe.lock in lock.name and "dep==2 --hash=sha256:" in lock.read_text()
    assert "127.0.0.1" not in lock.read_text()
    assert lab.run(script, as_of="today").locked.versions["dep"] == "3"
    assert lab.run(script, as_of="2024-01-01").locked.versions == {"lib": "1.0.0", "dep": "1"}


def test_a_younger_pin_brings_only_what_it_strictly_needs(lab):
    lab.history(".")
    lab.index.add("big", "2", day=100, requires=["kernel==2", "maths>=2", "loose"])
    for name in ("kernel", "maths", "loose"):
        for version, day in [("1", -5), ("2", 90), ("3", 200)]:
            lab.index.add(name, version, day=day)
    probe = lab.run(lab.script("pass", dependencies=["lib", "big==2"]))
    assert probe.locked.versions == {
        "lib": "1.0.0",
        "big": "2",
        "kernel": "2",
        "maths": "2",
        "loose": "1",
    }


def test_the_probed_version_replaces_the_scripts_own_pin_and_keeps_its_extras(lab):
    lab.index.add("lib", "1.0.0", requires=["dep; extra == 'more'"])
    lab.index.add("dep", "1")
    probe = lab.run(lab.script("import dep", dependencies=["LIB[more]==9"]))
    assert probe.outcome == "pass"


@pytest.mark.slow
@pytest.mark.soak
def test_hold_is_tried_first_and_dropped_where_it_makes_a_release_untestable(lab):
    lab.index.add("big", "1")
    lab.index.add("big", "2")
    lab.index.add("lib", "1", "def work(): pass", requires=["big"])
    lab.index.add("lib", "2", "def work(): pass", requires=["big>=2"])
    lab.index.add("lib", "3", "import big\ndef work(): assert big.VERSION == '2'", requires=["big"])
    script = lab.script(hold=["big==1"], expect="the bug")
    probes = [lab.run(script, version) for version in "123"]
    assert [(p.outcome, p.locked.versions["big"]) for p in probes] == [
        ("pass", "1"),
        ("pass", "2"),
        ("pass", "2"),
    ]


def test_a_hard_pin_that_conflicts_is_unbuildable_with_the_reason(lab):
    lab.index.add("big", "1")
    lab.index.add("lib", "1.0.0", requires=["big>=2"])
    script = lab.script(dependencies=["lib", "big==1"])
    probe = lab.run(script)
    assert (probe.outcome, probe.cached) == ("unbuildable", False)
    assert "big>=2" in probe.error
    assert lab.run(script).cached
    assert len(lab.results()) == 1


def test_build_tools_climb_from_their_day_to_the_last_that_works(lab):
    for version, day in [("40", -2000), ("57", -900), ("80", 100)]:
        lab.index.add("setuptools", version, day=day)
    check = "import setuptools; assert setuptools.VERSION == '57'"
    lab.index.upload("old", sdist("old", "1", check=check, tools=["setuptools"]), day=-2000)
    lab.index.add("lib", "1.0.0", day=-1900, requires=["old"])
    assert lab.run(lab.script("import old")).outcome == "pass"


def test_a_source_that_never_builds_is_unbuildable_with_its_error(lab):
    lab.index.upload("lib", sdist("lib", "1.0.0", check="raise RuntimeError('no rust')"))
    probe = lab.run(lab.script(), python=sys.executable)
    assert probe.outcome == "unbuildable"
    assert "RuntimeError: no rust" in probe.error


def test_late_wheels_are_used_but_do_not_move_the_day(lab):
    for name in ("lib", "dep"):
        lab.index.upload(name, sdist(name, "1.0.0", check="raise RuntimeError('no rust')"))
        lab.index.upload(name, wheel(name, "1.0.0"), day=700)
    lab.index.add("dep", "2", day=300)
    probe = lab.run(lab.script("import lib, dep", dependencies=["lib", "dep"]))
    assert (probe.outcome, probe.locked.versions["dep"]) == ("pass", "1.0.0")


@pytest.mark.slow
@pytest.mark.soak
def test_python_is_our_own_unless_the_release_or_script_refuses_it(lab, older):
    lab.index.add("lib", "1", python=f"<3.{OWN}")
    lab.index.add("lib", "2")
    script = lab.script("pass")
    assert lab.run(script, "2").python == platform.python_version()
    assert lab.run(script, "1").python.startswith(f"3.{older}.")
    script = lab.script("pass", requires_python=f"<3.{OWN}")
    assert lab.run(script, "2").python.startswith(f"3.{older}.")


@pytest.mark.slow
@pytest.mark.soak
def test_one_python_serves_a_whole_search(lab, older):
    lab.history("..BB")
    lab.index.add("lib", "1.0.0", "def work(): pass", python=f"<3.{OWN}")
    result = lab.bisect(lab.script(good="1.0.0", bad="1.0.3"))
    assert result.first_bad == "1.0.2"
    assert {probe.python.split(".")[1] for probe in result.probes} == {str(older)}


def test_an_old_release_that_breaks_on_import_gets_a_python_of_its_day(lab, older):
    code = f"import sys\nif sys.version_info >= (3, {OWN}): from collections import Mapping"
    lab.index.add("lib", "1.0.0", code, day=-3000)
    assert lab.run(lab.script("import lib", expect="the bug")).outcome == "pass"


def test_an_undeclared_setuptools_is_supplied_where_a_venv_would_have_had_it(lab):
    lab.index.add("lib", "1.0.0", "import setuptools")
    lab.index.add("setuptools", "60")
    probe = lab.run(lab.script("import lib", expect="the bug"))
    assert (probe.outcome == "pass") == (probe.locked.python.minor < 12)


def test_a_python_that_cannot_be_had(lab):
    lab.index.add("lib", "1.0.0", python=">=3.99")
    assert lab.run(lab.script()).error == "No Python at hand is >=3.99"
    with pytest.raises(BadInput, match="not installed"):
        lab.run(lab.script(), python="3.99")


def test_an_index_without_upload_times_is_used_undated_with_a_warning(lab):
    lab.history("..B")
    lab.index.dated = False
    lab.index.add("dep", "1")
    for options, named in [({}, "lib"), ({"as_of": "2024-06-01"}, "dep")]:
        result = lab.bisect(lab.script(dependencies=["lib", "dep"]), **options)
        assert result.first_bad == "1.0.2"
        assert f"no upload times for {named}" in result.warnings[0]


def test_an_undated_companion_from_a_second_index(lab, monkeypatch, request):
    private = Index()
    request.addfinalizer(private.close)
    private.dated = False
    private.add("our-dep", "1")
    monkeypatch.setenv("UV_INDEX", private.url)
    lab.index.add("lib", "1.0.0", requires=["our-dep"])
    result = lab.sweep(lab.script("import our_dep"))
    assert result.probes[0].outcome == "pass"
    assert "no upload times for our-dep" in result.warnings[0]


@pytest.mark.parametrize("way", ["url", "variables", "uv.toml", "pyproject", "user", "netrc"])
def test_a_private_index_is_found_as_uv_finds_it(lab, monkeypatch, way):
    lab.history(".")
    lab.index.password = "hunter2"
    url = lab.index.url
    entry = f'name = "our-own"\nurl = "{url}"\ndefault = true\n'
    if way == "url":
        monkeypatch.setenv("UV_INDEX_URL", url.replace("//", "//user:hunter2@"))
    elif way == "netrc":
        (lab.folder / "netrc").write_text("machine 127.0.0.1 login user password hunter2\n")
        monkeypatch.setenv("NETRC", str(lab.folder / "netrc"))
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
    else:
        monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "user")
        monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "hunter2")
        if way == "variables":
            monkeypatch.setenv("UV_DEFAULT_INDEX", f"our-own={url}")
        elif way == "pyproject":
            (lab.folder / "pyproject.toml").write_text(f"[[tool.uv.index]]\n{entry}")
        else:
            path = lab.folder / ("uv.toml" if way == "uv.toml" else "config/uv/uv.toml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"[[index]]\n{entry}")
    assert lab.run(lab.script(), index_url=None).outcome == "pass"
    assert not any(b"hunter2" in p.read_bytes() for p in lab.home.rglob("*") if p.is_file())


def test_a_folder_of_wheels_is_an_index(lab):
    (lab.folder / "wheels").mkdir()
    for version, code in [("1", "def work(): pass"), ("2", "")]:
        name, data = wheel("lib", version, code)
        (lab.folder / "wheels" / name).write_bytes(data)
    (lab.folder / "uv.toml").write_text('no-index = true\nfind-links = ["wheels"]\n')
    assert lab.bisect(lab.script()).first_bad == "2"


def test_the_users_uv_settings_do_not_change_what_is_tested(lab, monkeypatch):
    lab.index.add("lib", "1.0.0", requires=["dep"])
    lab.index.add("lib", "0.1")
    lab.index.add("dep", "1")
    lab.index.add("dep", "2")
    (lab.folder / "uv.toml").write_text('override-dependencies = ["lib==0.1"]\n')
    (lab.folder / "config" / "uv").mkdir(parents=True)
    (lab.folder / "config" / "uv" / "uv.toml").write_text('resolution = "lowest"\n')
    (lab.folder / ".python-version").write_text("2.7")
    monkeypatch.setenv("UV_RESOLUTION", "lowest")
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2001-01-01")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert lab.run(lab.script("pass")).locked.versions == {"lib": "1.0.0", "dep": "2"}


@pytest.mark.parametrize(
    ("where", "status"),
    [("/simple/lib", 401), ("/simple/dep", 401), ("/simple/dep", 403), ("/simple/dep", 503),
     ("/simple/dep", 429), ("/files/", 404), ("/files/", 503)],
)  # fmt: skip
def test_a_failing_index_is_a_fault_and_nothing_is_kept_of_it(lab, where, status):
    lab.index.add("lib", "1.0.0", f"# {where} {status}", requires=["dep"])
    lab.index.add("dep", "1")
    lab.index.sabotage = lambda path: path.startswith(where) and status
    script = lab.script("import lib")
    with pytest.raises(MachineFault, match=str(status)):
        lab.run(script)
    assert lab.results().empty
    lab.index.sabotage = lambda path: None
    assert lab.run(script).outcome == "pass"


def test_a_busy_index_is_asked_again(lab):
    lab.history(".")
    answers = [429]
    lab.index.sabotage = lambda path: answers and answers.pop()
    assert lab.run(lab.script()).outcome == "pass"


@pytest.mark.parametrize(
    "edit",
    ["open(lib.__file__, 'a').write('1 / 0')", "os.system(f'echo 1 / 0 >> {lib.__file__}')"],
)
@pytest.mark.usefixtures("unconfined")
def test_a_repro_that_edits_its_packages_harms_no_later_probe(lab, edit):
    lab.index.add("lib", "1.0.0", f"# {edit}")
    lab.index.add("dep", "1")
    sibling = lab.script("import lib", name="sibling", dependencies=["lib", "dep"])
    assert lab.run(sibling).outcome == "pass"
    assert lab.run(lab.script(f"import lib, os; {edit}")).outcome == "pass"
    assert lab.run(sibling, rerun=True).outcome == "pass"
    assert lab.run(lab.script("import lib")).outcome == "pass"


@pytest.mark.usefixtures("unconfined")
def test_an_edit_from_python_never_reaches_a_shared_file(lab):
    body = "import lib, os\nopen(lib.__file__, 'a')\nassert os.stat(lib.__file__).st_nlink == 1"
    assert lab.probe(body).outcome == "pass"


def test_gc_removes_by_age_or_all_and_keeps_results(lab):
    lab.cache = lab.folder / "own-cache"
    lab.history("..")
    script = lab.script()
    lab.sweep(script)
    assert firstbad.gc(cache=lab.cache, older_than=1).removed == 0
    assert firstbad.gc(cache=lab.cache).removed == 2
    assert lab.run(script).cached
    assert lab.run(script, rerun=True).outcome == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_a_wheel_is_downloaded_once_however_many_environments_have_it(lab, jobs):
    lab.cache = lab.folder / "own-cache"
    lab.history("...")
    lab.index.add("big", "1", "# shared by all three")
    lab.index.sabotage = lambda path: time.sleep(0.3) if "/big-1" in path else None
    body = "import big, os; raise ValueError(os.stat(big.__file__).st_ino)"
    probes = lab.sweep(lab.script(body, dependencies=["lib", "big"]), jobs=jobs).probes
    assert len({probe.error for probe in probes}) == 1


def test_an_environment_whose_wheels_are_at_hand_is_built_without_the_index(lab):
    lab.cache = lab.folder / "own-cache"  # in the shared one, it may be built already
    lab.history(".")
    script, asked = lab.script(), []
    lab.run(script)
    lab.cache = lab.folder / "other-cache"  # uv's stays

    class Installs(firstbad.Listener):
        def working(self, candidate, role, stage):
            if stage == "installing":
                lab.index.sabotage = asked.append

    assert lab.run(script, rerun=True, listener=Installs()).outcome == "pass"
    assert (lab.index.sabotage, asked) == (asked.append, [])


def test_a_failed_build_is_tried_again_once_a_compiler_is_installed(lab, monkeypatch):
    check = "import os; assert 'tools' in os.environ['PATH']"
    lab.index.upload("lib", sdist("lib", "1.0.0", check=check))
    script = lab.script("import lib")
    assert lab.run(script, python=sys.executable).outcome == "unbuildable"
    (lab.folder / "tools").mkdir()
    (lab.folder / "tools" / "cargo").touch(0o755)
    monkeypatch.setenv("PATH", str(lab.folder / "tools"), prepend=":")
    assert lab.run(script, python=sys.executable).outcome == "pass"


def test_a_local_wheel_is_known_by_content_and_a_local_folder_is_refused(lab):
    lab.history(".")
    for number in (1, 2):
        name, data = wheel("mine", "1", f"raise ValueError({number})")
        (lab.folder / name).write_bytes(data)
        script = lab.script("import mine", dependencies=[f"mine @ {(lab.folder / name).as_uri()}"])
        assert lab.run(script).error == f"ValueError: {number}"
    with pytest.raises(BadInput, match="build a wheel"):
        lab.run(lab.script(dependencies=[f"mine @ {lab.folder.as_uri()}"]))


def test_an_index_that_says_when_to_come_back_is_left_alone_until_then(lab):
    lab.history(".")
    asked = []
    lab.index.headers = {"Retry-After": "1"}
    lab.index.sabotage = lambda path: asked.append(time.monotonic()) or (len(asked) == 1 and 429)
    assert lab.run(lab.script()).outcome == "pass"
    assert asked[1] - asked[0] >= 1


@pytest.mark.parametrize("name", ["lib-1.0.post1.tgz", "lib-1.0-1.tar.gz"])
def test_a_source_archive_with_an_old_kind_of_name_is_no_obstacle(lab, name):
    lab.index.add("lib", "1.0.post1", "def work(): pass")
    lab.index.upload("lib", (name, sdist("lib", "1.0.post1")[1]))
    assert lab.run(lab.script(), "1.0.post1").outcome == "pass"


@pytest.mark.parametrize(
    ("error", "torches"), [("no such file", {"1"}), ("torch lacks it", {"1", "2"})]
)
def test_another_torch_is_fetched_only_for_a_failure_that_may_be_the_held_ones(lab, error, torches):
    lab.history("x", x=f"def work(): raise ValueError({error!r})")
    lab.index.add("torch", "1")
    lab.index.add("torch", "2")
    lab.run(lab.script(dependencies=["lib", "torch"], hold=["torch==1"], expect="the bug", gpus=0))
    locks = "".join(path.read_text() for path in (lab.home / "envs").iterdir())
    assert set(re.findall(r"torch==(\d)", locks)) == torches
