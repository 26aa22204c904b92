import json
from xml.etree import ElementTree

import pytest

import firstbad
from firstbad import BadInput
from support.index import wheel
from support.lab import BEHAVIOURS
from support.repository import Repository, source_tree


def qualify(lab, candidate, *scripts, **options):
    scripts = scripts or [lab.script(expect="the bug")]
    return firstbad.qualify(candidate, *scripts, **lab.options | options)


@pytest.mark.parametrize(
    ("letters", "change", "status", "code"),
    [
        ("..", "unchanged", "qualified", 0),
        (".B", "regressed", "regressed", 1),
        (".x", "broke", "regressed", 1),
        ("B.", "fixed", "qualified", 0),
        ("BB", "still-failing", "qualified", 0),
        ("xB", "untestable", "inconclusive", 3),
        (".s", "untestable", "inconclusive", 3),
        (".u", "untestable", "inconclusive", 3),
    ],
)
def test_each_change(lab, cli, letters, change, status, code):
    lab.history(letters)
    got, out, _ = cli("qualify", "lib==1.0.1", lab.script(expect="the bug"), "--json", *lab.flags)
    answer = json.loads(out)
    (row,) = answer["rows"]
    assert (got, answer["status"], row["repro"], row["change"]) == (code, status, "bug", change)
    repeats = [probe["version"] for probe in answer["probes"] if probe["role"] == "repeat"]
    assert repeats == ["1.0.1", "1.0.0"] * (change in ("regressed", "broke", "fixed"))


def test_both_sides_get_the_candidates_companions_and_no_hold(lab):
    lab.index.add("lib", "1", requires=["narrow<2"])
    lab.index.add("lib", "2rc1", day=10, requires=["narrow"])
    for name in ("dep", "narrow"):
        for version, day in [("1", 0), ("2", 5), ("3", 50)]:
            lab.index.add(name, version, day=day)
    script = lab.script("pass", dependencies=["lib", "dep"], hold=["dep==1"])
    (row,) = qualify(lab, "lib>=2rc1", script).rows
    assert row.candidate.locked.versions == {"lib": "2rc1", "dep": "2", "narrow": "2"}
    assert row.baseline.locked.versions == {"lib": "1", "dep": "2", "narrow": "1"}


def test_a_candidate_that_comes_along_is_taken_back_in_the_baseline(lab):
    lab.history("..")
    lab.index.add("dep", "1")
    lab.index.add("dep", "2rc1", "raise ValueError('the bug')", day=500)
    script = lab.script("import dep", dependencies=["lib", "dep"], expect="the bug")
    result = qualify(lab, "lib==1.0.1", script, along=["dep==2rc1"])
    assert (result.status, result.baseline) == ("regressed", "lib 1.0.0 with dep 1")


@pytest.mark.usefixtures("writable")
def test_a_change_that_does_not_show_again_is_not_reported(lab):
    once = f"import os\ndef work():\n    os.mkdir('{lab.folder}/1') or 1 / 0"
    once = once.replace("os.mkdir", f"os.path.exists('{lab.folder}/1') or os.mkdir")
    lab.history(".F", F=once)
    (row,) = qualify(lab, "lib==1.0.1").rows
    assert (row.change, row.flaky) == ("untestable", True)


@pytest.mark.slow
def test_wheels_and_folders_are_known_by_content(lab):
    lab.history(".")
    name = wheel("lib", "2.0.0")[0]
    for make in (
        lambda code: (lab.folder / name).write_bytes(wheel("lib", "2.0.0", code)[1]) and name,
        lambda code: source_tree(lab.folder / "src", code + " # in a folder"),
    ):
        seen = []
        for letter in ".BB":
            (row,) = qualify(lab, make(BEHAVIOURS[letter])).rows
            seen.append((row.change, row.candidate.cached))
        assert seen == [("unchanged", False), ("regressed", False), ("regressed", True)]
    assert {path.name for path in (lab.folder / "src").iterdir()} == {
        "backend.py",
        "pyproject.toml",
    }


def test_its_own_reports_do_not_change_a_folders_identity(lab):
    lab.history(".")
    folder = source_tree(lab.folder / "src", BEHAVIOURS["."])
    junit = lab.folder / "src" / "qualify.xml"
    rows = [qualify(lab, folder, junit=junit).rows[0] for _ in range(2)]
    assert [row.candidate.cached for row in rows] == [False, True]


def test_a_git_url(lab):
    lab.history(".")
    repository = Repository(lab.folder / "repo")
    repository.commit("Good", BEHAVIOURS["."])
    repository.git("tag", "v2")
    repository.commit("Bad", BEHAVIOURS["B"])
    url = f"git+{repository.folder.as_uri()}"
    assert qualify(lab, url).status == "regressed"
    assert qualify(lab, f"lib @ {url}@v2").status == "qualified"
    assert qualify(lab, repository.folder).status == "regressed"
    with pytest.raises(BadInput, match="no branch, tag or commit v3"):
        qualify(lab, f"{url}@v3")


def test_a_folder_that_does_not_build_is_inconclusive_and_red_in_junit(lab):
    folder = source_tree(lab.folder / "src", "", check="raise RuntimeError('no rust')")
    result = qualify(lab, folder, junit="out.xml")
    assert (result.status, "does not build" in result.summary) == ("inconclusive", True)
    assert ElementTree.parse("out.xml").find("testsuite").get("errors") == "1"


