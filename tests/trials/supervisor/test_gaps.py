"""What virtual GPUs are to answer for is a skip: an error, a hang or a crash."""

import pytest

from support import virtual
from support.suites import PYTEST, UNITTEST, add_pytest, short, suite, write

slow, soak = pytest.mark.slow, pytest.mark.soak
CAUGHT = "try: torch.gaps.refuse('A graph')\nexcept RuntimeError: pass\n"
SLEEPS = "torch.plant('def f(): time.sleep(99)', {!r})()"
DESTROYS = """torch.records.write("group", backend={!r})
from time import sleep as destroy_process_group
destroy_process_group(99)"""
PEER = "import os, time\nif os.environ['RANK'] == '1': {}\nelse: {}"
LOST = "torch.plant('def f(): int(\"Connection closed by peer\")')()"


@pytest.fixture
def probe(lab):
    def probe(body, lib="", **keys):
        virtual.add_torch(lab.index)
        lab.history("L", L=lib)
        return lab.run(virtual.script(lab, body, **keys))

    return probe


@pytest.mark.parametrize(
    "body",
    [
        "try: torch.fault()\nexcept KeyError: raise ValueError('the bug') from None",
        "import threading\nthreading.Thread(target=torch.fault).start()",
        pytest.param(
            "import os, sys\nos.system(sys.executable + ' -c \"import torch; torch.fault()\"')",
            marks=slow,
        ),
        pytest.param(
            "import logging\ntry: torch.fault()\nexcept KeyError: logging.exception('')",
            marks=slow,
        ),
    ],
)
def test_a_fault_is_a_skip_wherever_it_ends_up(probe, body):
    result = probe(body, expect="the bug")
    assert result.outcome == "skip"
    assert (
        "needs a real GPU: the emulation failed in fault.py:1 (KeyError: 'a label" in result.error
    )


def test_an_error_on_purpose_is_evidence(probe):
    result = probe("torch.mistake()")
    assert (result.outcome, result.error) == (
        "fail",
        "RuntimeError: CUDA error: device-side assert",
    )


@pytest.mark.parametrize(
    ("body", "lib", "keys", "outcome"),
    [
        (CAUGHT, "", {}, "skip"),
        ("", CAUGHT, {}, "pass"),
        pytest.param("1 / 0", CAUGHT, {}, "skip", marks=slow),
        pytest.param("1 / 0", CAUGHT, {"expect": "Zero"}, "fail", marks=slow),
        pytest.param("", "torch.gaps.refuse('A graph')", {"expect": "."}, "skip", marks=slow),
    ],
)
def test_only_a_library_that_is_being_imported_may_go_on_after_a_gap(
    probe, body, lib, keys, outcome
):
    result = probe(body, f"import torch\n{lib}", **keys)
    assert result.outcome == outcome
    assert "A graph" in " ".join([result.error or "", *result.warnings])


@slow
@pytest.mark.parametrize(("body", "outcome"), [("", "pass"), ("assert 0", "skip")])
def test_a_doubt_counts_only_against_a_failure(probe, body, outcome):
    assert probe(f"torch.gaps.doubt('A backend')\n{body}").outcome == outcome


@slow
@pytest.mark.parametrize(("peer", "outcome"), [("1 / 0", "fail"), ("pass", "skip")])
def test_the_echo_of_a_peers_failure_is_no_gap(probe, peer, outcome):
    assert probe(PEER.format(peer, LOST), ranks=2, gpus=2).outcome == outcome


@slow
@pytest.mark.parametrize(("asked", "outcome"), [("nccl", "skip"), ("gloo", "fail")])
def test_gloos_words_are_a_gap_unless_the_program_asked_for_gloo(probe, asked, outcome):
    body = f"torch.records.write('group', backend={asked!r})\nint('ProcessGroupGloo lacks it')"
    assert probe(body).outcome == outcome


@slow
@pytest.mark.parametrize(
    ("body", "said"),
    [
        (SLEEPS.format("distributed/transport.py"), "hung in f (distributed/transport.py)"),
        ("import time\ntorch.kernel(lambda: time.sleep(99))", "still at a GPU's work"),
        (DESTROYS.format("nccl"), "hung in gloo, as its group was destroyed"),
        pytest.param(DESTROYS.format("gloo"), None, marks=soak),
        (SLEEPS.format("distributed/journal.py"), None),
        ("import time\nwhile True: torch.kernel(int), time.sleep(0.001)", None),
    ],
)
def test_a_hang_is_told_by_where_it_stands(probe, body, said):
    result = probe(body, timeout=1.5, expect="Timeout")
    assert result.outcome == ("skip" if said else "fail")
    assert (said or "Timeout") in result.error
    assert result.traceback.count("most recent call first") == 1
    assert result.timed_out == ("hung in" not in result.error)  # only then may more time help


@slow
@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("torch.kernel(lambda: ctypes.string_at(0))", "skip"),
        ("ctypes.string_at(0)", "fail"),
        ("torch.plant('def f(): __import__(\"os\").abort()', 'distributed/journal.py')()", "fail"),
    ],
)
def test_a_crash_is_told_by_where_it_was(probe, body, outcome):
    assert probe(f"import ctypes\n{body}").outcome == outcome


@slow
@pytest.mark.parametrize("command", [pytest.param(UNITTEST, marks=soak), PYTEST])
def test_in_a_suite_only_the_test_that_meets_a_gap_is_a_skip(lab, command):
    virtual.add_torch(lab.index)
    add_pytest(lab.index)
    lab.history(".")
    child = "os.system(sys.executable + ' -c \"import torch; torch.fault()\"')"
    tests = suite(
        a="torch.fault()", b="pass", c=CAUGHT, d="torch.mistake()", e=child, f="pass"
    ).replace("import os", "import sys, torch, os")
    unset = (
        "class U(unittest.TestCase):\n    setUpClass = torch.fault\n    def test_g(self): pass\n"
    )
    write(lab.folder, {"test_it.py": tests + unset})
    options = {"command": command, "package": "lib", "dependencies": ["lib", "torch", "pytest"]}
    result = lab.run(None, gpus=1, **options)
    ended = {short(case.id)[-1]: (case.ending, bool(case.gap)) for case in result.evidence.cases}
    gap, fine = ("skip", True), ("ok", False)
    assert ended.pop("g" if command == PYTEST else "U") == gap
    assert ended == {"a": gap, "b": fine, "c": gap, "d": ("exception", False), "e": gap, "f": fine}
    assert (result.outcome, result.error) == (
        "fail",
        "RuntimeError: CUDA error: device-side assert",
    )
