"""`why` on projects as people have them: suites, several causes, builds, moving dependencies."""

import pytest

import firstbad
from firstbad.environments.pythons import OWN
from firstbad.model.listener import Listener
from support.index import sdist, wheel
from support.suites import PYTEST, UNITTEST, add_pytest, project, short, suite, write

pytestmark = pytest.mark.slow
soak = pytest.mark.soak


@pytest.fixture
def why(lab, monkeypatch):
    """Explains some files in the environment of a freeze."""

    def run(freeze, files, command=UNITTEST, **options):
        monkeypatch.chdir(write(lab.folder / "app", files))
        (lab.folder / "bad.txt").write_text("\n".join(freeze.split()))
        return firstbad.why(command=command, bad=lab.folder / "bad.txt", **lab.options | options)

    return run


@pytest.fixture
def minor_before(lab):
    lab.index.add("any", "1")
    script = lab.script("pass", dependencies=["any"], package="any")
    try:
        lab.run(script, "1", python=f"3.{OWN.minor - 1}")
    except firstbad.BadInput:
        pytest.skip("this machine lacks the Python before")
    return OWN.minor - 1


def releases(lab, name, *codes, requires=None):
    """Releases 1, 2... of a package, a hundred days apart."""
    for number, code in enumerate(codes, 1):
        needs = (requires or {}).get(number, ())
        lab.index.add(name, str(number), code, day=100 * number, requires=needs)


def named(result):
    return [(one.package, one.last_good, one.first_bad) for one in result.culprits]


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (PYTEST, "conftest.py"),
        pytest.param(PYTEST, "tests/test_it.py", marks=soak),
        pytest.param("python -m unittest tests.test_it", "tests/test_it.py", marks=soak),
    ],
)
def test_a_suite_that_dies_of_an_import(lab, why, command, file):
    add_pytest(lab.index)
    releases(lab, "lib", "Old = 1", "Old = 1", "", "")
    files = {"tests/__init__.py": "", "tests/test_it.py": suite(a="pass", old="1 / 0")}
    files[file] = "from lib import Old\n" + files.get(file, "")
    result = why("lib==4", files, command)
    assert (result.status, named(result)) == ("found", [("lib", "2", "3")])
    assert result.pins == ("lib==2",) and "test_old still fails" in result.message


def test_two_causes_get_one_set_of_pins_and_the_first_is_told_at_once(lab, why):
    releases(lab, "lib", "a = 1", "a = 1", "", "a = 1")
    releases(lab, "dep", "b = 1", "")
    releases(lab, "bystander", "", "", "")
    told = []
    listener = type("Told", (Listener,), {"notice": lambda _, text: told.append(text)})()
    tests = suite(a="lib.a", b="import dep; dep.b", fine="import bystander")
    result = why("lib==3 dep==2 bystander==3", {"test_it.py": tests}, listener=listener)
    assert named(result) == [("lib", "2", "3"), ("dep", "1", "2")]
    assert [[*map(short, one.tests)] for one in result.culprits] == [["a"], ["b"]]
    assert [one.requirement for one in result.cures] == ["lib==2", "dep==1"]
    assert [change.package for change in result.changes] == ["lib", "dep"]
    assert not result.works, "with lib 2 alone, one test still fails"
    assert "bystander" not in {probe.package for probe in result.probes}
    assert len({probe.python for probe in result.probes}) == 1
    assert told.index("Found: lib 3 is the first bad one.") < told.index(
        "Does a pin of lib cure it?"
    )


@soak
def test_a_cause_that_hides_behind_another(lab, why):
    releases(lab, "lib", "a = 1", "")
    releases(lab, "dep", "b = 1", "")
    result = why("lib==2 dep==2", {"t.py": "from lib import a\nfrom dep import b"}, "python t.py")
    assert named(result) == [("lib", "1", "2"), ("dep", "1", "2")]
    assert sorted(result.pins) == ["dep==1", "lib==1"]


