"""The real failure is seen behind whatever a program wraps it in."""

import os

import pytest

from firstbad import MachineFault
from support.wrappers import WRAPPERS, command_for

REAL = "ValueError: the bug"


def run(lab, command, version="1.0.1", **options):
    return lab.run(None, version, command=command, package="lib", **options)


@pytest.fixture
def project(lab, monkeypatch):
    folder = lab.folder / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_error_is_the_real_one_and_expect_matches_it(lab, project, wrapper):
    lab.history(".B")
    command = command_for(wrapper, project)
    probe = run(lab, command, expect="^ValueError: the bug", expect_in="work")
    assert (probe.outcome, probe.error) == ("fail", REAL)
    assert REAL in probe.traceback


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.soak
def test_an_older_bug_behind_the_same_wrapper_is_not_blamed(lab, project, wrapper):
    lab.history(".xB")
    result = lab.bisect(None, command=command_for(wrapper, project), package="lib", good="1.0.0")
    assert (result.status, result.candidates) == ("range", ("1.0.1", "1.0.2"))
    assert result.signature.startswith(REAL)
    assert len(result.warnings) == (wrapper in ("uv_script", "bare_child"))


@pytest.mark.parametrize(
    ("body", "expect"),
    [
        (
            "try: lib.work()\nexcept Exception as e: raise OSError('outer') from e",
            "^OSError: outer",
        ),
        ("try: lib.work()\nexcept Exception: sys.exit(3)", "^Exit: 3$"),
    ],
)
def test_expect_matches_the_wrapper_too(lab, body, expect):
    lab.history("B")
    assert lab.run(lab.script(f"import lib, sys\n{body}", expect=expect)).outcome == "fail"


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("sys.exit('no good')", "SystemExit: no good"),
        ("raise SystemExit('no good')", "SystemExit: no good"),
        ("exit(4)", "Exit: 4"),
        ("try: sys.exit('caught')\nexcept SystemExit: pass\nraise SystemExit(2)", "Exit: 2"),
        # A fallback's failure is its own, not that of what it stands in for.
        ("try: lib.newer_name()\nexcept AttributeError: lib.work()", REAL),
        ("os.write(2, b'[gloo] bad size\\n'); os.abort()", "Signal: SIGABRT: [gloo] bad size"),
        (
            "os.write(2, b'terminate called\\n  what():  op.nbytes\\nframe 1\\n'); os.abort()",
            "Signal: SIGABRT: op.nbytes",
        ),
    ],
)
def test_other_endings(lab, body, error):
    lab.history("B")
    assert lab.run(lab.script(f"import lib, os, sys\n{body}")).error == error


@pytest.mark.parametrize("command", ["python t.py | cat", "sh run.sh", "python parent.py"])
def test_an_abort_carries_its_last_message_at_any_depth(lab, project, command):
    lab.history(".A", A="import os\ndef work(): os.write(2, b'ring is torn\\n'); os.abort()")
    (project / "t.py").write_text("import lib\nlib.work()")
    (project / "run.sh").write_text("set -e\npython t.py\necho done")
    (project / "parent.py").write_text("import subprocess as s\ns.check_call(['python', 't.py'])")
    probe = run(lab, command, expect="ring is torn")
    assert (probe.outcome, probe.error) == ("fail", "Signal: SIGABRT: ring is torn")


@pytest.mark.parametrize(
    "command",
    [
        "python t.py || true",
        "if python t.py; then echo fine; fi",
        "python t.py; code=$?; python -c pass",
        "python t.py --new || python -c pass",
        "python -c \"import subprocess; subprocess.run(['python', 't.py'])\"",
        "python -c \"import os; os.system('python t.py')\"",
        "set -e; has() { python $1; }; if has t.py; then echo fine; fi",
        "python -c 'import t' && export FAST=1; python -c 'import lib'",
    ],
)
def test_a_handled_failure_of_a_child_fails_nothing(lab, project, command):
    lab.history(".B")
    (project / "t.py").write_text("import lib\nlib.work()")
    probe = run(lab, command)
    assert probe.outcome == "pass"


@pytest.mark.slow
def test_a_handled_failure_does_not_stand_in_for_a_later_one(lab, project):
    lab.history(".B")
    (project / "try.py").write_text("import missing")
    (project / "t.py").write_text("import lib\nlib.work()")
    child = "import subprocess as s; s.run(['python', 'try.py']); "
    for command in (
        "python try.py || true; python t.py",
        "set -e; if python try.py; then :; fi; python t.py; echo done",
        "python t.py || FAILED=1; python try.py || true; exit $FAILED",
        f"python -c \"{child} s.check_call(['python', 't.py'])\"",
        f'python -c "{child} import t"',
    ):
        assert run(lab, command).error == REAL


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "import threading\nthreading.Thread(target=lib.work).start()",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self): lib.work()\n"
        "unittest.main(exit=False)",
    ],
)
def test_a_failure_that_leaves_the_exit_code_at_0_is_said_aloud(lab, body):
    lab.history(".B")
    result = lab.bisect(script := lab.script(f"import lib\n{body}", bad="1.0.1"))
    assert result.status == "not-reproduced" and REAL in result.warnings[0]
    assert lab.bisect(script, expect="the bug").first_bad == "1.0.1"


