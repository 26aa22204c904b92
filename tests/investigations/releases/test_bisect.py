import pytest

from firstbad import BadInput


def bisect(lab, letters, **options):
    lab.history(letters)
    ends = {"good": "1.0.0", "bad": f"1.0.{letters.rindex('B') if 'B' in letters else 1}"}
    return lab.bisect(lab.script(expect="the bug"), **ends | options)


@pytest.mark.slow
def test_it_finds_the_bug_and_its_fix_and_a_second_run_runs_nothing(lab):
    result = bisect(lab, "..x.BBx..", fix=True)
    assert (result.status, result.last_good, result.first_bad) == ("found", "1.0.3", "1.0.4")
    assert (result.fix_status, result.first_fixed, result.confirmed) == ("found", "1.0.7", True)
    assert result.requirement == "lib!=1.0.4,!=1.0.5,!=1.0.6"
    assert len(lab.results()) == len(result.probes)
    again = bisect(lab, "..x.BBx..", fix=True)
    assert [p.version for p in again.probes] == [p.version for p in result.probes]
    assert all(probe.cached for probe in again.probes)


def test_a_finished_bisection_repeats_offline(lab):
    bisect(lab, ".uB")
    lab.index.close()
    again = bisect(lab, ".uB")
    assert again.candidates == ("1.0.1", "1.0.2")
    assert all(probe.cached for probe in again.probes)


def test_untestable_releases_at_the_boundary_give_a_range(lab):
    result = bisect(lab, ".xusB")
    assert (result.status, result.first_bad, result.last_good) == ("range", None, "1.0.0")
    assert result.candidates == ("1.0.1", "1.0.2", "1.0.3", "1.0.4")


@pytest.mark.slow
@pytest.mark.soak
def test_untestable_ends_move_inward(lab):
    assert bisect(lab, "ux.Bxu", bad="1.0.5").first_bad == "1.0.3"


@pytest.mark.slow
@pytest.mark.soak
def test_a_passing_bad_end_is_retried_before_not_reproduced(lab):
    result = bisect(lab, "..")
    assert (result.status, result.candidates, result.fix_status) == ("not-reproduced", (), None)
    assert [probe.role for probe in result.probes[:3]] == ["search", "repeat", "repeat"]


def test_a_script_and_a_package_name_are_enough(lab):
    lab.history("..x.BB..")
    script = lab.folder / "bare.py"
    script.write_text("import lib\nlib.work()\n")
    result = lab.bisect(script, package="LIB", fix=True)
    assert (result.first_bad, result.first_fixed) == ("1.0.4", "1.0.6")
    assert (result.signature, result.learned) == ("ValueError: the bug (at bare.py:2)", True)


@pytest.mark.slow
@pytest.mark.soak
def test_a_learned_signature_tells_two_checks_of_one_script_apart(lab):
    lab.history(".1.122", **{".": "A = B = 0", "1": "A, B = 1, 0", "2": "A, B = 0, 1"})
    for check in ("assert not {}", "if {}: sys.exit(1)", "[0][{}]"):
        body = f"import lib, sys\n{check.format('lib.A')}\n{check.format('lib.B')}"
        result = lab.bisect(lab.script(body, good="1.0.0", bad="1.0.5"))
        assert (result.status, result.candidates) == ("range", ("1.0.3", "1.0.4"))


@pytest.mark.parametrize(
    ("body", "keys", "status"),
    [
        ("prnt()", {"good": "1.0.0"}, "no-good"),
        ("prnt()", {}, "no-good"),
        ("prnt()", {"expect": "the bug"}, "untestable"),
        ("pass", {}, "not-reproduced"),
    ],
)
def test_a_repro_that_fails_everywhere_or_nowhere_blames_nothing(lab, body, keys, status):
    lab.history("..BB")
    result = lab.bisect(lab.script(body, **keys), fix=True)
    assert (result.status, result.first_bad, result.fix_status) == (status, None, "unknown")
    assert "is blamed" in result.message


@pytest.mark.parametrize(("letters", "status"), [(".BB", "not-fixed"), (".Bx", "unknown")])
def test_only_a_pass_is_a_fix(lab, letters, status):
    result = bisect(lab, letters, fix=True, bad="1.0.1")
    assert (result.fix_status, result.first_fixed) == (status, None)
    assert result.requirement == "lib<1.0.1"


def test_the_bad_ends_own_line_comes_first_and_other_boundaries_are_mentioned(lab):
    lab.history(".BBBBB")
    lab.index.add("lib", "1.1.0", "def work(): pass")
    lab.index.add("lib", "1.1.1", "def work(): raise ValueError('the bug')")
    result = lab.bisect(lab.script(good="1.0.0", bad="1.1.1"))
    assert (result.last_good, result.first_bad) == ("1.1.0", "1.1.1")
    assert "more than one boundary" in result.warnings[0]


@pytest.mark.slow
@pytest.mark.soak
def test_yanked_and_post_releases_count_and_pre_releases_only_when_asked(lab):
    lab.history(".")
    bug = "def work(): raise ValueError('the bug')"
    lab.index.add("lib", "1.0.0.post1", "def work(): pass")
    lab.index.add("lib", "1.1rc1", bug)
    lab.index.add("lib", "1.1", bug, yanked=True)
    lab.index.add("lib", "1.2", bug)
    result = lab.bisect(lab.script())
    assert (result.last_good, result.first_bad) == ("1.0.0.post1", "1.1")
    assert result.bad.to_dict()["yanked"]
    assert lab.bisect(lab.script(), pre=True).first_bad == "1.1rc1"


@pytest.mark.slow
@pytest.mark.soak
def test_jobs_give_the_same_answer(lab):
    assert bisect(lab, "...x..BBBB", jobs=3).first_bad == "1.0.6"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"good": "1.0.2", "bad": "1.0.0"}, "Swap them"),
        ({"good": "1.0.1", "bad": "1.0.1"}, "must come before"),
        ({"good": "1.0.7"}, r"no release 1\.0\.7"),
        ({"package": "libb"}, "no package libb. Did you mean lib"),
        ({"confidence": 1.0}, "--confidence"),
        ({"as_of": "last week"}, "--as-of"),
        ({"godo": "1"}, "Did you mean good"),
    ],
)
def test_bad_input_is_refused_before_any_probe(lab, options, message):
    with pytest.raises(BadInput, match=message):
        bisect(lab, "..B", **options)
    assert lab.results().empty


def test_a_sweep_gives_ranges_and_a_requirement(lab):
    lab.history(".BB.x.xB.")
    result = lab.sweep(lab.script(expect="the bug"), versions=">1.0.0")
    assert result.affected == {"bug": [("1.0.1", "1.0.2"), ("1.0.7", "1.0.7")]}
    assert result.untestable == {"bug": ["1.0.4", "1.0.6"]}
    assert result.requirements == {"bug": "lib!=1.0.1,!=1.0.2,!=1.0.6,!=1.0.7"}