def test_the_documents_count_untestable_rows_and_keep_text_as_text(lab):
    lab.history(".B", B="def work(): raise ValueError('the bug ]]> <b> \\0 \\x1b[1m /home/mhuang')")
    lab.script(expect="the bug")
    lab.script("pass", name="fine")
    lab.script("raise SystemExit(125)", name="gpu_only")
    files = {"junit": "out/q.xml", "markdown": "out/q.md", "html": "out/q.html"}
    result = qualify(lab, "lib", lab.folder, **files)
    assert result.summary == "lib 1.0.1 against lib 1.0.0: 1 regressed, 1 unchanged, 1 untestable."
    suite = ElementTree.parse(files["junit"]).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert "the bug ]]> <b>" in suite.find("testcase[@name='bug']/failure").text
    texts = {name: (lab.folder / path).read_text() for name, path in files.items()}
    assert "1 untestable" in texts["markdown"] and "&lt;b&gt;" in texts["html"]
    assert not any("mhuang" in text for text in texts.values())


@pytest.mark.parametrize(
    ("candidate", "options", "message"),
    [
        ("lib 1.0", {}, "is not a requirement"),
        ("lib==7", {}, "no release 7"),
        ("lib==1.0.0", {}, "Pass --baseline"),
        ("gone-1-py3-none-any.whl", {}, "no file"),
        ("lib", {"baseline": "0.1"}, "--baseline: lib has no release"),
        ("lib", {"junit": "bug.py/out.xml"}, "Cannot write"),
    ],
)
def test_bad_input(lab, candidate, options, message):
    lab.history("..")
    with pytest.raises(BadInput, match=message):
        qualify(lab, candidate, **options)
    assert lab.results().empty


def test_a_package_that_the_catalogue_does_not_use_needs_repros(lab):
    lab.history("..")
    with pytest.raises(BadInput, match="No repro in the catalogue depends on lib"):
        firstbad.qualify("lib", **lab.options)


WORSE = {
    "I": "from os import nope",
    "T": "import threading\ndef work(): threading.Thread(target=lambda: 1 / 0).start()",
}


@pytest.mark.parametrize(
    ("letters", "expect", "change", "detail"),
    [
        ("BI", [], "broke", "ImportError"),
        ("Bx", [], "broke", "KeyError"),
        ("Bx", ["the bug"], "broke", "KeyError"),
        ("xI", ["the bug"], "broke", "ImportError"),
        (".T", [], "broke", "ZeroDivisionError"),
        ("TT", [], "unchanged", ""),
        ("BB", [], "still-failing", "ValueError"),
    ],
)
def test_a_failure_that_only_the_candidate_has_disqualifies_it(
    lab, letters, expect, change, detail
):
    lab.history(letters, **WORSE)
    (row,) = qualify(lab, "lib==1.0.1", lab.script(expect=expect)).rows
    assert (row.change, (row.detail or "").partition(":")[0]) == (change, detail)


@pytest.mark.parametrize(
    ("requires", "change"), [("dep>=2", "regressed"), ("dep", "still-failing")]
)
def test_a_broken_dependency_counts_only_if_the_candidate_requires_it(lab, requires, change):
    lab.index.add("dep", "1", BEHAVIOURS["."])
    lab.index.add("dep", "2", BEHAVIOURS["B"], day=15)
    lab.index.add("lib", "1", "from dep import work", day=10, requires=["dep"])
    lab.index.add("lib", "2", "from dep import work", day=20, requires=[requires])
    assert qualify(lab, "lib==2").rows[0].change == change


def test_a_row_that_the_candidate_made_untestable_leaves_it_inconclusive(lab):
    lab.index.add("lib", "1")
    lab.index.add("lib", "2", day=10, requires=["gone; extra == 'gpu'"])
    fine, extra = lab.script("pass"), lab.script("pass", name="gpu", dependencies=["lib[gpu]"])
    result = qualify(lab, "lib==2", fine, extra)
    assert (result.status, result.summary[-23:]) == ("inconclusive", "It may be worse in gpu.")


SUITE = """
    import lib, unittest
    class T(unittest.TestCase):
        def test_old(self): check(1)
        def test_new(self): check(lib.VERSION == "1.0.1")
    unittest.main()
"""


@pytest.mark.parametrize(
    ("check", "status", "detail"),
    [
        ("assert not wrong", "regressed", "AssertionError"),
        ("wrong is True and unittest.TestCase().skipTest('')", "inconclusive", "no longer runs 1"),
    ],
)
def test_a_test_that_no_longer_passes_is_seen_beside_one_that_never_did(lab, check, status, detail):
    lab.history("..")
    result = qualify(lab, "lib==1.0.1", lab.script(f"    def check(wrong): {check}{SUITE}"))
    assert (result.status, result.rows[0].detail[: len(detail)]) == (status, detail)


def test_a_candidate_that_cannot_be_imported_is_seen_though_the_script_goes_on(lab):
    lab.history(".I", **WORSE)
    (row,) = qualify(
        lab, "lib==1.0.1", lab.script("try: import lib\nexcept ImportError: pass")
    ).rows
    assert (row.change, row.detail) == ("broke", "ImportError: lib could not be imported")


def test_a_run_that_imported_other_code_qualifies_nothing(lab):
    lab.history("..")
    (lab.folder / "lib.py").touch()
    body = "import subprocess, sys\nsubprocess.check_call([sys.executable, '-c', 'import lib'])"
    shadowed = lab.script(body, name="shadowed", files=["lib.py"])
    assert qualify(lab, "lib==1.0.1", lab.script(), shadowed).status == "inconclusive"
