import pytest

import firstbad
from firstbad.investigations.code.functions import changed_functions

OLD = """
STATE = []
def cosmetic(a, b=1):
    "Old words."
    return a+b
def busy(x=1):
    return x
def never_called():
    return 1
class Logger:
    def setup(self):
        pass
def work(log):
    cosmetic(1); busy()
    if log:
        Logger().setup()
    assert not STATE, "the bug"
"""
NEW = (
    OLD.replace(
        '(a, b=1):\n    "Old words."', '(\n    a: int,\n    b: int = 1,\n) -> int:\n    """New."""'
    )
    .replace("a+b", "(a + b)  # a comment")
    .replace("    return x", "    x += 1\n    x += 1\n    return x")
    .replace("return 1", "return 2")
    .replace("        pass", "        STATE.append(1)")
)


def test_only_changes_of_behaviour_count():
    changed = {function.name: function for function in changed_functions(OLD, NEW)}
    assert changed.keys() == {"busy", "never_called", "Logger.setup"}
    assert changed["Logger.setup"].diff == " def setup(self):\n-    pass\n+    STATE.append(1)"


def test_a_changed_default_a_moved_statement_and_a_constant_count():
    moved = OLD.replace("    assert not", "        assert not")
    assert [function.name for function in changed_functions(OLD, moved)] == ["work"]
    other = OLD.replace("x=1", "x=2").replace("[]", "[0]")
    assert [function.name for function in changed_functions(OLD, other)] == ["<module>", "busy"]


def test_what_only_the_repro_executed_comes_first_though_it_is_not_on_the_traceback(lab, cli):
    lab.history("ON", O=OLD, N=NEW)
    script = lab.script("import lib, sys; lib.work('--off' not in sys.argv)", control=["--off"])
    suspects = lab.bisect(script, suspects=True).to_dict()["suspects"]
    assert [(one["file"], one["function"]) for one in suspects] == [
        ("lib/__init__.py", "Logger.setup"),
        ("lib/__init__.py", "busy"),
        ("lib/__init__.py", "<module>"),  # its VERSION
    ]
    _, out, err = cli("bisect", script, "--suspects", *lab.flags)
    assert " s " not in err
    for text in (out, firstbad.report(script, home=lab.home)):
        assert "Leads" in text and "+    STATE.append(1)" in text


def test_without_a_control_the_traceback_comes_first(lab):
    lab.history("ON", O=OLD, N=NEW.replace("not STATE", "STATE"))
    result = lab.bisect(lab.script("import lib; lib.work(False)"), suspects=True)
    assert [one.function for one in result.suspects] == ["work", "busy", "<module>"]


@pytest.mark.slow
def test_a_removed_function_that_the_error_names_comes_first(lab):
    busy = "def setup():\n    return {}\nsetup()\n"
    lab.history("aB", a=busy.format(1) + "def work(): pass", B=busy.format(2))
    first, second = lab.bisect(lab.script(), suspects=True).suspects[:2]
    assert (first.function, first.diff, second.function) == (
        "work",
        "-def work():\n-    pass",
        "setup",
    )
