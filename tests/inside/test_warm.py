"""A warm start is a fork of a process that has made the script's imports."""

import json
import os
import signal

import psutil
import pytest

import firstbad
from support.lab import TORCHRUN, alive

# Slow enough to be worth a parent. It notes each real import, and leaves a folder behind.
HEAVY = """
import os, tempfile, time
time.sleep(1)
open(os.environ["NOTES"] + "imports", "a").write(f"{os.getpid()}\\n")
FOLDER, SETTING = tempfile.mkdtemp(), os.environ.get("SETTING")
"""
NOTE = """
with open(os.environ["NOTES"] + "runs", "a") as file:
    facts = {"rank": os.environ.get("RANK"), "hash": hash("a"), "random": random.random()}
    facts |= {"argv": sys.argv[1:], "had": os.listdir(lib.FOLDER) + os.listdir(".")}
    print(json.dumps(facts), file=file)
open(f"{lib.FOLDER}/{os.getpid()}", "w").close()
"""
IMPORTS = "import json, os, random, sys\nimport lib\n"


@pytest.fixture
def noted(lab, writable):
    """Reads the lines of `imports` or `runs`."""
    for name in ("imports", "runs"):
        (lab.folder / f"noted-{name}").touch()
    return lambda name: [*map(json.loads, (lab.folder / f"noted-{name}").read_text().splitlines())]


def script(lab, body, **keys):
    files = {"NOTES": str(lab.folder / "noted-")}
    return lab.script(body, env=files, good="1.0.0", bad="1.0.1", **keys)


def history(lab, more=""):
    bad = "def work(): raise ValueError('the bug')"
    lab.history(".B", **{".": f"{HEAVY}{more}\ndef work(): pass", "B": f"{HEAVY}{more}\n{bad}"})


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["direct", "torchrun"])
def test_repeats_import_nothing_and_are_otherwise_like_fresh_runs(lab, noted, launcher):
    history(lab)
    lab.index.add("torch", "1", TORCHRUN, scripts={"torchrun": "torch:main"})
    keys = {"launcher": launcher, "dependencies": ["lib", "torch"], "args": ["-v"], "gpus": 0}
    result = lab.bisect(script(lab, f"{IMPORTS}{NOTE}lib.work()", ranks=2, **keys))
    assert (result.first_bad, result.warnings) == ("1.0.1", ())
    warm = {side.version: [] for side in result.probes}
    for probe in result.probes:
        warm[probe.version].append(probe.evidence.warm)
    assert all(runs.count(False) == 1 < len(runs) for runs in warm.values())
    runs = noted("runs")
    assert len(noted("imports")) == 2 * 2 * 2 < len(runs) == 2 * len(result.probes)
    assert len({run["random"] for run in runs}) == len(runs)
    assert len({run["hash"] for run in runs}) == 8
    assert {(*run["argv"], *run["had"]) for run in runs} == {("-v", "bug.py")}
    assert not any(map(alive, noted("imports")))
    assert all(probe.cached for probe in lab.bisect("bug.py").probes)


@pytest.mark.slow
@pytest.mark.soak
def test_only_what_comes_before_the_first_statement_is_imported_ahead(lab, noted):
    history(lab)
    body = "import os\nos.environ['SETTING'] = 'on'\nimport lib\nassert lib.SETTING\nlib.work()"
    result = lab.bisect(script(lab, body))
    assert (result.first_bad, result.warnings) == ("1.0.1", ())
    assert len(noted("imports")) == len(result.probes)


@pytest.mark.slow
@pytest.mark.soak
def test_a_warm_run_that_disagrees_is_discarded(lab, noted):
    history(lab, "PID = os.getpid()")
    result = lab.bisect(script(lab, "import os, lib\nassert lib.PID == os.getpid()\nlib.work()"))
    assert (result.first_bad, result.confidence) == ("1.0.1", None)
    assert ["discarded" in warning for warning in result.warnings] == [True]
    assert {probe.outcome for probe in result.probes if probe.version == "1.0.0"} == {"pass"}


@pytest.mark.slow
@pytest.mark.soak
def test_an_import_that_fails_has_the_traceback_of_a_fresh_run(lab, noted):
    lab.history(".B", **{".": HEAVY, "B": f"{HEAVY}raise ValueError('the bug')"})
    result = lab.bisect(script(lab, "import lib"))
    failing = [probe for probe in result.probes if probe.outcome == "fail"]
    assert len(failing) > 1 and len({probe.traceback for probe in failing}) == 1


@pytest.mark.slow
@pytest.mark.soak
def test_shrink_runs_each_edit_from_the_same_parents_and_outlives_their_loss(lab, noted):
    history(lab)
    body = "import lib\n" + "".join(f"x{n} = lib.VERSION\n" for n in range(20)) + "lib.work()"

    class Killer(firstbad.Listener):
        killed = False

        def notice(self, message):
            if message.startswith("Down to") and not self.killed:
                for process in psutil.Process().children(recursive=True):
                    if "FIRSTBAD_RECORDS" in process.environ():
                        os.kill(process.pid, signal.SIGKILL)
                        self.killed = True

    killer = Killer()
    result = firstbad.shrink(script(lab, body), out="small", listener=killer, **lab.options)
    assert killer.killed and (result.lines_after, result.finished) == (2, True)


@pytest.mark.slow
@pytest.mark.soak
def test_an_extension_is_not_compiled_again_for_a_warm_repeat(lab, noted):
    history(lab)
    body = """
        import os, pathlib
        built = pathlib.Path.home() / ".cache/torch_extensions/op/op.so"
        import lib
        if not built.exists():
            built.parent.mkdir(parents=True)
            built.write_text(lib.VERSION)
            print(1, file=open(os.environ["NOTES"] + "runs", "a"))
        assert built.read_text() == lib.VERSION
        lib.work()
    """
    result = lab.bisect(script(lab, body))
    assert (result.first_bad, len(noted("runs"))) == ("1.0.1", 3) and len(result.probes) > 4


@pytest.mark.slow
@pytest.mark.soak
def test_shrink_starts_afresh_where_a_fork_ends_otherwise(lab, noted):
    history(lab, "PID = os.getpid()")
    body = "import os, lib\nprint(1)\nlib.PID == os.getpid() and lib.work()"
    result = firstbad.shrink(script(lab, body), out="small", **lab.options)
    assert (result.lines_after, result.finished) == (2, True)
