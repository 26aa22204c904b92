"""The user's own project, as a dependency of what is tested."""

import pytest

import firstbad
from firstbad import BadInput
from support.index import wheel
from support.repository import Repository, source_tree
from support.suites import project, write

GROUPS = '[dependency-groups]\nbase = ["tool"]\ntest = [{ include-group = "base" }]\n'


@pytest.fixture
def app(lab, monkeypatch):
    lab.history(".B")
    for name in ("extra", "tool"):
        lab.index.add(name, "1")
    files = project(lab, "app", requires=["lib", "extra; extra == 'more'"], extras=["more"])
    files["pyproject.toml"] += GROUPS
    files |= {"use.py": "import app\napp.work()", "dev.txt": "-e .[more]\n"}
    monkeypatch.chdir(write(lab.folder / "app", files))
    return lab.folder / "app"


def run(lab, version="1.0.0", **options):
    return lab.run(None, version, command="python use.py", package="lib", **options)


def builds(lab):
    return len((lab.folder / "builds.log").read_text().split())


@pytest.mark.slow
@pytest.mark.soak
def test_it_is_installed_with_extras_and_groups_and_built_once_for_each_content(lab, app):
    for options, more in [
        ({"dependencies": ["."]}, set()),
        ({"dependencies": [".[more]"], "group": ["test"]}, {"extra", "tool"}),
        ({"requirements": ["dev.txt"]}, {"extra"}),
    ]:
        probe = run(lab, **options)
        assert (probe.outcome, set(probe.locked.versions)) == ("pass", {"app", "lib", *more})
    assert builds(lab) == 1
    (app / "src/app/__init__.py").write_text("raise OSError('edited')")
    assert (run(lab, dependencies=["."]).error, builds(lab)) == ("OSError: edited", 2)


@pytest.mark.slow
def test_for_qualify_it_is_no_candidate_and_reports_do_not_rebuild_it(lab, app, cli):
    line = ["qualify", "lib==1.0.1", "--with", ".", "--command", "python use.py", "--junit=q.xml"]
    for _ in range(2):
        code, out, _ = cli(*line, *lab.flags)
        assert code == 1 and "lib 1.0.1 against lib 1.0.0: 1 regressed" in out
    assert builds(lab) == 1


@pytest.mark.slow
@pytest.mark.soak
def test_a_lock_at_a_revision_is_compared_with_the_working_copys(lab, app):
    repository = Repository(lab.folder / "locks")
    write(repository.folder, {"all.txt": "-r more/pins.txt", "more/pins.txt": "lib==1.0.0"})
    repository.commit("Lock")
    write(repository.folder, {"more/pins.txt": "lib==1.0.1", "use.py": "import app\napp.work()"})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(repository.folder)
        options = {"command": "python use.py", "dependencies": ["../app"], **lab.options}
        result = firstbad.culprit(good="HEAD:all.txt", bad="all.txt", **options)
    assert [(one.package, one.first_bad) for one in result.culprits] == [("lib", "1.0.1")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dependencies": [".[mor]"]}, "app has no extra mor. Did you mean more"),
        ({"dependencies": ["."], "group": ["tests"]}, "no group tests. Did you mean test"),
        ({"dependencies": ["./src"]}, "neither a pyproject.toml nor a setup.py"),
    ],
)
def test_what_it_lacks_is_bad_input(lab, app, options, message):
    with pytest.raises(BadInput, match=message):
        run(lab, **options)


@pytest.mark.slow
def test_a_scripts_sources_say_where_its_dependencies_come_from(lab, app):
    name, content = wheel("tool", "7")
    (lab.folder / name).write_bytes(content)
    repository = Repository(lab.folder / "upstream")
    write(repository.folder / "inner", project(lab, "extra", "AT = 'the tag'", requires=()))
    repository.commit("Start")
    repository.git("tag", "v1")
    source_tree(repository.folder / "inner", "")
    repository.commit("Go on")
    header = f"""dependencies = ["lib", "app", "tool", "extra"]
[tool.uv.sources]
app = {{ path = "app", editable = true }}
tool = {{ path = "{name}" }}
extra = {{ git = "{repository.folder.as_uri()}", tag = "v1", subdirectory = "inner" }}"""
    comment = "".join(f"# {line}\n" for line in ["/// script", *header.splitlines(), "///"])
    body = "import app, extra, tool\nraise OSError(extra.AT + ' ' + tool.VERSION)"
    write(lab.folder, {"bug.py": comment + body})
    assert lab.run(lab.folder / "bug.py", package="lib").error == "OSError: the tag 7"


def test_a_broken_project_shows_its_own_error_and_not_that_of_older_tools(lab, monkeypatch):
    lab.history(".")
    lab.index.add("young", "1", "def build_wheel(*_, **__): raise OSError('no README')")
    table = '[project]\nname = "app"\nversion = "1"\n[build-system]\nrequires = ["young"]\n'
    files = {"pyproject.toml": table + 'build-backend = "young"\n', "use.py": "pass"}
    monkeypatch.chdir(write(lab.folder / "app", files))
    with pytest.raises(BadInput, match="no README"):
        run(lab, dependencies=["."])
