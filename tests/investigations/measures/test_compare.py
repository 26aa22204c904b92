"""`--compare` on scripts that assert nothing."""

import json
import re
import shlex

import pytest

import firstbad
from support.repository import Repository

PRINTS = "import lib\nlib.work()"
TRAINS = "import lib\nfor step in range(4):\n    print(f'step {step} loss {lib.loss(step)}')"


def prints(*lines):
    return "import os, random, sys, time\ndef work():\n" + "".join(f"    {one}\n" for one in lines)


def bisect(lab, letters, compare, body=PRINTS, options=(), **behaviours):
    lab.history(letters, **behaviours)
    script = lab.script(body, good="1.0.0", bad=f"1.0.{len(letters) - 1}")
    return lab.bisect(script, compare=compare, **dict(options))


NOISE = (
    "print(time.strftime('%Y-%m-%d %H:%M:%S'), time.time(), object(), os.getcwd(), __file__)",
    "print('lib', VERSION, 'pid', os.getpid(), f'took {random.random():.3f}s')",
    "print(f'{random.randrange(99)}%|###  | 3/9 [00:01<00:02, 3.1it/s]')",
    "print(f'{VERSION} is deprecated in', 'x' * int(VERSION[-1]), file=sys.stderr)",
)


@pytest.mark.slow
def test_output_is_compared_without_what_differs_from_run_to_run(lab):
    line = "print('run', ''.join(random.choices('abcdefgh', k=12)), 'gives', {})"
    sides = {letter: prints(*NOISE, line.format(n)) for letter, n in (("a", 41), ("b", 42))}
    result = bisect(lab, "aaabba", "output", options={"bad": "1.0.4", "fix": True}, **sides)
    assert (result.first_bad, result.first_fixed) == ("1.0.3", "1.0.5")
    assert (result.measure.good[-2:], result.measure.bad[-2:]) == ("41", "42")


@pytest.mark.slow
@pytest.mark.soak
def test_identical_releases_are_never_blamed(lab):
    lab.history("aaa", a=prints(*NOISE, "print('total', 7, {'x', 'y'})", "print('loss 0.5')"))
    script = lab.script(good="1.0.0", bad="1.0.2")
    for measure in ("output", "loss", "memory"):
        assert lab.bisect(script, compare=measure).status == "not-reproduced", measure


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("print('a'); print('b')", "print('b'); print('a')"),
        ("print('yes')", "print('no')"),
        ("print('a'); print(); print('b')", "print('a'); print('b')"),
        ("pass", "os.system('echo new')"),
        ("print(10**20)", "print(10**20 + 1)"),
        ("print('2020-01-01 03:00')", "print('2020-01-02 03:00')"),
        ("print('x', 1, file=sys.stderr)", "print('x', 2, file=sys.stderr)"),
    ],
)
def test_each_kind_of_change_in_the_output_counts(lab, before, after):
    assert bisect(lab, "ab", "output", a=prints(before), b=prints(after)).first_bad == "1.0.1"


@pytest.mark.slow
@pytest.mark.soak
def test_what_a_shell_line_filters_out_is_not_compared(lab):
    lines = {"a": (1, 1), "b": (2, 1), "c": (2, 2)}
    lab.history("abc", **{k: prints(f"print({x}); print({y})") for k, (x, y) in lines.items()})
    lab.script()
    line = {"command": "python bug.py | tail -n 1", "compare": "output", "package": "lib"}
    assert lab.bisect(None, good="1.0.0", **line).first_bad == "1.0.2"


def test_rounding_is_no_change_unless_the_tolerance_says_so(lab):
    sides = {"a": "def loss(n): return 1 / 3", "b": "def loss(n): return 1 / 3 + 1e-9"}
    assert bisect(lab, "ab", "loss", TRAINS, **sides).status == "not-reproduced"
    assert lab.bisect("bug.py", compare="loss", tolerance=0).first_bad == "1.0.1"


@pytest.mark.slow
@pytest.mark.soak
def test_nan_is_a_value_and_the_json_stays_json(lab, cli):
    sides = {"a": "def loss(n): return 0.5", "b": "def loss(n): return 0.5 if n < 2 else 'nan'"}
    lab.history("aab", **sides)
    script = lab.script(TRAINS, good="1.0.0", compare="loss")
    code, out, _ = cli("bisect", script, *lab.flags, "--json")
    measure = json.loads(out, parse_constant=pytest.fail)["measure"]
    assert (code, measure["good"], measure["bad"], measure["step"]) == (0, 0.5, "nan", 3)
    assert "| 3 | 0.5 | none |" in firstbad.report(script, home=lab.home)


