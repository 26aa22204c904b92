"""No command blames a release for what virtual GPUs may have done. tests/e2e has the real torch."""

import pytest

import firstbad
from support import virtual
from support.suites import UNITTEST, short, suite, write
from support.virtual import working

slow, soak = pytest.mark.slow, pytest.mark.soak
ENDS = {"good": "1.0.0", "bad": "1.0.1"}
ROUGH = "torch.gaps.approximate('a kernel was rough')"
CHECKED = "assert lib.work() == 1"
IN_DOUBT = "That may be the virtual GPUs' doing: only the later one was approximated: a kernel"


@pytest.fixture
def releases(lab):
    def releases(old, new, body=CHECKED, **keys):
        virtual.add_torch(lab.index)
        lab.history("AB", A=working(old), B=working(new))
        return virtual.script(lab, body, **keys)

    return releases


def qualify(lab, *scripts, **options):
    return firstbad.qualify("lib==1.0.1", *scripts, **lab.options | options)


@slow
@pytest.mark.parametrize(
    ("new", "status", "change"),
    [("torch.fault()", "untestable", "untestable"), ("torch.mistake()", "found", "regressed")],
)
def test_a_fault_is_not_blamed_and_a_mistake_is(lab, releases, new, status, change):
    script = releases("return 1", new)
    assert lab.bisect(script, **ENDS).status == status
    assert qualify(lab, script).rows[0].change == change


@slow
@pytest.mark.parametrize("on_a_gpu", ["torch.fault()", pytest.param(ROUGH, marks=soak)])
def test_a_comparison_does_not_turn_to_the_cpus_branch(lab, releases, on_a_gpu):
    """There the first would be `qualified`, and the second `regressed`."""
    has_one = "__import__('os').environ.get('FIRSTBAD_GPUS')"
    new = f"{has_one} and {on_a_gpu}; return {1 + (on_a_gpu == ROUGH)}"
    releases("return 1", new)
    script = lab.script(f"import lib\n{CHECKED}  # x.cuda()", dependencies=["lib", "torch"])
    result = qualify(lab, script)
    assert result.status == "inconclusive" and "--device cuda" in result.hint.next
    assert {probe.evidence.device for probe in result.probes} == {"cpu-emulated"}
    assert firstbad.diff(script, **ENDS | lab.options).status in ("untestable", "inconclusive")


@slow
@pytest.mark.parametrize(
    ("old", "on_the_cpu"),
    [
        ("return 1", "1 / 0"),
        pytest.param(
            "on_a_gpu and torch.fault(); return 1", "raise RuntimeError(LACKS)", marks=soak
        ),
    ],
)
def test_a_search_does_not_blame_the_cpu_for_a_gap(lab, releases, old, on_the_cpu):
    """Without GPUs the new release fails, but the program was written for them."""
    first = "on_a_gpu = __import__('os').environ.get('FIRSTBAD_GPUS'); "
    lacks = repr("\"histogram_cpu\" not implemented for 'Int'")
    releases(
        first + old, f"{first}on_a_gpu and torch.fault(); {on_the_cpu}".replace("LACKS", lacks)
    )
    script = lab.script(f"import lib\n{CHECKED}  # x.cuda()", dependencies=["lib", "torch"])
    assert lab.bisect(script, **ENDS).status == "untestable"


@slow
def test_no_command_blames_a_number_beside_a_new_approximation(lab, releases):
    script = releases("return 1", f"{ROUGH}; return 2")
    found = lab.bisect(script, **ENDS)
    assert (found.status, found.candidates, found.requirement) == ("inconclusive", (), None)
    assert IN_DOUBT in found.message
    qualified = qualify(lab, script)
    assert qualified.status == "inconclusive" and IN_DOUBT in qualified.rows[0].detail
    swept = lab.sweep(script)
    assert (swept.affected, swept.requirements) == ({"bug": []}, {})
    assert swept.untestable == {"bug": ["1.0.1"]}


