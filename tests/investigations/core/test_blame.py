"""What is checked before a release is blamed: companions, the control, slowness, flakiness."""

import pytest

from firstbad import MachineFault
from support.lab import BEHAVIOURS

WORK = "import dep\nNEW = {new}\ndef work():\n    if {when}: raise ValueError('the bug')"


def two_releases(lab, when):
    """lib and its dependency both move from 1 to 2; the bug shows `when`."""
    for version, day in [("1", 0), ("2", 10)]:
        code = WORK.format(new=version == "2", when=when)
        lab.index.add("lib", version, code, day=day, requires=["dep"])
        lab.index.add("dep", version, f"NEW = {version == '2'}", day=day)


@pytest.mark.parametrize(
    ("when", "status", "first_bad", "confirmed"),
    [
        ("NEW", "found", "2", True),
        ("dep.NEW", "companion", None, False),
        ("NEW and dep.NEW", "found", "2", False),
    ],
)
def test_the_swap_test(lab, when, status, first_bad, confirmed):
    two_releases(lab, when)
    result = lab.bisect(lab.script())
    assert (result.status, result.first_bad, result.confirmed) == (status, first_bad, confirmed)
    assert result.to_dict()["companions"] == [{"package": "dep", "before": "1", "after": "2"}]


def test_a_swap_moves_only_what_the_release_requires(lab):
    two_releases(lab, "NEW")
    lab.index.add("lib", "2", WORK.format(new=True, when="NEW"), day=10, requires=["dep>=2"])
    lab.index.add("bystander", "1")
    lab.index.add("bystander", "2", day=5)
    result = lab.bisect(lab.script(dependencies=["lib", "bystander"]))
    swap = next(probe for probe in result.probes if probe.role == "swap")
    assert swap.locked.versions == {"lib": "2", "dep": "2", "bystander": "1"}


def test_a_companion_that_the_release_insists_on_is_named_with_the_blame(lab):
    two_releases(lab, "dep.NEW")
    lab.index.add("lib", "2", WORK.format(new=True, when="dep.NEW"), day=10, requires=["dep>=2"])
    result = lab.bisect(lab.script())
    assert (result.first_bad, result.confirmed) == ("2", True)
    assert list(map(str, result.swap.required)) == ["dep 1 -> 2"]
    assert "comes from what it now requires (dep 1 -> 2)" in result.warnings[0]


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("when", "fix_status", "first_fixed"),
    [("not NEW", "found", "2"), ("not dep.NEW", "unknown", None)],
)
def test_a_fix_is_swap_tested_too(lab, when, fix_status, first_fixed):
    two_releases(lab, when)
    lab.index.add("lib", "0", "def work(): pass", day=-5)
    result = lab.bisect(lab.script(good="0", bad="1"), fix=True)
    assert (result.first_bad, result.fix_status) == ("1", fix_status)
    assert result.first_fixed == first_fixed


@pytest.mark.slow
@pytest.mark.soak
def test_a_companion_that_only_hid_the_fix_is_not_credited_with_it(lab):
    lab.history(".B..")
    for version, day, code in [("1", 0, ""), ("2", 15, "raise KeyError"), ("3", 25, "")]:
        lab.index.add("dep", version, code, day=day)
    script = lab.script("import dep, lib; lib.work()", dependencies=["lib", "dep"])
    result = lab.bisect(script, good="1.0.0", bad="1.0.1", fix=True)
    assert (result.first_fixed, result.fix.swap.confirmed) == ("1.0.3", True)


def test_what_a_hold_breaks_is_not_learned_as_the_bug(lab):
    lab.index.add("dep", "1")
    lab.index.add("dep", "2", "NEW = 1")
    needs = "from dep import NEW\n"
    lab.history(".NM", N=needs + BEHAVIOURS["."], M=needs + BEHAVIOURS["B"])
    result = lab.bisect(lab.script(dependencies=["lib", "dep"], hold=["dep==1"]))
    assert (result.first_bad, result.signature[:19]) == ("1.0.2", "ValueError: the bug")
    assert {probe.error for probe in result.probes if probe.outcome == "fail"} == {result.bad.error}


CONTROLLED = {
    "B": "def work(on):\n    if on: raise ValueError('the bug')",
    "A": "def work(on): raise ValueError('the bug')",
    ".": "def work(on): pass",
}


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("letters", "status", "candidates"),
    [
        ("..B", "found", ("1.0.2",)),
        ("..A", "control-failed", ()),
        (".AA.B", "found", ("1.0.4",)),
        (".AAB", "range", ("1.0.1", "1.0.2", "1.0.3")),
    ],
)
def test_a_failure_that_the_control_shares_is_not_this_bug(lab, letters, status, candidates):
    lab.history(letters, **CONTROLLED)
    script = lab.script("import lib, sys; lib.work('--off' not in sys.argv)", control=["--off"])
    result = lab.bisect(script, good="1.0.0")
    assert (result.status, result.candidates) == (status, candidates)
    affected = [("1.0.%d" % letters.index("B"),) * 2] if "B" in letters else []  # noqa: UP031
    assert lab.run(script, "1.0.2").outcome == ("fail" if letters[2] == "B" else "other")
    assert lab.sweep(script).affected == {"bug": affected}