@soak
def test_what_only_the_old_release_needs_is_pinned_and_not_blamed(lab, why):
    needs = {1: ["dep"], 2: ["dep"]}
    releases(lab, "lib", "from dep import b\na = 1", "import dep", requires=needs)
    releases(lab, "dep", "b = 1", "")
    result = why("lib==2 dep==2", {"t.py": "from lib import a"}, "python t.py")
    assert named(result) == [("lib", "1", "2")]
    assert sorted(one.requirement for one in result.cures) == ["dep==1", "lib==1"]


@soak
def test_releases_that_fail_in_two_ways_are_each_listed(lab, why):
    other, bug = "def work(): raise KeyError('other')", "def work(): raise ValueError('the bug')"
    releases(lab, "lib", "def work(): pass", *[other] * 9, bug)
    result = why("lib==11", {"t.py": "import lib\nlib.work()"}, "python t.py")
    (culprit,) = result.culprits
    assert (result.status, culprit.last_good, result.pins) == ("range", "1", ("lib==1",))
    assert [*map(str, culprit.errors)] == ["2 to 10: KeyError: 'other'", "11: ValueError: the bug"]
    assert "2 to 10: KeyError" in result.message and len(culprit.errors[0].releases) < 9


@soak
@pytest.mark.parametrize("has_a_good_end", [False, True])
def test_a_release_that_drops_a_dependency_is_the_cause(lab, why, has_a_good_end):
    releases(lab, "lib", "", "", "", "", requires={1: ["dep"], 2: ["dep"]})
    releases(lab, "dep", "")
    (lab.folder / "good.txt").write_text("lib==1\ndep==1")
    good = lab.folder / "good.txt" if has_a_good_end else None
    result = why("lib==4", {"t.py": "import lib, dep"}, "python t.py", good=good)
    assert named(result) == [("lib", "2", "3")]
    assert [*map(str, result.culprits[0].along)] == ["dep 1 removed"]


def test_the_projects_own_pin_does_not_hide_the_cause(lab, monkeypatch):
    lab.history("..B")
    files = project(lab, "app", requires=["lib==1.0.2"]) | {"t.py": "import app\napp.work()"}
    monkeypatch.chdir(write(lab.folder / "app", files))
    result = firstbad.why(command="python t.py", dependencies=["."], **lab.options)
    assert (named(result), result.pins) == ([("lib", "1.0.1", "1.0.2")], ("lib==1.0.1",))


def test_a_good_date_gets_the_packages_of_the_users_environment(lab, why):
    releases(lab, "lib", "def work(): pass", "def work(): 1 / 0")
    lab.index.add("young", "1", day=500)
    files = {"t.py": "import lib, young\nlib.work()"}
    result = why("lib==2 young==1", files, "python t.py", good="2024-05-01")
    assert named(result) == [("lib", "1", "2")] and "2024-05-01" in result.works


def test_a_good_end_that_does_not_work_is_not_dropped_unsaid(lab, why):
    releases(lab, "lib", "a = 1", "", "")
    result = why("lib==3", {"t.py": "from lib import a"}, "python t.py", good="2024-08-01")
    assert named(result) == [("lib", "1", "2")]
    assert any("does not work with the packages as of 2024-08-01" in w for w in result.warnings)


def test_a_build_dependency_that_breaks_a_build(lab, why):
    releases(lab, "tool", "old = 1", "old = 1", "", "")
    lab.index.upload("lib", sdist("lib", "1", check="import tool; tool.old", tools=["tool"]))
    lab.index.add("lib", "2", day=50)
    result = why("lib==1", {"t.py": "import lib"}, "python t.py")
    assert (result.status, named(result)) == ("found", [("tool", "2", "3")])
    assert [(one.kind, one.requirement) for one in result.cures] == [
        ("upgrade", "lib==2"),
        ("build", "tool==2"),
    ]
    assert len({probe.python for probe in result.probes if probe.python}) == 1


