"""Backports, bugs that return, and the requirement that is advised."""

import pytest
from packaging.requirements import Requirement

from support.lab import BEHAVIOURS


def publish(lab, history):
    """Each release is version:letter:day."""
    for release in history.split():
        version, letter, day = release.split(":")
        lab.index.add("lib", version, BEHAVIOURS[letter], day=int(day))
    return lab.script(expect="the bug")


def admitted(lab, requirement):
    versions = (name.split("-")[1] for name in lab.index.projects["lib"])
    return list(Requirement(requirement).specifier.filter(versions))


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("history", "first_bad"),
    [
        ("1.0.0:.:0 1.0.1:.:5 1.0.2:B:99 1.1.0:.:10 1.1.1:B:20 1.2.0:B:30 1.3.0:B:40", "1.1.1"),
        ("1.0.0:.:0 1.0.1:B:99 1.1.0:B:10 1.2.0:B:30 1.3.0:B:40", "1.1.0"),
        # The fix was backported to 1.0.2, whose pass does not clear its line.
        ("1.0.0:.:0 1.0.1:B:5 1.0.2:.:99 1.1.0:B:10 1.3.0:B:40", "1.0.1"),
        # A late patch that is fine changes nothing.
        ("1.0.0:.:0 1.0.1:.:99 1.1.0:B:10 1.3.0:B:40", "1.1.0"),
    ],
)
def test_the_release_that_had_the_bug_first_is_blamed(lab, history, first_bad):
    result = lab.bisect(publish(lab, history), good="1.0.0", bad="1.3.0")
    assert (result.status, result.first_bad) == ("found", first_bad)
    failed = {probe.version for probe in result.probes if probe.outcome == "fail"}
    assert failed.isdisjoint(admitted(lab, result.requirement))


@pytest.mark.parametrize(
    ("letters", "returned", "kept"),
    [(".B..BB", ["1.0.4"], "023"), (".B.xB", ["1.0.3", "1.0.4"], "02"), (".B...x", [], "02")],
)
def test_the_fix_is_checked_against_the_newest_release(lab, letters, returned, kept):
    lab.history(letters)
    result = lab.bisect(lab.script(good="1.0.0", bad="1.0.1"), fix=True)
    assert (result.first_fixed, result.to_dict()["returned_in"]) == ("1.0.2", returned)
    assert admitted(lab, result.requirement) == [f"1.0.{patch}" for patch in kept]
    assert ("came back in" if returned else "is untestable") in result.warnings[0]


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(("letter", "warnings"), [("s", 1), ("u", 0)])
def test_a_newest_release_that_says_nothing_does_not_narrow_the_requirement(lab, letter, warnings):
    lab.history(f".B.{letter}")
    result = lab.bisect(lab.script(good="1.0.0", bad="1.0.1"), fix=True)
    assert (result.requirement, len(result.warnings)) == ("lib!=1.0.1", warnings)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("with_new_torch", "requirement", "said"),
    [
        (".", "lib!=1.0.1", "passes with torch 2 but does not run with torch==1"),
        ("x", "lib!=1.0.1,<1.0.3", "is untestable"),
        ("B", "lib!=1.0.1,<1.0.3", "has the bug with torch 2"),
    ],
)
def test_a_newest_release_is_not_left_out_only_for_a_pin(lab, with_new_torch, requirement, said):
    needy = "import torch\nif torch.VERSION == '1': raise ImportError('torch is too old')\n"
    lab.history(".B.n", n=needy + BEHAVIOURS[with_new_torch])
    for version in "12":
        lab.index.add("torch", version)
    script = lab.script(dependencies=["lib", "torch==1"], expect="the bug")
    result = lab.bisect(script, good="1.0.0", bad="1.0.1", fix=True)
    assert (result.first_fixed, result.requirement) == ("1.0.2", requirement)
    assert [said in warning for warning in result.warnings] == [True]


def test_a_release_from_before_the_fix_is_avoided_though_its_version_is_higher(lab):
    script = publish(lab, "1.0.0:.:0 1.1.0:B:10 1.1.1:.:30 1.2.0:B:20 1.2.1:.:30")
    result = lab.bisect(script, good="1.0.0", bad="1.1.0", fix=True)
    assert admitted(lab, result.requirement) == ["1.0.0", "1.1.1", "1.2.1"]


def test_the_release_that_the_requirement_would_install_is_run(lab):
    script = publish(lab, "5.0.0:.:0 5.0.1:.:10 5.0.2:B:31 5.1.1:B:30")
    lab.index.add("lib", "5.1.0", BEHAVIOURS["."], day=20, yanked=True)
    result = lab.bisect(script, good="5.1.0", bad="5.1.1")
    advice = [(probe.version, probe.outcome) for probe in result.probes if probe.role == "advice"]
    assert advice == [("5.0.2", "fail"), ("5.0.1", "pass")]
    assert result.requirement == "lib!=5.0.2,<5.1.1"


def test_a_sweep_runs_what_its_requirement_would_install(lab):
    lab.history(".B.BB")
    result = lab.sweep(lab.script(), versions="<1.0.3")
    assert admitted(lab, result.requirements["bug"]) == ["1.0.0", "1.0.2"]


def test_no_requirement_is_advised_where_none_passes(lab):
    lab.history("BB")
    result = lab.sweep(lab.script())
    assert not result.requirements and "No requirement is advised" in result.warnings[0]
