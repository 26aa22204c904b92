"""bisect --repo."""

import json
import re

import pytest

import firstbad
from firstbad import BadInput
from support.lab import BEHAVIOURS
from support.repository import Repository
from support.suites import project, write

GOOD, BUG, BROKEN = (BEHAVIOURS[letter] for letter in ".Bx")
NO_BUILD = "raise RuntimeError('does not build')"


@pytest.fixture
def repository(lab):
    repository = Repository(lab.folder / "upstream")
    repository.commit("Start", GOOD)
    repository.git("tag", "v1.0")
    lab.index.add("lib", "9", "raise ImportError('from the index')")
    return repository


def bisect(lab, repository, **options):
    return lab.bisect(lab.script(expect="the bug"), repo=repository.folder, **options)


def merge(repository, branch, code):
    repository.git("checkout", "--quiet", "main")
    repository.git("merge", "--quiet", "--no-ff", "--no-commit", "--strategy=ours", branch)
    return repository.commit(f"Merge pull request #7 from {branch}", code)


@pytest.mark.slow
@pytest.mark.soak
def test_a_bug_inside_a_merged_branch_past_a_broken_stretch(lab, repository):
    repository.commit("Break the build", GOOD, NO_BUILD)
    repository.commit("Break it otherwise", BROKEN)
    repository.commit("Mend", GOOD)
    repository.git("checkout", "--quiet", "-b", "feature")
    before = repository.commit("Prepare")
    culprit = repository.commit("Speed it up (#12) (#345)", BUG)
    repository.commit("Polish")
    repository.git("checkout", "--quiet", "main")
    repository.commit("Break main just before the merge", BROKEN)
    merge(repository, "feature", BUG)
    bad = repository.commit("Release")
    fixed = repository.commit("Fix", GOOD)
    (repository.folder / "unsaved.txt").write_text("the user's")
    state = repository.git("status", "--porcelain"), repository.git("reflog")

    result = bisect(lab, repository, good="1.0.0", bad=bad[:10], fix=True)
    assert (result.status, result.last_good, result.first_bad) == ("found", before, culprit)
    assert result.first_fixed == fixed
    assert result.to_dict()["commits"] == [
        {"hash": culprit, "subject": "Speed it up (#12) (#345)", "pull_request": 345}
    ]
    assert (repository.git("status", "--porcelain"), repository.git("reflog")) == state
    assert "pull request 345" in firstbad.report(lab.folder / "bug.py", home=lab.home)
    assert all(p.cached for p in bisect(lab, repository, good="v1.0", bad=bad, fix=True).probes)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(("code", "status"), [(GOOD, "found"), (BROKEN, "range")])
def test_a_merge_is_blamed_only_if_what_it_merged_is_cleared(lab, repository, code, status):
    repository.git("checkout", "--quiet", "-b", "feature")
    inner = repository.commit("Work", code)
    merged = merge(repository, "feature", BUG)
    result = bisect(lab, repository, good="v1.0")
    assert (result.status, result.candidates) == (status, (inner, merged)[status == "found" :])


@pytest.mark.slow
@pytest.mark.soak
def test_the_tags_of_the_release_boundary_are_the_default_ends_even_across_branches(
    lab, repository
):
    lab.history(".B")
    script = lab.script(expect="the bug")
    lab.bisect(script, good="1.0.0", bad="1.0.1")
    repository.git("tag", "--delete", "v1.0")
    repository.git("checkout", "--quiet", "-b", "patches")
    repository.commit("Patch release")
    repository.git("tag", "lib-1.0.0")
    repository.git("checkout", "--quiet", "main")
    culprit = repository.commit("Bug", BUG)
    repository.git("tag", "v1.0.1")
    repository.commit("Later", GOOD)
    assert lab.bisect(script, repo=repository.folder).first_bad == culprit
    script = lab.script(expect="the bug", good="1.0.1", bad="main")
    assert lab.bisect(script, repo=repository.folder).status == "not-reproduced"


def test_a_fix_is_unknown_where_the_bad_end_is_off_the_main_line(lab, repository):
    repository.git("checkout", "--quiet", "-b", "patches")
    repository.commit("Bug", BUG)
    repository.git("checkout", "--quiet", "main")
    repository.commit("Other work")
    assert bisect(lab, repository, bad="patches", fix=True).fix_status == "unknown"


def test_a_shallow_clone(lab, repository):
    repository.commit("Last good")
    culprit = repository.commit("Bug", BUG)
    repository.git("clone", "--quiet", "--depth=2", repository.folder.as_uri(), "../shallow")
    assert lab.bisect(lab.script(), repo=lab.folder / "shallow").first_bad == culprit


def test_dependencies_are_held_at_one_lock(lab, repository):
    lab.index.add("dep", "1")
    repository.commit("Bug", BUG)
    script = lab.script(dependencies=["lib", "dep"])
    result = lab.bisect(script, repo=repository.folder.as_uri())
    assert (result.status, result.companions) == ("found", ())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"good": "v1.1"}, "Did you mean v1.0"), ({"good": "HEAD", "bad": "v1.0"}, "Swap them")],
)
def test_bad_ends(lab, repository, options, message):
    repository.commit("Bug", BUG)
    with pytest.raises(BadInput, match=message):
        bisect(lab, repository, **options)