def test_the_stored_answer_claims_only_the_swap_test_that_ran(lab, why):
    releases(lab, "lib", "", "")
    releases(lab, "plug", "", requires={1: ["part"]})
    releases(lab, "part", "")
    (lab.folder / "good.txt").write_text("lib==2")
    body = "import importlib.util as u\nassert not u.find_spec('plug')"
    result = why(
        "lib==2 plug==1 part==1", {"t.py": body}, "python t.py", good=lab.folder / "good.txt"
    )
    assert named(result) == [("plug", None, "1")]
    assert result.swaps[0].confirmed is None
    assert "confirmed" not in firstbad.report("t.py", home=lab.home).lower()


@soak
def test_it_does_not_jump_over_releases_that_need_another_python(lab, why, minor_before):
    """The oldest works too, but the bug that the user has came with 4."""
    releases(lab, "lib", "a = 1", "")
    name, data = wheel("lib", "3", "a = 1")
    lab.index.upload("lib", (name.replace("py3-none", f"cp3{minor_before}-none"), data), day=300)
    lab.index.add("lib", "4", day=400)
    result = why("lib==4", {"t.py": "from lib import a"}, "python t.py")
    assert named(result) == [("lib", "3", "4")]


@soak
def test_what_only_a_newer_release_brought_in_does_not_block_the_way_back(lab, why):
    releases(lab, "lib", "a = 1", "")
    lab.index.add("helper", "1", day=200, requires=["lib>=2"])
    releases(lab, "tool", "", "", requires={2: ["helper"]})
    result = why("lib==2 tool==2 helper==1", {"t.py": "import tool, lib\nlib.a"}, "python t.py")
    assert named(result) == [("lib", "1", "2")]
    assert sorted(result.pins) == ["lib==1", "tool==1"]
    assert result.works.startswith("lib 1")


@soak
def test_a_cause_among_releases_that_are_too_old_for_its_python(lab, why, minor_before):
    too_old = f"import sys\nif sys.version_info[1] > {minor_before}: import gone_from_python\n"
    for version, code in {"1.0": f"{too_old}a = 1", "2.0": too_old, "2.1": "", "2.2": ""}.items():
        lab.index.add("lib", version, code)  # all on one day, so no earlier date helps
    result = why("lib==2.2", {"t.py": "from lib import a"}, "python t.py")
    assert named(result) == [("lib", "1.0", "2.0")]
    assert [cure.kind for cure in result.cures] == ["pin", "python"]


@soak
def test_where_nothing_works_it_names_the_error_that_older_releases_have(lab, why):
    releases(lab, "lib", "def a(): raise OSError('no driver')", "")
    result = why("lib==2", {"t.py": "import lib\nlib.a()"}, "python t.py")
    assert result.status == "no-good"
    assert result.message.endswith("it fails in another way: OSError: no driver")
    assert "With lib 1, " in result.message


@soak
def test_of_two_that_move_as_one_the_one_that_the_error_names_is_the_cause(lab, why):
    releases(lab, "lib", "a = 1", "")
    releases(lab, "tool", "", "", requires={1: ["lib<2"], 2: ["lib>=2"]})
    result = why("lib==2 tool==2", {"t.py": "import tool\nfrom lib import a"}, "python t.py")
    assert named(result) == [("lib", "1", "2")]
    assert sorted(result.pins) == ["lib==1", "tool==1"]


@soak
def test_the_python_that_a_bad_release_requires_is_no_culprit(lab, why, minor_before):
    lab.index.add("lib", "1", "a = 1")
    lab.index.add("lib", "2", day=100, python=f">=3.{minor_before + 1}")
    result = why("lib==2", {"t.py": "from lib import *\na"}, "python t.py")
    assert (result.status, named(result)) == ("found", [("lib", "1", "2")])
    assert result.pins == ("lib==1",)
