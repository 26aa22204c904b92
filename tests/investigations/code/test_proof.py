import json
import subprocess
import sys
import textwrap
import zipfile
from io import BytesIO

import pytest

import firstbad
from firstbad import BadInput
from support import suites

NOISE = "".join(f"def noise{n}():\n    return {n} + {{0}}\nnoise{n}()\n" for n in range(6))


@pytest.fixture
def prove(lab):
    """Bisect two releases of `lib`, which also differ in six functions that do no harm."""

    def prove(old, new, body="import lib\nlib.work()", files=(None, None), **options):
        for number, code in enumerate((old, new)):
            code = textwrap.dedent(code) + "\n" + NOISE.format(number)
            lab.index.add("lib", f"1.0.{number}", code, day=10 * number, files=files[number])
        script = None if "command" in options else lab.script(body)
        options |= {"good": "1.0.0", "bad": "1.0.1", "patch": lab.folder / "cure.diff"}
        return lab.bisect(script, **options)

    return prove


def guilty(result):
    return result.patch.status, sorted(one.function for one in result.patch.definitions)


def passes_with_the_patch(lab):
    """Unpack the bad wheel, patch it, and run the script, all without firstbad."""
    (data,) = (data for name, data in lab.index.files.items() if "lib-1.0.1" in name)
    zipfile.ZipFile(BytesIO(data)).extractall(site := lab.folder / "site")

    def run():
        return subprocess.run(
            [sys.executable, "-B", "bug.py"], env={"PYTHONPATH": str(site)}
        ).returncode

    before = run()
    subprocess.run(["patch", "-p1", "-i", lab.folder / "cure.diff"], cwd=site, check=True)
    return (before, run()) == (1, 0)


def test_the_guilty_function_is_not_the_one_that_raises(lab, prove, cli):
    code = "def size():\n    return {}\ndef work():\n    {}\n    assert size() == 1\n"
    result = prove(code.format(1, "pass"), code.format(2, "len('new')"))
    assert result.suspects[0].function == "work"
    assert result.to_dict()["patch"]["definitions"] == [
        {"file": "lib/__init__.py", "function": "size"}
    ]
    assert result.patch.status == "proved" and passes_with_the_patch(lab)
    assert result.patch.diff == (lab.folder / "cure.diff").read_text()

    report = firstbad.report("bug.py", home=lab.home)
    assert report.index("-    return 1\n+    return 2") < report.index("## Reproduction")
    assert result.patch.diff in report and "Leads" not in report
    assert "+    return 2" in firstbad.report("bug.py", "html", home=lab.home)
    assert lab.results(matrix=True)["bug"].to_dict() == {
        ("lib", "1.0.0"): "pass",
        ("lib", "1.0.1"): "fail",
    }
    # The environment of the bad release, and uv's cache, are as they were.
    assert lab.run("bug.py", "1.0.1", rerun=True).outcome == "fail"
    patched = {probe.lock for probe in result.probes if probe.role == "patch"}
    assert patched and patched.isdisjoint(path.name for path in (lab.cache / "envs").iterdir())

    _, out, err = cli("why", "bug.py", "--good", "1.0.0", "--bad", "1.0.1", *lab.flags)
    assert "Patch: proved" in out and "1. size in lib/__init__.py" in out, err


def test_old_text_brings_the_names_and_imports_that_it_needs(lab, prove):
    old = """
        import os
        from lib.parts import helper
        SIZE = len(os.sep)
        def work():
            assert helper() == SIZE
    """
    files = {"lib/parts.py": "from .gone import ONE\ndef helper():\n    return ONE\n"}
    files = (files | {"lib/gone.py": "ONE = 1\n"}, {"lib/parts.py": ""})
    result = prove(old, "def work():\n    raise ValueError", files=files)
    assert guilty(result) == ("proved", ["work"]) and passes_with_the_patch(lab)
    assert "+++ b/lib/gone.py" in result.patch.diff


CONFIG = "from dataclasses import dataclass\n@dataclass\nclass Config:\n    size: int = 1\n"
BASE = "class Base:\n    def run(self): pass\nclass Own(Base):\n    size = 1\n"


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("old", "new", "use", "names"),
    [
        (CONFIG + "    name: str = ''", CONFIG, "lib.Config(name='a')", ["Config.name"]),
        ("LIMIT = 2", "LIMIT = 1", "assert lib.LIMIT == 2", ["LIMIT"]),
        ("def old(): pass", "", "from lib import old", ["old"]),
        ("from json import dumps, loads", "from json import loads", "lib.dumps", ["dumps"]),
        (BASE, BASE + "    def run(self): 1 / 0", "lib.Own().run()", ["Own.run"]),
        ("class A(dict): pass", "class A(list): pass", "lib.A().keys()", ["A"]),
        (
            "def a(): pass\ndef b(): pass",
            "def a(): 1 / 0\ndef b(): {}[0]",
            "lib.a(); lib.b()",
            ["a", "b"],
        ),
        (
            "def inner(x): pass\ndef work(): inner(1)",
            "def inner(x, y): x / y\ndef work(): inner(1, 0)",
            "lib.work()",
            ["inner", "work"],
        ),
        (
            "def gone(): pass\ndef work(): gone()",
            "def work(): pass",
            "lib.work(); getattr(lib, 'go' + 'ne', None)()",
            ["gone"],
        ),
    ],
)
def test_each_kind_of_definition_is_proved(lab, prove, old, new, use, names):
    assert guilty(prove(old, new, f"import lib\n{use}")) == ("proved", names)
    assert passes_with_the_patch(lab)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(("file", "text"), [("lib/old.py", "X = 1\n"), ("lib/old/__init__.py", "")])
