"""What a team sees of qualify and diff: measures, names, the table and reports."""

import json
from xml.etree import ElementTree

import pytest

import firstbad
from firstbad import BadInput
from firstbad.commands.inputs.lines.command import SHELL_LINE
from firstbad.commands.inputs.lines.names import name_of_command
from support.suites import UNITTEST, project, suite, write

slow = pytest.mark.slow
PRINTS = "def work(): print('score {}'); print('loss {}')"


def qualify(lab, *scripts, **options):
    return firstbad.qualify("lib==1.0.1", *scripts, **lab.options | options)


def matrix(lab):
    return lab.results(matrix=True).loc[("lib", "1.0.1")].to_dict()


@pytest.fixture
def app(lab, monkeypatch):
    files = {
        "train.py": "import lib, sys\nsys.argv[1:] and lib.work()",
        "job.sh": "python train.py 1",
    }
    monkeypatch.chdir(write(lab.folder / "app", files))
    return lab.folder / "app"


@slow
@pytest.mark.parametrize(
    "names", [["score", "loss"], pytest.param(["loss", "score"], marks=pytest.mark.soak)]
)
def test_every_measure_is_judged_and_reaches_the_table(lab, names):
    lab.history("ab", a=PRINTS.format(0.5, 1.5), b=PRINTS.format(0.25, 1.5))
    result = qualify(lab, lab.script(), compare=names)
    found = {one.name: (one.change, one.measure.bad) for one in result.rows[0].compared}
    assert found == {"score": ("regressed", 0.25), "loss": ("unchanged", 1.5)}
    assert (result.status, result.measure.name) == ("regressed", "score")
    assert matrix(lab) == {"bug": "fail"}


def test_a_pass_shows_its_numbers_everywhere(lab, cli):
    lab.history("aa", a=PRINTS.format(0.625, 1.375))
    files = {name: lab.folder / f"q.{name}" for name in ("junit", "markdown", "html")}
    flags = ["--compare=score", "--compare=loss", *(f"--{n}={p}" for n, p in files.items())]
    code, out, _ = cli("qualify", "lib==1.0.1", lab.script(), *flags, *lab.flags)
    texts = [out, *(path.read_text() for path in files.values())]
    texts += [firstbad.report("bug.py", form, home=lab.home) for form in ("md", "html")]
    assert code == 0
    assert [(text.count("0.625"), text.count("1.375")) for text in texts] == [(2, 2)] * 6
    said = ElementTree.parse(files["junit"]).findtext(".//testcase/system-out")
    assert said.startswith("score: 0.625 -> 0.625") and said.endswith("unchanged")


def test_a_measure_that_the_repro_lacks_leaves_it_inconclusive(lab):
    lab.history("aa", a=PRINTS.format(0.5, 1.5))
    result = qualify(lab, lab.script(), compare=["score", "los"])
    assert result.status == "inconclusive" and "Did you mean loss?" in result.summary


def test_a_suite_with_an_old_failure_does_not_drop_its_measure(lab, app):
    lab.history("..")
    write(app, {"test_it.py": suite(a="pass", b="self.fail()")})
    result = qualify(lab, command=UNITTEST, compare="memory")
    assert result.status == "inconclusive" and "its memory was not compared" in result.summary


@pytest.mark.parametrize(
    "words", [["bisect"], ["sweep", "--versions=all"], ["run", "--version=1.0.0"], ["why"]]
)
def test_a_command_that_follows_one_measure_refuses_two(lab, cli, words):
    code, _, err = cli(*words, lab.script(), "--compare=loss", "--compare=memory", *lab.flags)
    assert code == 2 and "--compare names loss and memory, but only one" in err


@slow
def test_a_project_that_pins_the_package_is_compared_with_its_pin(lab, app):
    lab.history(".BB")
    write(app, project(lab, "app", requires=["lib==1.0.0"]))
    result = firstbad.qualify("lib==1.0.2", along=["."], command="bash job.sh", **lab.options)
    assert (result.status, result.baseline) == ("regressed", "lib 1.0.0")
    assert "lib==1.0.0, which rules out 1.0.2. That cap is lifted." in result.warnings[0]


@slow
def test_a_pin_among_a_commands_requirements_is_its_baseline(lab, app):
    lab.history(".BB")
    write(app, {"pins.txt": "lib==1.0.0"})
    options = {"requirements": "pins.txt", "command": "bash job.sh", **lab.options}
    assert firstbad.qualify("lib==1.0.2", **options).baseline == "lib 1.0.0"


