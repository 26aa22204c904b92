import json
import os
import textwrap

import pytest

import firstbad
from firstbad import BadInput
from firstbad.commands.parts.claim import claimed
from firstbad.investigations.shrinking.code import Code
from firstbad.investigations.shrinking.data import Json, Lines
from firstbad.investigations.shrinking.outline import Outline
from firstbad.search.reduce import Cut, after_failing, next_group

ENDS = {"good": "1.0.0", "bad": "1.0.1"}
# The bug needs a mode and three rows. Without those, the bad release fails in another way.
GOOD = "def work(rows=(), mode=None, **more): return len(rows)"
BAD = """
def work(rows=(), mode=None, **more):
    if mode != "fast": raise KeyError("no mode")
    if len(rows) >= 3: raise ValueError("the bug")
"""
SCRIPT = '''
"""Work must work."""
import json
import lib
import extra


def unused(x):
    return json.dumps(x)


# The data
rows = list(range(100))
print("starting")
with open("log.txt", "w") as log:
    lib.work(
        rows,
        verbose=True,
        mode="fast",
        retries=3,
    )
print("done")
'''


@pytest.fixture
def two(lab):
    lab.history(".B", **{".": GOOD, "B": BAD})
    lab.index.add("extra", "1")


def shrink(lab, script, **options):
    return firstbad.shrink(script, **lab.options | {"out": "small"} | options)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


@pytest.mark.slow
def test_a_script_that_declared_nothing_gets_what_it_imports(lab):
    lab.history(".B")
    lab.index.add("front", "1", "from lib import work", requires=["lib"])
    (lab.folder / "job.py").write_text("import front\nprint('starting')\nfront.work()\n")
    (lab.folder / "bad.txt").write_text("front==1\nlib==1.0.1\n")
    assert firstbad.why("job.py", bad="bad.txt", **lab.options).status == "found"
    assert shrink(lab, "job.py").status == "shrunk"
    assert lab.bisect("small/job.py", rerun=True).first_bad == "1.0.1"


@pytest.mark.slow
def test_a_script_loses_all_but_its_bug_and_the_result_runs_with_no_flag(lab, two):
    script = lab.script(SCRIPT, dependencies=["lib", "extra"], ranks=3, env={"A": "1"}, args=["-v"])
    before = script.read_text()
    result = shrink(lab, script, **ENDS)
    assert (result.status, result.finished, script.read_text()) == ("shrunk", True, before)
    assert contents(lab.folder / "small") == {
        "bug.py": textwrap.dedent('''\
            # /// script
            # dependencies = ["lib"]
            #
            # [tool.firstbad]
            # package = "lib"
            # good = "1.0.0"
            # bad = "1.0.1"
            # ///
            """Work must work."""
            import lib

            # The data
            rows = list(range(3))
            lib.work(
                rows,
                mode="fast",
            )
            ''').replace("import lib\n\n", "import lib\n\n\n")
    }
    assert lab.bisect("small/bug.py").bad.error == "ValueError: the bug"


