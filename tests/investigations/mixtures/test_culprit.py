import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import firstbad
from firstbad import BadInput
from firstbad.search.steps import Mark
from firstbad.search.subset import smallest_failing


@given(st.integers(1, 200), st.data())
def test_the_smallest_set_is_found_in_about_log_k_tests_for_each_culprit(count, data):
    guilty = data.draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=3))
    tests = set()

    def test(made):
        tests.add(frozenset(made))
        return Mark.BAD if guilty <= set(made) else Mark.GOOD

    assert set(smallest_failing(range(count), test)) == guilty
    assert len(tests) <= len(guilty) * (math.ceil(math.log2(count)) + 2) - (len(guilty) == 1)


@given(st.sets(st.integers(0, 30), min_size=1, max_size=3), st.sets(st.integers(0, 30), max_size=2))
def test_a_ranked_list_costs_by_the_culprits_places_and_gives_a_minimal_set(guilty, tied):
    tests = set()

    def test(made):
        tests.add(frozenset(made))
        if 0 < len(tied & set(made)) < len(tied):
            return Mark.UNTESTABLE
        return Mark.BAD if guilty <= set(made) else Mark.GOOD

    found = smallest_failing(range(1000), test, ranked=True)
    assert tied or len(tests) <= sum(2 * place.bit_length() + 2 for place in guilty)
    assert test(found) is Mark.BAD
    assert all(test({*found} - {one}) is not Mark.BAD for one in found)


def test_a_ranked_list_is_searched_around_changes_that_never_run():
    def test(made):
        if {0, 3} & {*made}:
            return Mark.UNTESTABLE
        return Mark.BAD if {2, 9} <= {*made} else Mark.GOOD

    assert smallest_failing(range(100), test, ranked=True) == [2, 9]


def test_a_ranked_list_may_have_no_bad_set():
    assert smallest_failing(range(9), lambda made: Mark.GOOD, ranked=True) == []


def test_an_untestable_mixture_does_not_add_a_culprit():
    def test(made):
        if (2 in made) != (6 in made):
            return Mark.UNTESTABLE
        return Mark.BAD if 4 in made else Mark.GOOD

    assert smallest_failing(range(8), test) == [4]


@pytest.fixture
def world(lab):
    """Six packages, each with releases 1 to 4, ten days apart."""

    def culprit(when, requires=None, good=None, bad=None, names="abcdef"):
        for name in "abcdef":
            for number in range(1, 5):
                needs = [r.format(number) for r in (requires or {}).get(name, [])]
                lab.index.add(name, str(number), day=10 * number, requires=needs)
        body = f"""
            from importlib.metadata import distributions
            v = dict.fromkeys("abcdef", 0) | {{d.name: int(d.version) for d in distributions()}}
            assert not ({when})
        """
        script = lab.script(body, dependencies=list(names), package="a")
        ends = {"good": good or "2024-01-12", "bad": bad or "2024-03-01"}
        result = firstbad.culprit(script, **ends, **lab.options)
        return result, [(one.package, one.last_good, one.first_bad) for one in result.culprits]

    return culprit


def freeze(lab, name, text):
    (lab.folder / name).write_text("\n".join(f"{w[0]}=={w[1]}" for w in text.split()))
    return name


@pytest.mark.slow
@pytest.mark.soak
def test_one_culprit_between_two_dates(world):
    result, found = world("v['e'] >= 3")
    assert (result.status, found, len(result.changes)) == ("found", [("e", "2", "3")], 6)
    assert sum(probe.package == "environment" for probe in result.probes) <= 2 + 3 + 1


@pytest.mark.slow
@pytest.mark.soak
def test_two_that_only_fail_together(world):
    assert world("v['b'] >= 2 and v['e'] >= 4")[1] == [("b", "1", "2"), ("e", "3", "4")]


@pytest.mark.slow
def test_a_package_that_drags_the_culprit_along_is_not_blamed(world):
    assert world("v['f'] >= 3", {"a": ["f>={}"]})[1] == [("f", "2", "3")]