TIMES = {
    "H": "import time\ndef spin(): time.sleep(600)\nwork = spin",
    "L": "import time\ndef work(): time.sleep(2); raise ValueError('the bug')",
    "S": "import time\ndef work(): time.sleep(2.5)",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("letters", "keys", "status", "candidates"),
    [
        ("..H", {"expect": "^Timeout"}, "found", ("1.0.2",)),
        (".SB", {}, "range", ("1.0.1", "1.0.2")),
        (".SL", {}, "found", ("1.0.2",)),
        (".S", {}, "not-reproduced", ()),
        (".SH", {"expect": "^Timeout"}, "found", ("1.0.2",)),
    ],
)
@pytest.mark.soak
def test_hangs_are_bisected_and_slow_releases_are_not_blamed(
    lab, letters, keys, status, candidates
):
    lab.history(letters, **TIMES)
    script = lab.script(good="1.0.0", bad=f"1.0.{len(letters) - 1}", timeout=1.5, **keys)
    result = lab.bisect(script)
    assert (result.status, result.candidates) == (status, candidates)


def test_a_crash_is_bisected(lab):
    lab.history(".xC", C="import ctypes\ndef work(): ctypes.string_at(0)")
    result = lab.bisect(lab.script())
    assert (result.signature[:15], result.candidates) == ("Signal: SIGSEGV", ("1.0.1", "1.0.2"))


def every_other_time(lab, first):
    """A bug from 1.0.3 on that each release shows in every other run."""
    lab.rights = {"writable": lab.folder}
    code = f"""
def work():
    with open("{lab.folder}/runs-" + VERSION, "a") as runs:
        count = runs.tell()
        runs.write(".")
    if (count + ({first})) % 2: raise ValueError("the bug")
"""
    lab.history("...FFFF", F=code)
    return lab.script(good="1.0.0", bad="1.0.6")


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("first", ["0", "VERSION == '1.0.6'"], ids=["passes", "fails"])
def test_an_ordinary_search_notices_flakiness_whatever_the_bad_end_does_first(lab, first):
    script = every_other_time(lab, first)
    result = lab.bisect(script)
    assert (result.first_bad, result.confidence >= 0.95) == ("1.0.3", True)
    assert "flaky" in result.warnings[0]
    assert all(probe.cached for probe in lab.bisect(script).probes)


@pytest.mark.slow
@pytest.mark.soak
def test_a_lucky_pass_is_not_a_flaky_bugs_fix(lab):
    script = every_other_time(lab, "0")
    lab.index.add("lib", "1.0.7", "def work(): pass", day=70)
    result = lab.bisect(script, bad="1.0.4", flaky=True, fix=True)
    assert (result.first_bad, result.first_fixed) == ("1.0.3", "1.0.7")


def test_a_flaky_search_keeps_to_its_budget(lab):
    result = lab.bisect(every_other_time(lab, "1"), flaky=True, max_runs=3)
    assert (result.status, result.first_bad, len(result.probes)) == ("inconclusive", None, 3)


@pytest.mark.parametrize("requires", [["dep>=2"], ["dep"]])
@pytest.mark.usefixtures("writable")
def test_a_slow_repro_that_failed_once_is_run_again_before_any_blame(lab, monkeypatch, requires):
    monkeypatch.setattr("firstbad.investigations.core.boundary._REPEAT_FIRST_BAD", (0.0, 1, 2))
    lab.index.add("dep", "1")
    lab.index.add("dep", "2", day=5)
    lab.index.add("lib", "1.0.0", requires=["dep"])
    lab.index.add("lib", "1.0.1", day=10, requires=requires)
    body = f"import os\nos.mkdir('{lab.folder}/once')\nraise ValueError('the bug')"
    body = f"try:\n    exec({body!r})\nexcept FileExistsError:\n    pass"
    result = lab.bisect(lab.script(body, good="1.0.0", bad="1.0.1", expect="the bug"), max_runs=1)
    assert "flaky" in result.warnings[0]


def test_a_requirement_of_the_releases_own_gets_no_pin_that_would_cure_nothing(lab):
    two_releases(lab, "dep.NEW")
    lab.index.add("lib", "2", WORK.format(new=True, when="dep.NEW"), day=10, requires=["dep>=2"])
    assert lab.bisect(lab.script()).requirement is None


