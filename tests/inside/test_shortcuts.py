"""What saves time must not change what a repro sees. Most tests run with `--plain` too."""

import os

import pytest

from firstbad.trials.supervisor.job import INSIDE
from firstbad.trials.supervisor.process import capacity
from support.lab import TORCHRUN

both_ways = pytest.mark.parametrize("plain", [False, True], ids=["quick", "plain"])

# Makes enough objects on import for the collector to be rested.
LARGE = "import gc\nKEPT = [[] for _ in range(100_000)]\nRESTED = gc.get_count()[0] > 50_000\n"


@pytest.fixture
def own(lab):
    lab.cache = lab.folder / "own-cache"
    return lab


@both_ways
def test_each_rank_of_each_run_has_its_own_seeds_and_its_variables_on_import(lab, plain):
    lab.index.add("fake", "1.0", TORCHRUN, scripts={"torchrun": "fake:main"})
    code = "import os, random\nSEEN = os.environ['RANK'], hash('x'), random.random()"
    lab.index.add("lib", "1.0.0", code)
    body = "import lib\nraise ValueError(' '.join(map(str, lib.SEEN)))"
    script = lab.script(body, ranks=2, dependencies=["lib", "fake"])
    runs = [lab.run(script, plain=plain, rerun=True).evidence for _ in range(2)]
    ranks, hashes, draws = zip(*(r.message.split() for run in runs for r in run.ranks), strict=True)
    assert (ranks, len(set(hashes)), len(set(draws))) == (("0", "1", "0", "1"), 4, 4)


def test_plain_takes_the_real_launcher_and_no_quick_result(lab):
    lab.history(".")
    lab.index.add("fake", "1.0", TORCHRUN, scripts={"torchrun": "fake:main"})
    script = lab.script(ranks=2, dependencies=["lib", "fake"])
    quick, plain = lab.run(script), lab.run(script, plain=True)
    assert (plain.outcome, plain.cached) == ("pass", False)
    assert [(one.logs / "launcher.log").exists() for one in (quick, plain)] == [False, True]


def test_the_same_source_is_compiled_once_and_keeps_each_place_its_own(own):
    shared = {"lib/same.py": "def where(): return (lambda: 0).__code__.co_filename"}
    for patch in range(2):
        own.index.add("lib", f"1.0.{patch}", files=shared)
    body = """
        import sys
        compiled = []
        sys.addaudithook(lambda event, what: event == "compile" and compiled.append(what[0]))
        from lib import same
        assert same.where() == same.__file__
        raise ValueError(sum(b"def where" in source for source in compiled))
    """
    assert [p.error for p in own.sweep(own.script(body)).probes] == [
        "ValueError: 1",
        "ValueError: 0",
    ]


@pytest.mark.parametrize("python", [f"3.{minor}" for minor in (8, 11, 13)])
def test_a_compilers_warning_shows_in_every_probe_not_just_the_first(own, python):
    root = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    at_hand = os.listdir(f"{root}/versions") if os.path.isdir(f"{root}/versions") else []
    if not any(version.startswith(f"{python}.") for version in at_hand):
        pytest.skip(f"pyenv has no Python {python}")
    own.index.add("lib", "1.0.0", LARGE + "x = 1 is 1")
    assert own.run(own.script("import lib"), python=python).outcome == "pass"
    strict = own.script("import warnings\nwarnings.simplefilter('error')\nimport lib")
    assert own.run(strict, python=python).error.startswith('SyntaxError: "is" with')


def test_damaged_bytecode_is_compiled_again(own):
    own.history("B")
    own.run(own.script())
    kept = [path for path in (own.cache / "bytecode").rglob("*") if path.is_file()]
    for path in kept:
        path.write_bytes(path.read_bytes()[:9])
    assert kept and own.run(own.script(), rerun=True).error == "ValueError: the bug"


def test_what_a_file_imports_is_compiled_ahead_but_never_run(own):
    files = {f"lib/early{n}.py": f"x = {n}" for n in range(20)}
    files["lib/late.py"] = "raise SystemExit('compiled ahead')"
    body = f"""
        import glob, time
        def ahead():
            kept = glob.glob("{own.cache}/bytecode/*/*-*[0-9]")
            return any(b"compiled ahead" in open(path, "rb").read() for path in kept)
        import builtins; builtins.ahead = ahead
        import lib
    """
    code = "import os, time\nfrom . import " + ", ".join(f"early{n}" for n in range(20))
    code += "\nwhile not ahead(): time.sleep(0.02)\nos._exit(0)\nfrom . import late"
    own.index.add("lib", "1.0.0", code, files=files)
    if capacity.cores() < 2:
        pytest.skip("there is no core to compile on")
    assert own.run(own.script(body, timeout=20)).outcome == "pass"