def test_a_verdict_is_in_the_table_though_the_candidate_exits_0(lab):
    thread = "import threading\ndef work(): threading.Thread(target=lambda: 1 / 0).start()"
    lab.history(".T", T=thread)
    assert qualify(lab, lab.script()).status == "regressed"
    table = lab.results().query("version == '1.0.1'")[["outcome", "change", "baseline"]]
    assert table.drop_duplicates().values.tolist() == [["pass", "broke", "1.0.0"]]
    assert matrix(lab) == {"bug": "other"}


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["pytest"], "pytest"),
        (["pytest", "-q", "tests/unit"], "pytest -q tests/unit"),
        (["./tools/run.sh", "fast"], "run fast"),
        ([*SHELL_LINE, "python a.py &&\n  python b.py", "bash"], "python a.py && python b.py"),
        (["bash", "job.sh", "--password", "hunter2!"], "bash job.sh --password '$PASSWORD'"),
        ([*SHELL_LINE, "API_TOKEN=hunter22 make | tee", "bash"], "API_TOKEN=$API_TOKEN make | tee"),
    ],
)
def test_a_command_is_named_by_its_line_without_its_secrets(words, name):
    assert name_of_command(words, None) == name


def test_long_lines_get_short_names_that_differ():
    names = {name_of_command(["pytest", "x" * 100, last], None) for last in "ab"}
    assert [len(name) for name in names] == [60, 60]


@slow
def test_commands_are_told_apart_and_found_by_their_programs(lab, app):
    lab.history(".B")
    qualify(lab, command="python train.py --all")
    assert matrix(lab) == {"train": "fail"}
    qualify(lab, command="python train.py")
    assert qualify(lab, command="bash job.sh").rows[0].repro == "bash job.sh"
    assert matrix(lab) == {"bash job.sh": "fail", "python train.py --all": "fail", "train": "pass"}
    for given in ("bash", "bash job.sh", "job.sh"):
        assert {*lab.results(repro=given)["repro"]} == {"bash job.sh"}
        assert "`bash job.sh` regressed" in firstbad.report(given, home=lab.home)
    assert {*lab.results(repro="train.py")["repro"]} == {"train", "python train.py --all"}
    for given in ("train", "train.py"):
        assert "lib 1.0.1: qualified" in firstbad.report(given, home=lab.home)


def test_report_suggests_no_script_that_has_no_answer(lab, app):
    for given in ("train", "train.py"):
        with pytest.raises(BadInput, match=r"No answer for train.* `firstbad bisect train.py`"):
            firstbad.report(given, home=lab.home)
    with pytest.raises(BadInput, match=r"name of an answer in \S+$"):
        firstbad.report("trian", home=lab.home)


@slow
def test_report_follows_diff_unless_a_bisection_has_explained_it(lab, cli):
    lab.history("..B")
    script = lab.script()
    firstbad.diff(script, good="1.0.0", bad="1.0.2", **lab.options)
    for form in ("md", "html"):
        text = firstbad.report(script, form, home=lab.home)
        assert "1.0.0 against 1.0.2" in text and "ValueError: the bug" in text
    with pytest.raises(BadInput, match="only an answer of `diff`"):
        firstbad.bundle(script, "bundle", **lab.options)
    lab.bisect(script)
    firstbad.diff(script, good="1.0.1", bad="1.0.2", **lab.options)
    assert "regression in lib 1.0.2" in firstbad.report(script, home=lab.home)
    qualify(lab, script)
    code, out, _ = cli("report", script, "--json", f"--home={lab.home}")
    assert code == 0 and "lib 1.0.1: qualified" in json.loads(out)["report"]


@slow
@pytest.mark.soak
def test_diff_judges_a_measure_that_it_would_not_have_chosen(lab):
    lab.history("ab", a="def work(): print('speed 900')", b="def work(): print('speed 300')")
    ends = {"good": "1.0.0", "bad": "1.0.1", **lab.options}
    result = firstbad.diff(lab.script(), compare=["output", "speed"], **ends)
    assert "speed" in [one.name for one in result.differences]
    assert "900" in firstbad.report("bug", home=lab.home)
    with pytest.raises(BadInput, match="bug has no loss"):
        firstbad.diff(lab.script(), compare="loss", **ends)