@pytest.mark.parametrize(
    ("body", "outcome", "said"),
    [
        ("def test_it(): assert False", "pass", "none ran"),
        ("class T(unittest.TestCase):\n    def test_it(self): assert False", "pass", "none ran"),
        ("def test_it(): pass\ntest_it()", "pass", None),
        ("unittest.main()", "skip", "no test ran"),
        (
            "@unittest.skip('no GPU')\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
            "unittest.main()",
            "skip",
            "no test ran",
        ),
    ],
)
def test_a_test_file_in_which_nothing_ran_is_said_aloud(lab, body, outcome, said):
    probe = lab.probe(f"import unittest\n{body}")
    heard = " ".join(filter(None, [probe.error, *probe.warnings]))
    assert probe.outcome == outcome
    assert said in heard if said else not heard


@pytest.mark.parametrize(
    "wrapper", ["subprocess", "captured", "process", "executor", "pipe", "script", "lax_script"]
)
def test_a_killed_process_is_a_fault_at_any_depth(lab, project, wrapper):
    lab.history(".K", K="import os\ndef work(): os.kill(os.getpid(), 9)")
    with pytest.raises(MachineFault, match="was killed"):
        run(lab, command_for(wrapper, project))
    assert lab.results().empty


@pytest.mark.parametrize("wrapper", ["captured", "grandchild"])
def test_a_parents_traceback_in_the_log_is_not_taken_for_its_childs_cause(lab, project, wrapper):
    lab.history(".E", E="def work(): raise OSError('worker exited with code 2')")
    assert run(lab, command_for(wrapper, project)).error == "OSError: worker exited with code 2"


def test_a_child_that_the_program_kills_itself_is_no_fault(lab):
    body = "import subprocess\np = subprocess.Popen(['sleep', '60'])\np.kill(); p.wait()\n1 / 0"
    assert lab.probe(body).error == "ZeroDivisionError: division by zero"


@pytest.mark.slow
def test_a_hang_in_a_child_shows_the_childs_stack(lab, project):
    lab.history(".H", H="import time\ndef work(): time.sleep(600)")
    probe = run(lab, command_for("subprocess", project), timeout=2, expect_in="work")
    assert (probe.outcome, probe.error) == ("fail", "Timeout")
    assert "in work" in probe.traceback


@pytest.mark.slow
@pytest.mark.soak
def test_a_shell_script_goes_on_for_as_long_as_it_takes_after_a_handled_failure(lab, project):
    lab.history(".B")
    (project / "t.py").write_text("import lib\nlib.work()")
    assert run(lab, "python t.py || true; sleep 11").outcome == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["pytest -n 2", "python -m pytest -n1 | tee log", "sh run.sh"])
@pytest.mark.soak
def test_the_workers_of_xdist_are_heard(lab, project, monkeypatch, command):
    lab.history(".xB")
    (project / "test_it.py").write_text("import lib\ndef test_a(): pass\ndef test_b(): lib.work()")
    (project / "run.sh").write_text("pytest -q -n auto")
    monkeypatch.setenv("UV_INDEX", lab.index.url)  # pytest itself comes from the public index
    options = {"package": "lib", "index_url": None, "as_of": "today", "good": "1.0.0"}
    result = lab.bisect(None, command=command, **options)
    assert (result.candidates, result.bad.error) == (("1.0.1", "1.0.2"), REAL)
    assert sorted(os.listdir(project)) == ["run.sh", "test_it.py"]


CAUGHT = {
    "logged": "try: lib.work(); ok = 1\nexcept Exception: logging.exception(''); ok = 0\nassert ok",
    "future": "with ThreadPoolExecutor() as pool: assert not pool.submit(lib.work).exception()",
    "gather": "async def job(): lib.work()\n"
    "async def main(): return await asyncio.gather(job(), return_exceptions=True)\n"
    "assert asyncio.run(main()) == [None]",
    "printed": "try: lib.work(); sys.exit()\nexcept Exception as e: print(repr(e))\n"
    "print('1 failed'); sys.exit(1)",
    "noise": "subprocess.run([sys.executable, '-c', 'import missing'])\n"
    "try: lib.work(); sys.exit()\nexcept Exception as e: print(repr(e))\nsys.exit(1)",
}


@pytest.mark.slow
@pytest.mark.parametrize("form", CAUGHT)
def test_two_bugs_that_the_program_catches_alike_give_no_quiet_blame(lab, form):
    lab.history(".xB")
    imports = "import asyncio, lib, logging, subprocess, sys\nfrom concurrent.futures import *\n"
    result = lab.bisect(lab.script(imports + CAUGHT[form], good="1.0.0"))
    assert "1.0.2" in result.candidates or ("KeyError" in result.warnings[0])


def test_a_kill_is_a_fault_though_a_later_step_is_what_fails(lab):
    body = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"])
        subprocess.run([sys.executable, "-c", "open('model')"], check=True)
    """
    with pytest.raises(MachineFault, match="was killed"):
        lab.probe(body)


def test_a_server_that_the_script_kills_is_no_fault(lab, project):
    lab.history(".B")
    server = 'python -c \'import time; open("up", "w"); time.sleep(60)\' & PID=$!'
    script = "until [ -e up ]; do sleep .05; done; python -c 'import lib; lib.work()'; code=$?"
    assert run(lab, f"{server}; {script}; kill -9 $PID; wait; exit $code").error == REAL


def test_the_hooked_functions_still_act_as_built_in_ones(lab):
    body = """
        import os, pickle, sys
        class Tools: exit, stat = sys.exit, os.stat
        assert Tools().stat(".") and os.stat in os.supports_fd
        for function in (sys.exit, os._exit, os.waitpid, os.stat):
            assert pickle.loads(pickle.dumps(function)) is function
        Tools().exit(0)
    """
    assert lab.probe(body).outcome == "pass"
