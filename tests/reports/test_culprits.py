"""What `report`, its bundle and `shrink` make of an answer of `culprit` or `why`."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

import firstbad
from firstbad.environments.pythons import OWN
from support.suites import UNITTEST, suite, write

pytestmark = pytest.mark.slow
ENDS = ("--good", "../good.txt", "--bad", "../bad.txt")
SCRIPT = ("--command", "python t.py")


@pytest.fixture
def found(lab, cli, monkeypatch):
    """Runs a command on some files between two freezes, and returns its report."""

    def run(command, files, good, bad, line=SCRIPT):
        monkeypatch.chdir(write(lab.folder / "app", files))
        for name, freeze in (("good", good), ("bad", bad)):
            (lab.folder / f"{name}.txt").write_text("\n".join(freeze.split()))
        code, out, err = cli(command, *line, *ENDS, *lab.flags)
        assert code == 0, out + err
        return report(lab, cli, "t.py" if "t.py" in files else "python")

    return run


def report(lab, cli, name, *flags):
    code, out, err = cli("report", name, "--home", lab.home, *flags)
    assert code == 0, err
    return out


def releases(lab, name, *codes):
    for number, code in enumerate(codes, 1):
        lab.index.add(name, str(number), code, day=100 * number)


def test_culprit_leads_to_a_report_a_bundle_and_a_smaller_repro(lab, cli, found):
    releases(lab, "lib", "a = 1", "a = 1", "", "")
    releases(lab, "dep", "", "")
    token = "hf_" + "a1" * 17
    files = {"t.py": f"import lib\ntoken = {token!r}\nprint(1)\nlib.a\n"}
    text = found("culprit", files, "lib==1 dep==1", "lib==4 dep==2")
    assert "(regression in lib 3)" in text and "- **Last good:** 2 " in text
    assert "Pin meanwhile" not in text and "Fixed in" not in text, "neither was tried"
    assert (
        token not in text and token.encode() not in (lab.home / "results/firstbad.db").read_bytes()
    )
    assert cli("report", "t.py", "--bundle", "../bundle", *lab.flags)[0] == 0
    code, _, err = cli("shrink", *SCRIPT, "--out", "../small", *lab.flags)
    assert code == 0 and "The ends are those last found: lib 2 and 3." in err
    assert "(regression in lib 3)" in report(lab, cli, "../small/t.py")


@pytest.mark.parametrize("command", ["culprit", "why"])
def test_each_cause_of_a_suite_is_reported_and_the_bundle_shows_the_first(lab, cli, found, command):
    releases(lab, "lib", "a = 1", "")
    releases(lab, "dep", "b = 1", "")
    files = {"test_it.py": suite(a="lib.a", b="import dep; dep.b", old="1 / 0")}
    text = found(command, files, "lib==1 dep==1", "lib==2 dep==2", ("--command", UNITTEST))
    for shown in (text, report(lab, cli, "python", "--format", "html")):
        assert "lib 2 is the first bad one" in shown and "dep 2 is the first bad one" in shown
        assert "test_a" in shown and "test_b" in shown and "checks here are for cause 1" in shown
        assert "any failure" not in shown and "should exit 0" not in shown
    assert text.count("Swap test") == 1
    assert cli("report", "python", "--bundle", "../bundle", *lab.flags)[0] == 0


def test_pins_are_advised_only_together_and_not_for_the_shrunk_first_cause(lab, cli, found):
    releases(lab, "lib", "a = 1", "")
    releases(lab, "dep", "b = 1", "")
    files = {"t.py": "from lib import a\nfrom dep import b\n"}
    text = found("why", files, "lib==1 dep==1", "lib==2 dep==2")
    assert "- **Pin meanwhile:** `lib==1 and dep==1`" in text
    assert "- **Cause 2:** ImportError: cannot import name 'b'" in text
    assert cli("shrink", *SCRIPT, "--out", "../small", *lab.flags)[0] == 0
    small = report(lab, cli, "../small/t.py")
    assert "(regression in lib 2)" in small and "dep 2 is" not in small and "Pin" not in small


@pytest.mark.soak
def test_two_that_only_fail_together_are_both_named(lab, found):
    releases(lab, "lib", "a = 1", "a = 0")
    releases(lab, "dep", "b = 1", "b = 0")
    files = {"t.py": "import lib, dep\nassert lib.a or dep.b\n"}
    text = found("culprit", files, "lib==1 dep==1", "lib==2 dep==2")
    assert "It takes these changes together." in text.splitlines()[2]
    assert all(f"**Culprit:** {name}, last good 1, first bad 2" in text for name in ("lib", "dep"))


@pytest.mark.soak
def test_a_package_that_was_removed_has_no_bad_release(lab, cli, found):
    releases(lab, "lib", "")
    releases(lab, "plug", "")
    files = {"t.py": "import importlib.util as u\nprint(1)\nassert u.find_spec('plug')\n"}
    text = found("culprit", files, "lib==1 plug==1", "lib==1")
    assert "(without plug)" in text and "regression" not in text
    assert cli("report", "t.py", "--bundle", "../bundle", *lab.flags)[0] == 0
    assert cli("shrink", *SCRIPT, "--out", "../small", *lab.flags)[0] == 0
    assert "(without plug)" in report(lab, cli, "../small/t.py")


@pytest.mark.soak
def test_a_swap_test_that_could_not_be_made_is_not_told_as_run(lab, found):
    releases(lab, "part", "")
    lab.index.add("plug", "1", requires=["part"])
    releases(lab, "lib", "")
    files = {"t.py": "import importlib.util as u\nassert not u.find_spec('plug')\n"}
    text = found("culprit", files, "lib==1", "lib==1 plug==1 part==1")
    assert "- **Swap test:** not run" in text and "as it does without plug." in text


@pytest.mark.soak
def test_a_test_that_has_always_failed_is_not_taken_for_the_cause(lab, cli, found):
    releases(lab, "lib", "Old = 1", "")
    files = {"test_it.py": "from lib import Old\n" + suite(a="pass", old="1 / 0")}
    text = found("why", files, "lib==1", "lib==2", ("--command", "python -m unittest test_it"))
    assert "test_old should pass" not in text and "should exit 0" not in text
    assert cli("report", "python", "--bundle", "../bundle", *lab.flags)[0] == 0


@pytest.mark.soak
def test_an_answer_without_a_culprit_leaves_the_last_one_standing(lab, cli, found):
    releases(lab, "lib", "a = 1", "")
    text = found("culprit", {"t.py": "from lib import a"}, "lib==1", "lib==2")
    assert cli("culprit", *SCRIPT, "--good=../good.txt", "--bad=../good.txt", *lab.flags)[0]
    assert report(lab, cli, "t.py") == text


@pytest.mark.soak
def test_a_python_that_is_to_blame_is_no_dependency(lab, cli, monkeypatch):
    releases(lab, "lib", "")
    script = lab.script(f"import lib, sys\nprint(1)\nassert sys.version_info[1] < {OWN.minor}")
    try:
        older = lab.run(script, "1", python=f"3.{OWN.minor - 1}").locked.python.path
    except firstbad.BadInput:
        pytest.skip("this machine lacks the Python before")
    for name, python in (("good", older), ("bad", sys.executable)):
        made = ["venv", "--no-project", "--python", python, name]
        filled = ["pip", "install", "--python", name, "--index-url", lab.index.url, "lib"]
        for words in (made, filled):
            subprocess.run([find_uv_bin(), *words], check=True, capture_output=True)
    assert cli("culprit", script, "--good=good", "--bad=bad", *lab.flags)[0] == 0
    assert f"(regression in python 3.{OWN.minor}." in report(lab, cli, script)
    assert cli("shrink", script, "--out", "small", *lab.flags)[0] == 0
    assert '"python' not in (lab.folder / "small/bug.py").read_text()