@pytest.mark.slow
@pytest.mark.soak
def test_the_first_of_two_changes_in_a_series_is_first_bad_and_both_are_named(lab):
    sides = {k: f"def loss(n): return {v}" for k, v in {"a": 4.0, "b": 3.99, "c": 3.0}.items()}
    result = bisect(lab, "aabbcc", "loss", TRAINS, **sides)
    assert result.first_bad == "1.0.2"
    assert result.message.endswith("2 steps: 1% in 1.0.2, 99% in 1.0.4.")


@pytest.mark.slow
@pytest.mark.soak
def test_a_change_that_was_taken_back_is_not_blamed(lab):
    sides = {k: f"def loss(n): return {v}" for k, v in {"a": 4.0, "b": 3.5, "c": 3.0}.items()}
    result = bisect(lab, "abbbbac", "loss", TRAINS, **sides)
    assert (result.first_bad, result.shares) == ("1.0.6", ())


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("measure", ["loss", "output"])
def test_without_a_seed_nothing_is_blamed(lab, measure):
    body = "import lib\nprint('loss', lib.loss())"
    result = bisect(lab, "aa", measure, body, a="from random import random as loss")
    assert result.status == "inconclusive" and "seed" in result.message


@pytest.mark.slow
@pytest.mark.soak
def test_a_change_far_above_the_noise_needs_no_seed(lab):
    noisy = "from random import gauss\ndef loss(n): return gauss({}, 0.01)"
    result = bisect(lab, "aab", "loss", TRAINS, a=noisy.format(0.3), b=noisy.format(2))
    assert result.first_bad == "1.0.2"


def test_each_rank_has_its_own_series(lab):
    loss = "import os\ndef loss(n): return 0.5 + {} * int(os.environ['RANK'])"
    sides = {"a": loss.format(0), "b": loss.format(1)}
    result = bisect(lab, "ab", "loss", TRAINS, {"ranks": 2}, **sides)
    assert (result.first_bad, result.measure.rank) == ("1.0.1", 1)


def test_a_release_that_crashes_or_lacks_the_series_widens_the_answer(lab):
    sides = {"a": prints("print('loss 1.5')"), "b": prints("print('loss 2.5')")}
    result = bisect(lab, "aB.b", "loss", **sides)
    assert (result.status, result.candidates) == ("range", ("1.0.1", "1.0.2", "1.0.3"))


def test_a_measure_that_the_run_lacks_is_bad_input(lab):
    with pytest.raises(firstbad.BadInput, match=r"has no los on lib 1\.0\.0.*Did you mean loss"):
        bisect(lab, "aa", "los", TRAINS, a="def loss(n): return 0.5")
    with pytest.raises(firstbad.BadInput, match="needs --good"):
        lab.bisect(lab.script(), compare="time")


@pytest.mark.slow
@pytest.mark.soak
def test_a_slowdown_is_told_from_a_slower_import(lab):
    code = "import time\ntime.sleep({})\ndef work(): time.sleep({})"
    sides = {"a": code.format(0, 0), "b": code.format(0.15, 0), "c": code.format(0.15, 0.2)}
    result = bisect(lab, "abc", "time", **sides)
    assert (result.first_bad, result.measure.unit, result.confidence) == ("1.0.2", "s", 0.95)
    again = lab.bisect("bug.py", compare="time", bad="1.0.1")
    assert again.status == "not-reproduced"
    assert not any(probe.cached for probe in again.probes if probe.role == "measure")


@pytest.mark.slow
@pytest.mark.soak
def test_memory_is_that_of_the_whole_tree(lab):
    child = "import subprocess, sys\ndef work(): subprocess.run([sys.executable, '-c', {!r}])"
    sides = {"a": child.format("pass"), "b": child.format("b'x' * 200_000_000")}
    result = bisect(lab, "ab", "memory", **sides)
    assert result.first_bad == "1.0.1" and 2e8 < result.measure.bad < 2.6e8