def test_a_removed_module_comes_back(lab, prove, file, text):
    result = prove("", "", "import lib.old", files=({file: text}, None))
    assert [(one.file, one.function) for one in result.patch.definitions] == [(file, "<module>")]
    assert passes_with_the_patch(lab)


@pytest.mark.slow
def test_old_text_gets_back_what_another_package_has_dropped(lab):
    plugin = "class Plugin:\n    size = 1\n"
    lab.index.add("dep", "1", plugin + "    def load(self): return 1", day=-1)
    lab.index.add("dep", "2", plugin, day=5)
    old = "import dep\ndef work(): dep.Plugin().load()"
    lab.index.add("lib", "1.0.0", old, requires=["dep<2"])
    lab.index.add("lib", "1.0.1", "import dep\ndef work(): 1 / 0", day=10, requires=["dep"])
    result = lab.bisect(lab.script(), good="1.0.0", bad="1.0.1", patch=lab.folder / "cure.diff")
    assert guilty(result) == ("proved", ["work"]) and "needs of dep" in result.patch.message
    assert "+++ b/dep/__init__.py" in result.patch.diff


def test_of_removed_names_that_need_each_other_the_missed_one_is_named(lab, prove):
    old = """
        TABLE = {"a".encode(): lambda: quote}
        def quote(): return TABLE
        class Unrelated:
            def encode(self): pass
    """
    result = prove(old, "", "from lib import quote")
    assert guilty(result) == ("proved", ["quote"]) and "Unrelated" not in result.patch.diff


@pytest.mark.slow
def test_what_the_error_misses_is_named_though_another_definition_brings_it(prove):
    old = "def quote(): pass\ndef parse(): quote()"
    result = prove(old, "", "from lib import quote\nfrom lib import parse")
    assert [one.function for one in result.patch.definitions] == ["quote", "parse"]


def test_a_change_outside_python_gets_no_patch_and_keeps_the_suspects(lab, prove):
    code = "def work():\n    assert open(__path__[0] + '/table').read() == 'a'"
    result = prove(code, code, files=({"lib/table": "a"}, {"lib/table": "b"}))
    assert (result.status, *guilty(result), result.patch.diff) == ("found", "none", [], "")
    assert result.suspects and not (lab.folder / "cure.diff").exists()
    assert "cure.diff is not written" in result.warnings[-1]
    assert "No patch" in (report := firstbad.report("bug.py", home=lab.home)) and "Leads" in report


@pytest.mark.slow
@pytest.mark.soak
def test_where_the_budget_ends_nothing_is_proved_and_the_same_command_goes_on(prove, monkeypatch):
    code = "def size():\n    return {}\ndef work():\n    {}\n    assert size() == 1\n"
    old, new = code.format(1, "pass"), code.format(2, "len('new')")
    assert guilty(prove(old, new, budget=0.001)) == ("none", [])
    monkeypatch.setattr("firstbad.investigations.code.proof._MOST_TRIES", 1)
    found = [guilty(prove(old, new)) for _ in range(3)]
    assert found == [("none", []), ("partial", ["size", "work"]), ("proved", ["size"])]


@pytest.mark.slow
def test_a_measure_is_cured_only_when_all_of_its_change_is(prove):
    code = "def a(): return {}\ndef b(): return {}\n"
    body = "import lib\nprint('loss', lib.a() + lib.b())"
    result = prove(code.format(1.0, 1.0), code.format(9.0, 3.0), body, compare="output")
    assert guilty(result) == ("proved", ["a", "b"])


@pytest.mark.slow
def test_a_patch_leaves_no_test_of_the_suite_broken(lab, prove):
    tests = suites.suite(a="assert lib.one() == 1", b="assert lib.one() == lib.other()")
    suites.write(lab.folder, {"test_all.py": tests})
    code = "def one(): return {0}\ndef other(): return {0}\n"
    more = {"command": suites.UNITTEST, "dependencies": ["lib"]}
    assert guilty(prove(code.format(1), code.format(2), **more)) == ("proved", ["one", "other"])


@pytest.mark.slow
@pytest.mark.soak
def test_a_pass_by_chance_proves_nothing(lab, prove, writable):
    # Every third run passes, whatever is put back but `broken`.
    work = f"""
def work():
    {{}}
    with open({str(lab.folder / "count")!r}, "a") as file:
        file.write(".")
        assert not broken() or file.tell() % 3 == 0
def broken(): return {{}}
"""
    result = prove(work.format("pass", False), work.format("len('')", True))
    assert guilty(result) == ("proved", ["broken"])


def test_a_file_that_is_no_patch_is_not_overwritten(lab, cli):
    script = lab.script()
    text = script.read_text()
    with pytest.raises(BadInput, match="would overwrite"):
        firstbad.why(script, patch=script, **lab.options)
    code, out, _ = cli("bisect", script, "--budget", "1m", "--json", *lab.flags)
    assert (code, script.read_text()) == (2, text) and "without --patch" in json.loads(out)[
        "message"
    ]