@pytest.mark.slow
@pytest.mark.soak
def test_a_project_loses_files_rows_keys_and_arguments(lab, two, monkeypatch):
    project = lab.folder / "project"
    files = {
        "train.py": "import json, sys, lib\nfrom data import load\n"
        "config = json.load(open(sys.argv[sys.argv.index('--config') + 1]))\n"
        "lib.work(load(), **config)\n",
        "data.py": "def load():\n    return open('data/rows.jsonl').readlines()\n"
        "def other():\n    pass\n",
        "config.json": json.dumps({"lr": 1, "mode": "fast", "more": {"a": 1}}, indent=2),
        "data/rows.jsonl": "".join(f'{{"n": {n}}}\n' for n in range(300)),
        "docs/notes.md": "Notes\n",
        "requirements.txt": "lib\nextra\n",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    monkeypatch.chdir(project)
    asked = {"command": "python train.py --lr 3 --config config.json", "package": "lib"}
    asked["requirements"] = "requirements.txt"
    lab.bisect(None, **asked, **ENDS)
    result = shrink(lab, None, **asked)
    small = contents(project / "small")
    assert {n: t for n, t in contents(project).items() if not n.startswith("small/")} == files
    assert small.keys() == files.keys() - {"docs/notes.md"}
    assert (json.loads(small["config.json"]), small["requirements.txt"]) == (
        {"mode": "fast"},
        "lib\n",
    )
    assert len(small["data/rows.jsonl"].splitlines()) == 3 and "other" not in small["data.py"]
    assert result.lines_after < 15 < 300 < result.lines_before
    made = firstbad.bundle("small/train.py", lab.folder / "bundle", **lab.options)
    assert made.verified and "python train.py --config config.json`" in made.report


@pytest.mark.slow
@pytest.mark.soak
def test_it_keeps_the_best_so_far_and_goes_on_where_it_stopped(lab, two):
    script = lab.script("import lib\nprint(1)\nx = 2\nlib.work([1, 2, 3], 'fast')")

    class Interrupt(firstbad.Listener):
        def notice(self, message):
            if message.startswith("Down to"):
                raise KeyboardInterrupt

    first = shrink(lab, script, budget=0.001, **ENDS)
    assert (first.finished, first.tries, first.lines_after) == (False, 0, 4)
    with pytest.raises(KeyboardInterrupt):
        shrink(lab, script, listener=Interrupt(), **ENDS)
    assert "print(1)" not in (lab.folder / "small" / "bug.py").read_text()
    done = shrink(lab, script, **ENDS)
    rows = len(lab.results())
    assert (done.finished, done.lines_after) == (True, 2)
    again = shrink(lab, script, budget=0.001, **ENDS)
    assert (again.tries, again.lines_after, len(lab.results())) == (done.tries, 2, rows)


def test_no_cut_lets_it_remove_the_users_files(lab, two):
    precious = lab.folder / "data" / "precious.txt"
    precious.parent.mkdir()
    precious.write_text("mine")
    os.utime(precious, (1, 1))
    body = f"""
        import lib, shutil
        place = {str(precious.parent)!r}
        place += "/scratch"
        lib.work([shutil.rmtree(place, True), 2, 3], "fast")
    """
    assert shrink(lab, lab.script(body), **ENDS).finished
    assert precious.read_text() == "mine"


def test_a_folder_with_anything_else_in_it_is_refused(lab, two):
    script = lab.script("import lib\nlib.work([1, 2, 3], 'fast')")
    shrink(lab, script, budget=0.001, **ENDS)
    (lab.folder / "small" / "bug.py").write_text("edited")
    for out, reason in [("small", "holds bug.py"), (".", "the program"), ("bug.py", "is a file")]:
        with pytest.raises(BadInput, match=reason):
            shrink(lab, script, out=out, **ENDS)
    with pytest.raises(BadInput, match="--budget"):
        shrink(lab, script, budget="soon", **ENDS)
    assert (lab.folder / "small" / "bug.py").read_text() == "edited"


@pytest.mark.parametrize(("letters", "status"), [("..", "not-reproduced"), ("BB", "no-good")])
def test_without_a_change_between_the_ends_nothing_is_written(lab, letters, status):
    lab.history(letters)
    result = shrink(lab, lab.script(), **ENDS)
    assert result.status == status and not (lab.folder / "small").exists()
    assert result.hint.next.startswith("firstbad why")


@pytest.mark.slow
@pytest.mark.soak
def test_a_changed_value_is_kept_too(lab):
    lab.history("ab", a="def work(): return 0.5", b="def work(): return 0.7")
    script = lab.script("import lib\nprint('lr=1')\nprint(f'loss={lib.work()}')", compare="loss")
    assert shrink(lab, script, **ENDS).lines_after == 2
    assert lab.bisect("small/bug.py").first_bad == "1.0.1"


def chain(length):
    return "v0 = 1\n" + "".join(f"v{n + 1} = dict(a=v{n}, b=[{n}, 2])\n" for n in range(length))


@pytest.mark.slow
@pytest.mark.soak
def test_thousands_of_lines_go_in_a_few_tries(lab):
    lab.history(".B")
    inner = textwrap.indent(f"{chain(2000)}lib.work()", "    ")
    result = shrink(lab, lab.script(f"import lib\n{chain(2000)}def f():\n{inner}\nf()"), **ENDS)
    assert (result.lines_after, result.finished) == (4, True) and result.tries < 5


@pytest.mark.slow
@pytest.mark.soak
def test_long_code_is_not_read_closely_where_that_would_outlast_the_budget(lab, monkeypatch):
    monkeypatch.delattr("firstbad.investigations.shrinking.code.Code.__init__")
    lab.history(".B")
    script = lab.script(f"import lib\nprint(1)\n{chain(12_000)}v12000 and lib.work()")
    result = shrink(lab, script, budget=35, **ENDS)
    assert (result.status, result.finished) == ("shrunk", False)


def test_a_folder_that_another_firstbad_writes_to_is_refused(lab):
    with claimed("small", "--out"), pytest.raises(BadInput, match="--out: another firstbad"):
        shrink(lab, lab.script(), **ENDS)


def test_an_outline_keeps_what_the_failing_line_needs_and_stays_valid():
    idle = "    a = 1; b = 2\n" * 40
    text = (
        f"import m, n\nimport o\n\n@o.x\ndef f(): pass\nif m.x:\n{idle}else:\n    m.fail()\nf()\n"
    )
    assert (
        cut(Outline(text, [48], ()), "") == "import m, n\nif m.x:\n    pass\nelse:\n    m.fail()\n"
    )
    assert "import o\n\n@o.x\ndef f" in cut(Outline(text, [48], ["f"]), "")


def cut(found, *words):
    keys = [one.key for one in found.offers.cuts if one.key.startswith(words)]
    assert len(keys) >= len(words)
    return found.without(keys)


@pytest.mark.parametrize(
    ("before", "words", "after"),
    [
        ("f(a=1, b=2, c=3)", ["c="], "f(a=1, b=2)"),
        ("f(a=1, b=2)", ["a=", "b="], "f()"),
        ("f(\n  a=1, b=2,\n  c=2,\n)", ["b="], "f(\n  a=1,\n  c=2,\n)"),
        ("x = {'a': 1, 'b': 2}\nf(x)", ["'a'"], "x = {'b': 2}\nf(x)"),
        ("from m import a, b\na()", ["b#"], "from m import a\na()"),
        ("a()\n\nb()\nc()\n", ["b()"], "a()\n\nc()\n"),
        ("try:\n  a()\nexcept E:\n  b()\n", ["unwrap"], "a()\n"),
        ("@a\n@b\ndef f(): pass\nf()", ["@a"], "@b\ndef f(): pass\nf()"),
        ("if x:\n  a()\n", ["a()"], "if x:\n  pass\n"),
        ("f(n=64, seed=64)", ["n 64 to 2#"], "f(n=2, seed=64)"),
    ],
)
def test_code_stays_as_a_person_would_write_it(before, words, after):
    assert cut(Code(before, (), ()), *words) == after


def test_what_is_in_use_or_checked_or_a_seed_is_not_offered():
    code = Code("import m\nx = m.f(seed=64)\nassert x == g(n=64)\n", [3], ())
    assert [one.key for one in code.offers.cuts] == ["seed=64#1"]


def test_configs_and_data_stay_valid():
    config = "a: 1\nb:\n  c: 2\n  d: [1,\n    2]\nsteps: 64\n"
    assert cut(Lines(config, ".yaml"), "d:", "steps: 64 to 2#") == "a: 1\nb:\n  c: 2\nsteps: 2\n"
    assert cut(Lines(config, ".yaml"), "b:") == "a: 1\nsteps: 64\n"
    assert cut(Lines("x,y\n1,2\n3,4\n", ".csv"), "") == "x,y\n"
    shell = "OUT=out\npython t.py \\\n  --lr 1 \\\n  --x\n"
    assert cut(Lines(shell, ".sh"), "") == "OUT=out\npython t.py \\\n  --x\n"
    assert cut(Json('{"a": {"n": 64, "b": 0}, "c": 0}'), "('a',) b", "('a',) n 64 to 2") == (
        '{"a": {"n": 2}, "c": 0}\n'
    )


@pytest.mark.parametrize("needed", [{7}, {0, 500, 999}])
def test_a_few_needed_among_many_take_few_tries(needed):
    left, learned, tries = set(range(1000)), {}, 0
    while group := next_group((Cut(str(n), 1, 0.003) for n in sorted(left)), learned):
        tries, numbers = tries + 1, {int(one.key) for one in group}
        if numbers & needed:
            learned |= after_failing(group)
        else:
            left -= numbers
    assert left == needed and tries < 25 * len(needed)