@pytest.mark.slow
@pytest.mark.soak
def test_nor_is_one_that_drags_along_two_that_only_fail_together(world):
    found = world("v['b'] >= 2 and v['c'] >= 3", {"a": ["b>={}", "c>={}"]})[1]
    assert found == [("b", "1", "2"), ("c", "2", "3")]


@pytest.mark.slow
def test_freeze_lines_that_the_index_lacks_are_named_and_the_search_goes_on(lab, world):
    (lab.folder / "bad.txt").write_text("a==2+cu121\npython-apt==2.4\n")
    result, found = world(
        "v['a'] > 1", good=freeze(lab, "good.txt", "a1"), bad="bad.txt", names="a"
    )
    assert found == [("a", "1", "2")]
    assert all(line in " ".join(result.warnings) for line in ("a==2+cu121", "python-apt==2.4"))


@pytest.mark.slow
@pytest.mark.soak
def test_a_group_that_moves_as_one_is_named_by_its_leader(world):
    result, found = world("v['d'] >= 3", {"d": ["a=={}", "f=={}"]})
    assert found == [("d", "2", "3")]
    assert [change.package for change in result.culprits[0].along] == ["a", "f"]


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("when", "found"),
    [
        ("v['c']", ("c", None, "1")),
        ("not v['b']", ("b", "1", None)),
        ("v['d'] < 3", ("d", "3", "2")),
    ],
    ids=["added", "removed", "downgraded"],
)
def test_between_two_freezes(lab, world, when, found):
    good, bad = freeze(lab, "good.txt", "a1 b1 d4"), freeze(lab, "bad.txt", "a2 c1 d1")
    assert world(when, good=good, bad=bad, names="a")[1] == [found]


@pytest.mark.parametrize(("when", "status"), [("0", "not-reproduced"), ("1", "no-good")])
def test_ends_that_do_not_differ_blame_nothing(world, when, status):
    result, found = world(when)
    assert (result.status, found) == (status, [])


@pytest.mark.slow
@pytest.mark.soak
def test_virtual_environments_as_the_ends_on_the_command_line(lab, cli):
    lab.history("..BB")
    script = lab.script()
    good, bad = (lab.cache / "envs" / lab.run(script, v).lock for v in ("1.0.0", "1.0.3"))
    code, out, _ = cli("culprit", script, "--good", good, "--bad", bad, "--json", *lab.flags)
    (found,) = json.loads(out)["culprits"]
    assert (code, found["package"], found["last_good"], found["first_bad"]) == (
        0,
        "lib",
        "1.0.1",
        "1.0.2",
    )
    _, out, _ = cli("culprit", script, "--good", good, "--bad", bad, *lab.flags)
    assert "culprit     lib, last good 1.0.1, first bad 1.0.2" in out


def test_an_end_that_is_nothing_known_is_refused(world):
    with pytest.raises(BadInput, match=r"--good: gone\.txt is not a file"):
        world("1", good="gone.txt")


@pytest.mark.slow
@pytest.mark.parametrize(("newest", "status"), [(2, "found"), (3, "range")])
def test_two_that_run_only_beside_each_other_are_named_by_the_users_package(lab, newest, status):
    for name in "ab":
        for number in range(1, newest + 1):
            lab.index.add(name, str(number), f"V = {number}", day=10 * number)
    body = "import a, b\nif a.V != b.V: raise NameError('misfit')\nassert a.V == 1, 'the bug'"
    script = lab.script(body, dependencies=["a", "b"], package="a", expect="the bug")
    result = firstbad.culprit(script, good="2024-01-12", bad="2024-03-01", **lab.options)
    (culprit,) = result.culprits
    assert (result.status, culprit.package, culprit.last_good) == (status, "a", "1")
    assert culprit.candidates == ("2", "3")[: newest - 1]
    assert f"only together with b 1 -> {newest}, so the cause may also lie there" in result.message