@slow
@soak
@pytest.mark.parametrize("command", [firstbad.why, firstbad.diff, firstbad.culprit])
def test_nor_do_those_that_compare_environments(lab, releases, command):
    script, ends = releases("return 1", f"{ROUGH}; return 2"), ENDS
    if command is firstbad.culprit:
        lists = {end: f"lib=={version}\ntorch==1" for end, version in ENDS.items()}
        write(lab.folder, {f"{end}.txt": text for end, text in lists.items()})
        ends = {end: lab.folder / f"{end}.txt" for end in ENDS}
    result = command(script, **ends | lab.options)
    assert result.status == "inconclusive" and IN_DOUBT in result.message


@slow
@soak
@pytest.mark.parametrize(
    ("old", "new", "keys", "status"),
    [
        (f"{ROUGH}; return 1", f"{ROUGH}; return 2", {}, "found"),
        ("return 1", f"{ROUGH}; 1 / 0", {}, "found"),
        ("return 1", "torch.gaps.approximate('a sensor', is_harmless=True)", {}, "found"),
        ("return 1", "return 2", {"compare": "output"}, "found"),
        (f"{ROUGH}; return 1", "return 2", {"compare": "output"}, "inconclusive"),
    ],
)
def test_clear_evidence_takes_no_more_runs(lab, releases, old, new, keys, status):
    result = lab.bisect(
        releases(old, new, "print(lib.work())" if keys else CHECKED, **keys), **ENDS
    )
    assert result.status == status
    assert "trace" not in {probe.role for probe in result.probes}


@slow
@pytest.mark.parametrize(
    ("new", "status"),
    [("mm=(1, 3)", "inconclusive"), pytest.param("mm=(2, 3)", "found", marks=soak)],
)
def test_between_two_torches_the_kernels_are_compared(lab, new, status):
    """Its result has changed either for the same argument, or along with the argument."""
    lab.history(".")
    for version, results in (("1", "mm=(1, 2)"), ("2", new)):
        virtual.add_torch(lab.index, version, f"audit({results})", day=int(version))
    script = virtual.script(lab, "assert torch.VERSION == '1'", package="torch")
    result = lab.bisect(script, good="1", bad="2")
    assert result.status == status
    assert ("kernel of mm gives another result" in result.message) == (status != "found")


@slow
@pytest.mark.parametrize("has_regressed", [False, pytest.param(True, marks=soak)])
def test_a_test_that_meets_a_gap_is_neither_regressed_nor_tested(lab, releases, has_regressed):
    releases("pass", "torch.fault()")
    tests = suite(
        gap="os.environ['BUSY'] = '1'; lib.work(); del os.environ['BUSY']",
        fine="pass",
        leavings="assert 'BUSY' not in os.environ",
        new="import torch; torch.mistake() if NEW else torch.fault()",
        old="import torch; torch.fault()",
        real=f"if NEW and {has_regressed}: 1 / 0",
    )
    write(lab.folder, {"test_it.py": tests})
    result = qualify(lab, command=UNITTEST, dependencies=["lib", "torch"], gpus=1)
    assert result.status == ("regressed" if has_regressed else "inconclusive")
    assert {short(test.id): test.change for test in result.rows[0].tests} == {
        **dict.fromkeys(("gap", "new", "old"), "untestable"),
        "fine": "unchanged",
        "leavings": "unchanged",
        "real": "regressed" if has_regressed else "unchanged",
    }
    assert has_regressed or "needs a real GPU" in result.rows[0].detail


@slow
@soak
def test_a_test_that_meets_a_gap_is_not_bisected_and_not_cleared(lab, releases):
    releases("pass", "torch.fault()")
    write(lab.folder, {"test_it.py": suite(gap="lib.work()", fine="pass")})
    options = {"command": UNITTEST, "package": "lib", "dependencies": ["lib", "torch"], "gpus": 1}
    result = lab.bisect(None, **ENDS | options)
    assert result.status == "untestable" and "needs a real GPU" in result.message