def large(lab, code):
    lab.history(".")
    lab.index.add("peft", "1", code)


@both_ways
def test_the_collector_rests_only_while_a_large_package_is_imported(lab, plain):
    large(lab, LARGE)
    (lab.folder / "mine.py").write_text(LARGE)
    body = f"""
        import gc, weakref
        usual = gc.get_threshold()
        class Model: pass
        def cycle():
            model = Model(); model.me = model
            return model
        dropped, kept = weakref.ref(cycle()), cycle()
        import peft, mine
        assert (peft.RESTED, mine.RESTED) == ({not plain}, False)
        assert (gc.get_threshold(), gc.callbacks, gc.get_freeze_count()) == (usual, [], 0)
        assert dropped() is None
        kept = weakref.ref(kept)
        gc.collect()
        assert kept() is None
    """
    probe = lab.run(lab.script(body, dependencies=["lib", "peft"], files=["mine.py"]), plain=plain)
    assert (probe.outcome, probe.traceback) == ("pass", None)


@both_ways
@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("gc.set_threshold(123)", "ValueError: (123, True)"),
        ("gc.disable()\ngc.set_threshold(5)", "ValueError: (5, False)"),
        ("gc.set_threshold(gc.get_threshold()[0] > 5000 or 77)", "ValueError: (77, True)"),
        ("1 / 0", "ZeroDivisionError: division by zero"),
    ],
)
def test_a_packages_own_settings_and_errors_stand(lab, plain, code, error):
    large(lab, LARGE + code)
    body = "import gc, peft\nraise ValueError((gc.get_threshold()[0], gc.isenabled()))"
    probe = lab.run(lab.script(body, dependencies=["lib", "peft"]), plain=plain)
    assert probe.error == error
    assert INSIDE.name not in probe.traceback and "importlib" not in probe.traceback


@both_ways
def test_a_crash_while_python_shuts_down_is_still_seen(lab, plain):
    large(lab, LARGE)
    body = """
        import os
        class Group:
            def __del__(self, abort=os.abort): abort()
        group = Group(); group.me = group
        import peft
    """
    assert (
        lab.run(lab.script(body, dependencies=["lib", "peft"]), plain=plain).error
        == "Signal: SIGABRT"
    )


@both_ways
def test_an_import_is_not_seen_by_a_mock_and_heeds_a_patched_loader(own, plain):
    own.index.add("lib", "1.0.0", files={"lib/lazy.py": "x = 1", "lib/patched.py": "x = 1"})
    body = """
        import lib
        from importlib.machinery import SourceFileLoader
        from unittest import mock
        with mock.patch("builtins.open") as opened, mock.patch("os.replace") as replaced:
            import lib.lazy
        assert not opened.called and not replaced.called
        SourceFileLoader.source_to_code = lambda self, data, path: compile("x = 2", path, "exec")
        import lib.patched
        assert lib.patched.x == 2
    """
    assert own.run(own.script(body), plain=plain).traceback is None


def test_the_next_environment_is_built_while_a_probe_runs(own):
    own.history("..")
    body = f"""
        import glob, time
        while len(glob.glob("{own.cache}/envs/*/firstbad.json")) < 2: time.sleep(0.02)
    """
    assert [probe.outcome for probe in own.sweep(own.script(body, timeout=20)).probes] == [
        "pass"
    ] * 2


def test_the_good_end_is_built_while_the_bad_one_runs(own):
    own.history(".B")
    own.rights = {"writable": own.cache}  # an overlay need not show what comes later
    body = f"""
        import glob, lib, time
        while len(glob.glob("{own.cache}/envs/*/firstbad.json")) < 2: time.sleep(0.02)
        lib.work()
    """
    result = own.bisect(own.script(body, good="1.0.0", bad="1.0.1", timeout=20), expect="the bug")
    assert result.first_bad == "1.0.1"
    assert not any(probe.timed_out for probe in result.probes)


@pytest.mark.slow
@pytest.mark.soak
def test_work_ahead_that_fails_or_is_large_leaves_no_trace(own):
    own.history("..B.B")
    for file in own.index.projects["lib"].values():
        file["size"] = 10**9 if "1.0.3" in file["filename"] else file["size"]
    own.index.sabotage = lambda path: "1.0.1" in path and len(own.results()) < 3 and 503
    script = own.script("import lib, time\ntime.sleep(0.3)\nlib.work()", good="1.0.0", bad="1.0.4")
    result = own.bisect(script, expect="the bug")
    assert (result.first_bad, result.warnings) == ("1.0.2", ())
    assert not list(own.cache.glob("envs/*/lib/*/site-packages/lib-1.0.3.dist-info"))
