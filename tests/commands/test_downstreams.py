"""qualify --downstream."""

import pytest
import tomli_w

import firstbad
from firstbad import BadInput
from firstbad.commands.parts.downstreams import read_downstreams
from support.repository import Repository
from support.suites import UNITTEST, project, short, source_release, suite, write

slow = pytest.mark.slow
TESTS = {"test_it.py": suite(fine="pass", work="import down; down.work()")}


def repository_of(lab, files=TESTS, name="down", **about):
    repository = Repository(lab.folder / name)
    write(repository.folder, project(lab, name, **about) | files)
    repository.commit("Start")
    return repository


def qualify(lab, *projects, **options):
    tables = [{"name": "down", "command": UNITTEST} | one for one in projects]
    (lab.folder / "list.toml").write_text(tomli_w.dumps({"project": tables}))
    return firstbad.qualify("lib==1.0.1", downstream="list.toml", **lab.options | options)


@pytest.mark.slow
@pytest.mark.soak
def test_a_ref_and_a_source_release_are_each_tested_whatever_becomes_of_another(lab):
    lab.history(".B")
    repository = repository_of(lab, TESTS | {".gitmodules": ""})
    repository.git("remote", "add", "origin", "http://user:password@127.0.0.1/down")
    repository.git("tag", "v1")
    write(repository.folder, {"test_it.py": suite(a="pass")})
    repository.commit("Drop the test")
    for version, day, body in [("1", 0, "pass"), ("2", 50, "lib.work()")]:
        files = project(lab, "other", version=version) | {"test_it.py": suite(a=body, b="pass")}
        lab.index.upload("other", source_release("other", version, files), day)
    result = qualify(
        lab,
        {"repo": "down", "ref": "v1"},
        {"name": "other", "release": "latest"},
        {"name": "gone", "repo": "gone"},
        jobs=2,
        html="q.html",
    )
    assert [(row.title, row.change) for row in result.rows] == [
        (f"down v1 ({repository.git('rev-parse', 'v1')[:12]})", "regressed"),
        ("other 1", "unchanged"),
        (None, "untestable"),
    ]
    assert any(warning.startswith("gone was not tested") for warning in result.warnings)
    configs = "".join(path.read_text() for path in lab.cache.glob("sources/*/.git/config"))
    assert "127.0.0.1/down" in configs and "password" not in configs
    page = (lab.folder / "q.html").read_text().partition('<h2 id="tests-1">')
    assert 'href="#tests-1"' in page[0]
    assert page[2].index("down v1") < page[2].index("the bug") < page[2].index("test_work")


@slow
@pytest.mark.soak
@pytest.mark.parametrize(("lifts", "status"), [(False, "inconclusive"), (True, "regressed")])
def test_a_cap_is_lifted_only_where_asked_and_its_extras_stay(lab, lifts, status):
    lab.index.add("extra", "1")
    for version, code in [("1.0.0", "pass"), ("1.0.1", "1 / 0")]:
        code = f"import extra\ndef work(): {code}"
        lab.index.add("lib", version, code, requires=["extra; extra == 'more'"])
    repository_of(lab, requires=["lib[more]<1.0.1"])
    result = qualify(lab, {"repo": "down", "lift-cap": lifts})
    assert result.status == status
    assert "down requires lib<1.0.1, which rules out 1.0.1" in result.warnings[0]
    assert ("That cap is lifted" in result.warnings[0]) == lifts


@slow
@pytest.mark.soak
def test_its_requirements_install_itself_and_not_the_project_in_the_current_folder(lab):
    lab.history(".B")
    write(lab.folder, project(lab, "mine"))
    repository_of(lab, TESTS | {"ci/dev.txt": "-e ."})
    (row,) = qualify(lab, {"repo": "down", "install": [], "requirements": "ci/dev.txt"}).rows
    assert set(row.candidate.locked.versions) == {"down", "lib"}
    assert [short(test) for test in row.causes[0].tests] == ["work"]


@slow
def test_a_command_that_fails_before_its_tests_qualifies_nothing(lab):
    lab.history(".B")
    repository_of(lab, {"run.py": "import missing"})
    result = qualify(lab, {"repo": "down", "command": "python run.py"})
    assert result.status == "inconclusive" and "named 'missing'" in result.rows[0].detail


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[project]\nname = 'a'", r"must hold \[\[project\]\] tables"),
        ("[[project]\n", "not valid TOML"),
        ("[[project]]\nname = 'a'\ncommand = 'b'", "either a repo or a release"),
        ("[[project]]\nlift_cap = true", "Did you mean lift-cap"),
        ("[[project]]\nlift-cap = 'yes'", "must be true or false"),
        ("[[project]]\nrelease = 1.10", "project 1: release"),
        ("[[project]]\nname = 'a'\ncommand = 'b'\nrelease = '1'\nref = 'v1'", "needs a repo"),
        ("[[project]]\nname = 'a'\ncommand = 'b'\nrepo = 'c'\n" * 2, "the same name"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, text, message):
    (tmp_path / "list.toml").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_downstreams(tmp_path / "list.toml")


def test_the_list_for_transformers_is_found_by_its_name(lab):
    assert [one.name for one in read_downstreams("transformers")] == ["peft", "trl", "accelerate"]