@pytest.mark.slow
@pytest.mark.soak
def test_a_companion_gets_the_blame_for_its_own_change(lab):
    lab.history("aaa", a="from dep import work")
    lab.index.add("dep", "1", prints("print(1)"))
    lab.index.add("dep", "2", prints("print(2)"), day=15)
    script = lab.script(dependencies=["lib", "dep"], good="1.0.0", compare="output")
    assert lab.bisect(script).status == "companion"
    found = firstbad.culprit(script, good="2024-01-05", bad="2024-02-05", **lab.options)
    assert [(one.package, one.first_bad) for one in found.culprits] == [("dep", "2")]
    assert (found.measure.good, found.measure.bad) == ("1", "2")


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(("shared", "status"), [(True, "control-failed"), (False, "found")])
def test_the_control_is_compared_with_the_references_control(lab, shared, status):
    after = f"print(2 if {shared} or not sys.argv[1:] else 1, sys.argv[1:])"
    sides = {"a": prints("print(1, sys.argv[1:])"), "b": prints(after)}
    assert bisect(lab, "ab", "output", options={"control": "--off"}, **sides).status == status


@pytest.mark.slow
@pytest.mark.soak
def test_commits_are_compared_also_inside_a_merged_branch(lab):
    repository = Repository(lab.folder / "upstream")
    start = repository.commit("Start", prints("print(1)"))
    repository.git("checkout", "--quiet", "-b", "feature")
    repository.commit("Prepare")
    guilty = repository.commit("Change it", prints("print(2)"))
    repository.git("checkout", "--quiet", "main")
    repository.commit("Meanwhile")
    repository.git("merge", "--quiet", "--no-ff", "feature", "--message", "Merge")
    result = lab.bisect(lab.script(), repo=repository.folder, good=start, compare="output")
    assert (result.first_bad, result.measure.bad) == (guilty, "2")


@pytest.mark.slow
@pytest.mark.soak
def test_sweep_and_qualify_take_their_own_reference(lab):
    lab.history("abba", a=prints("print('score 0.5')"), b=prints("print('score 0.25')"))
    script = lab.script(compare="score")
    swept = lab.sweep(script)
    assert swept.affected == {"bug": [("1.0.1", "1.0.2")]} and swept.measure.bad == 0.25
    rows = [firstbad.qualify(f"lib==1.0.{n}", script, **lab.options).rows[0] for n in (1, 2)]
    assert [(row.change, row.measure.good) for row in rows] == [
        ("regressed", 0.5),
        ("unchanged", 0.25),
    ]


def test_a_candidate_that_takes_less_qualifies(lab):
    lab.history("ab", a=prints("b'x' * 100_000_000"), b=prints("pass"))
    result = firstbad.qualify("lib==1.0.1", lab.script(), compare="memory", **lab.options)
    assert result.status == "qualified"


@pytest.mark.slow
@pytest.mark.soak
def test_a_plain_bisection_lists_the_differences_with_commands_that_work(lab, cli):
    lab.history("aab", a=prints("print('loss 1.5')"), b=prints("print('loss 2.5')"))
    code, out, _ = cli("bisect", lab.script(), "--good", "1.0.0", "--bad", "1.0.2", *lab.flags)
    assert code == 3 and "not-reproduced" in out and "1.5 -> 2.5" in out
    line = re.search(r"firstbad (bisect .* --compare loss.*)", out)[1]
    code, out, _ = cli(*shlex.split(line))
    assert code == 0 and "1.0.2 is the first bad one" in out and "they part at 1" in out
    page = firstbad.report("bug.py", "html", home=lab.home)
    assert page.count("data:image/svg+xml") == 2
    assert "firstbad diff bug.py --good 1.0.1 --bad 1.0.2" in firstbad.report(
        "bug.py", home=lab.home
    )


@pytest.mark.slow
@pytest.mark.soak
def test_diff_names_the_function_that_grew_and_the_line_that_allocates(lab):
    code = "import time\ndef wait(): time.sleep({})\ndef fill(): return b'x' * {}\n"
    code += "def work(): wait(); fill()"
    lab.history("ab", a=code.format(0, 1), b=code.format(0.2, 100_000_000))
    result = firstbad.diff(lab.script(), good="1.0.0", bad="1.0.1", html="d.html", **lab.options)
    assert {one.name for one in result.differences} == {"time", "memory"}
    leads = {one.measure: one.function for one in reversed(result.leads)}
    assert leads == {"time": "wait", "memory": "fill"}
    assert result.to_dict()["first_divergence"] is None
    assert "wait in lib/__init__.py" in (lab.folder / "d.html").read_text()


def test_diff_takes_environments_and_shows_a_failure(lab):
    lab.history(".B")
    (lab.folder / "old.txt").write_text("lib==1.0.0\n")
    result = firstbad.diff(lab.script(), good="old.txt", bad="2024-02-01", **lab.options)
    assert [(m.name, m.bad) for m in result.differences] == [("outcome", "ValueError: the bug")]