def test_a_folder_that_is_no_repository(lab):
    with pytest.raises(BadInput, match="cannot be cloned"):
        lab.bisect(lab.script(), repo=lab.folder)


def test_a_report_names_a_relative_repository_by_its_whole_path(lab, repository):
    repository.commit("Break it", BUG)
    lab.bisect(lab.script(expect="the bug"), repo="upstream", good="v1.0")
    assert re.search(r"git\+file://[/~]\S+/upstream@", firstbad.report("bug.py", home=lab.home))


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_is_searched_and_left_as_it_is(lab, repository, kind):
    culprit = repository.commit("Break it", BUG)
    repository.commit("Go on", f"{BUG}  # and on")
    repository.git("config", "uploadpack.allowFilter", "true")
    clone = lab.folder / "partial"
    repository.git("clone", "--quiet", f"--filter={kind}", repository.folder.as_uri(), str(clone))
    repository.folder = clone
    repository.commit("Not pushed", f"{BUG}  # mine")
    before = sorted(clone.rglob("*"))
    assert bisect(lab, repository, good="v1.0").first_bad == culprit
    assert sorted(clone.rglob("*")) == before


def test_the_checkout_of_a_flat_layout_does_not_hide_the_commits(lab, repository, monkeypatch):
    culprit = repository.commit("Break it", BUG)
    repository.commit("Go on")
    (repository.folder / "lib").mkdir()
    (repository.folder / "lib" / "__init__.py").write_text(BUG)
    (repository.folder / "use.py").write_text("import lib\nlib.work()")
    monkeypatch.chdir(repository.folder)
    ends = {"repo": ".", "package": "lib", "good": "v1.0"}
    result = lab.bisect(None, command="python use.py", **ends)
    assert result.first_bad == culprit and "own lib is left out" in result.warnings[0]
    with pytest.raises(BadInput, match="would hide each commit's own"):
        lab.bisect(None, command="python lib/__init__.py", **ends)


def test_the_table_orders_commits_as_their_history_does(lab, repository):
    hashes = [repository.git("rev-parse", "HEAD"), repository.commit("Go on")]
    hashes.append(repository.commit("Break it", BUG))
    bisect(lab, repository, good="v1.0")
    table = lab.results()
    assert dict(zip(table["version"], table["position"], strict=True)) == {
        commit: number for number, commit in enumerate(hashes, 1)
    }
    assert lab.results(matrix=True).loc["lib"].index.tolist() == hashes


@pytest.mark.slow
@pytest.mark.soak
def test_a_package_in_a_folder_of_a_blobless_clone(lab, repository):
    def commit(subject, code):
        write(repository.folder, project(lab, "tool") | {"inner/README": ""})
        write(repository.folder / "inner", project(lab, "lib", code, requires=()))
        for folder, name in [("", "tool"), ("inner", "lib")]:
            cfg = f"[metadata]\nname = {name}\n# {subject}"
            write(repository.folder / folder, {"setup.cfg": cfg})
        return repository.commit(subject)

    good, culprit, _ = commit("Move it", GOOD), commit("Break it", BUG), commit("Go on", BUG)
    repository.git("config", "uploadpack.allowFilter", "true")
    clone = lab.folder / "partial"
    repository.git("clone", "-q", "--filter=blob:none", repository.folder.as_uri(), str(clone))
    before, repository.folder = sorted(clone.rglob("*")), clone
    assert bisect(lab, repository, good=good).first_bad == culprit
    assert sorted(clone.rglob("*")) == before


@pytest.mark.slow
@pytest.mark.soak
def test_each_commit_gets_its_own_state_of_a_submodule(lab, repository):
    inner = Repository(lab.folder / "inner")
    write(inner.folder, {"__init__.py": GOOD})
    inner.commit("Start")
    write(repository.folder, project(lab, "lib", "from lib.core import work", requires=()))
    local = ("-c", "protocol.file.allow=always", "submodule", "--quiet")
    repository.git(*local, "add", "../inner", "src/lib/core")
    good = repository.commit("Add the core")
    write(inner.folder, {"__init__.py": BUG})
    inner.commit("Break it")
    repository.git(*local, "update", "--remote")
    culprit = repository.commit("Update the core")
    repository.commit("Go on")
    assert lab.bisect(lab.script(), repo=repository.folder.as_uri(), good=good).first_bad == culprit


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("option", ["fix", "fix_only"])
def test_a_fix_is_followed_into_its_merge(lab, repository, option):
    bad = repository.commit("Break it", BUG)
    repository.git("checkout", "--quiet", "-b", "feature")
    repository.commit("Prepare")
    fixed = repository.commit("Mend it", GOOD)
    repository.commit("Polish")
    merge(repository, "feature", GOOD)
    result = bisect(lab, repository, bad=bad, **{option: True})
    assert (result.first_fixed, result.to_dict()["fix_commit"]["subject"]) == (fixed, "Mend it")
    assert (result.status, result.first_bad) == (
        ("found", bad) if option == "fix" else ("fixed", None)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("letters", "status", "code"),
    [("BB.", "fixed", 0), ("BB", "not-fixed", 0), ("..", "not-reproduced", 3)],
)
def test_the_fix_alone_among_releases(lab, cli, letters, status, code):
    lab.history(letters)
    got, out, _ = cli("bisect", lab.script(), "--fix-only", "--bad=1.0.0", "--json", *lab.flags)
    assert (got, json.loads(out)["status"]) == (code, status)