@pytest.mark.parametrize(
    ("old_needs", "new_needs", "new_code", "status"),
    [
        ("lib", "lib>=2", "", "companion"),
        ("lib<2", "lib>=2", "", "companion"),
        ("lib<2", "lib", "", "companion"),
        ("lib", "lib>=2", "from lib import NEW", "inconclusive"),
        ("lib<2", "lib>=2", "from lib import NEW", "inconclusive"),
    ],
)
def test_a_plugins_bug_is_not_blamed_on_the_package_that_it_pins(
    lab, old_needs, new_needs, new_code, status
):
    lab.index.add("lib", "1")
    lab.index.add("lib", "2", "NEW = 1", day=10)
    lab.index.add("plug", "1", BEHAVIOURS["."], requires=[old_needs])
    lab.index.add("plug", "2", f"{new_code}\n{BEHAVIOURS['B']}", day=10, requires=[new_needs])
    result = lab.bisect(lab.script("import plug\nplug.work()", dependencies=["lib", "plug"]))
    assert (result.status, result.first_bad, result.requirement) == (status, None, None)


def test_a_bug_behind_a_lifted_cap_is_the_dependencys(lab):
    two_releases(lab, "dep.NEW")
    lab.index.add("lib", "1", WORK.format(new=False, when="dep.NEW"), requires=["dep<2"])
    assert lab.bisect(lab.script()).status == "companion"


@pytest.mark.usefixtures("writable")
def test_a_companions_flaky_bug_is_not_blamed_on_the_package(lab):
    """It passes only on its first two runs beside the older release."""
    two_releases(lab, "dep.NEW and (NEW or dep.third_run())")
    count = f"open('{lab.folder}/runs', 'a')"
    code = f"NEW = True\ndef third_run():\n    with {count} as f: f.write('.'); return f.tell() > 2"
    lab.index.add("dep", "2", code, day=10)
    assert lab.bisect(lab.script()).status == "companion"


LOOKALIKES = {
    "C": "def work(): setup()\ndef setup(): raise OSError('worker exited with code 2')",
    "K": "def work(): train()\ndef train(): raise OSError('worker exited with code 139')",
    "Z": "def work(): setup(0)\ndef setup(n):\n    return 1 / n",
    "D": "def work(): train(0)\ndef train(steps):\n    return 2 / steps",
}


@pytest.mark.parametrize("keys", [{}, {"expect": "worker exited"}])
def test_a_failure_of_another_kind_is_not_blamed_though_it_fits_the_signature(lab, keys):
    lab.history(".CK", **LOOKALIKES)
    result = lab.bisect(lab.script(good="1.0.0", **keys))
    assert (result.status, result.candidates) == ("range", ("1.0.1", "1.0.2"))
    assert set(lab.results().query("version == '1.0.1'")["outcome"]) == {"other"}


def test_a_doubtful_likeness_shows_both_failures(lab):
    lab.history(".ZD", **LOOKALIKES)
    (warning,) = lab.bisect(lab.script(good="1.0.0")).warnings
    assert "1.0.1: ZeroDivisionError: division by zero, in setup" in warning
    assert "1.0.2: ZeroDivisionError: division by zero, in train" in warning


HUNGRY = {"M": "def work(): raise MemoryError"}


@pytest.mark.slow
def test_one_release_that_runs_out_of_memory_is_untestable(lab):
    lab.history("..MBB", **HUNGRY)
    result = lab.bisect(lab.script(good="1.0.0"))
    assert (result.status, result.candidates) == ("range", ("1.0.2", "1.0.3"))
    assert "out of memory" in result.warnings[0]
    assert lab.sweep(lab.script()).untestable == {"bug": ["1.0.2"]}


@pytest.mark.parametrize("letters", [".M", "MMMMMM"])
def test_memory_that_leaves_no_answer_is_a_fault_of_the_machine(lab, letters):
    lab.history(letters, **HUNGRY)
    with pytest.raises(MachineFault, match="ran out of memory"):
        lab.bisect(lab.script(good="1.0.0", bad=f"1.0.{len(letters) - 1}"))
    assert "skip" not in set(lab.results()["outcome"])


def test_a_dependency_that_moves_in_step_with_the_package_does_not_withhold_the_blame(lab):
    """As tokenizers does with transformers, which checks its version on import."""
    two_releases(lab, "")
    for version, day in [("1", 0), ("2", 10)]:
        lab.index.add("twin", version, day=day)
        code = WORK.format(new=version == "2", when="NEW and dep.NEW")
        code += "\nimport twin\nassert twin.VERSION == VERSION"
        lab.index.add("lib", version, code, day=day, requires=["dep", f"twin=={version}"])
    result = lab.bisect(lab.script())
    assert (result.first_bad, result.confirmed, result.warnings) == ("2", False, ())
