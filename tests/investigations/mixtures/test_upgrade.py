import json

import pytest

import firstbad
from firstbad import BadInput
from firstbad.commands.inputs.lists.limits import requirements_of
from support import suites
from support.index import sdist

VERSIONS = """
from importlib.metadata import distributions
v = dict.fromkeys("abcd", 0) | {d.name: int(d.version) for d in distributions() if d.name in "abcd"}
"""


@pytest.fixture
def world(lab):
    """Packages a, b and c, each with releases 1 to 6. `requires` is by release, such as `a2`."""

    def upgrade(
        fails="False", requires=None, good="a==1 b==1 c==1", needs=(), body=None, **options
    ):
        for name in "abc":
            for number in range(1, 7):
                wanted = (requires or {}).get(f"{name}{number}", ())
                yanked = f"{name}{number}" in options.get("yanked", ())
                lab.index.add(name, str(number), day=10 * number, requires=wanted, yanked=yanked)
        options.pop("yanked", None)
        (lab.folder / "good.txt").write_text("\n".join(good.split()))
        code = VERSIONS + (body or f"assert not ({fails})")
        script = None if "command" in options else lab.script(code, dependencies=needs)
        return firstbad.upgrade(script, good="good.txt", **lab.options | options)

    return upgrade


def told(result):
    versions = " ".join(f"{name}{version}" for name, version in result.versions.items())
    return versions, [(one.package, one.last_good, one.first_bad) for one in result.held]


def test_where_all_works_everything_moves_at_once_and_is_run_afresh(world, lab, cli):
    result = world()
    assert (result.status, *told(result)) == ("upgraded", "a6 b6 c6", [])
    assert len({probe.lock for probe in result.probes}) == 2
    code, out, _ = cli("upgrade", "bug.py", "--good", "good.txt", "--json", *lab.flags)
    assert code == 0 and any(not probe["cached"] for probe in json.loads(out)["probes"])


def test_a_hold_names_its_release_its_error_and_what_it_keeps_back(world, lab, cli):
    requires = {f"a{n}": ["b<3"] for n in range(1, 4)}
    result = world("v['a'] > 3", requires, out="pins.txt")
    assert (result.status, *told(result)) == ("held-back", "a3 b2 c6", [("a", "3", "4")])
    assert (lab.folder / "pins.txt").read_text() == "a==3\nb==2\nc==6\n"
    assert (lab.folder / "good.txt").read_text() == "a==1\nb==1\nc==1"
    code, out, _ = cli("upgrade", "bug.py", "--good", "good.txt", *lab.flags)
    assert code == 1
    for line in ("a at 3, since 4 breaks it", "AssertionError", "b at 2 (newest: 6)", "c 1 -> 6"):
        assert line in out


def test_an_environment_that_does_not_work_gets_no_pins(world, lab, cli):
    assert (world("True", out="pins.txt").status, world("True").versions) == ("no-good", {})
    assert cli("upgrade", "bug.py", "--good", "good.txt", *lab.flags)[0] == 3
    assert not (lab.folder / "pins.txt").exists()


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("fails", "requires", "versions", "held"),
    [
        ("v['a'] in (2, 3, 4, 6)", {}, "a5 b6 c6", [("a", "5", "6")]),
        ("v['a'] > 1 or v['c'] > 4", {}, "a1 b6 c4", [("a", "1", "2"), ("c", "4", "5")]),
        # To hold a would do too, but only since it caps b.
        ("v['b'] > 3", {"a1": ["b<2"]}, "a6 b3 c6", [("b", "3", "4")]),
        (
            "v['a'] > 4 or v['b'] > 2",
            {"a1": ["b<2"], "a2": ["b<2"]},
            "a4 b2 c6",
            [("a", "4", "5"), ("b", "2", "3")],
        ),
        # It is b that breaks it, and a cannot move without b.
        ("v['b'] > 3", {"a5": ["b>=5"], "a6": ["b>=6"]}, "a4 b3 c6", [("b", "3", "4")]),
        # Two that only run together, though neither says so.
        ("(v['a'] > 3) != (v['c'] > 3) or v['b'] > 2", {}, "a6 b2 c6", [("b", "2", "3")]),
    ],
)
def test_it_ends_at_the_newest_set_that_works(world, fails, requires, versions, held):
    assert told(world(fails, requires)) == (versions, held)


@pytest.mark.slow
@pytest.mark.soak
def test_of_two_that_only_break_it_together_one_is_held(world):
    assert told(world("v['a'] > 2 and v['b'] > 4")) in (
        ("a2 b6 c6", [("a", "2", "3")]),
        ("a6 b4 c6", [("b", "4", "5")]),
    )


@pytest.mark.slow
def test_the_users_own_requirements_are_kept_to(world, lab):
    (lab.folder / "pyproject.toml").write_text("[project]\ndependencies = ['b[x]<=4', 'other<1']")
    result = world(good="a==1 b==1 c>=1,<3", needs=["a!=6"])
    assert (result.status, *told(result)) == ("upgraded", "a5 b4 c2", [])
    assert sorted(result.limits) == ["a!=6", "b<=4", "c<3,>=1"]


@pytest.mark.slow
@pytest.mark.soak
def test_a_constraint_of_the_machine_is_kept_to_and_named(world, lab, monkeypatch):
    (lab.folder / "constraints.txt").write_text("a<=4\nb<2")
    monkeypatch.setenv("PIP_CONSTRAINT", str(lab.folder / "constraints.txt"))
    result = world(good="a==1 b==3 c==1")
    assert (result.status, *told(result)) == ("upgraded", "a4 b3 c6", [])
    assert result.limits == ("a<=4", "b<2") and "b stays as it is" in result.warnings[0]


@pytest.mark.slow
@pytest.mark.soak
def test_the_projects_extras_count_but_no_group_that_is_for_another_environment(world, lab):
    project = "[project]\ndependencies = ['a[x]']\noptional-dependencies = { old = ['c<2'] }"
    suites.write(lab.folder, {"pyproject.toml": project, "limits.txt": "c<5"})
    result = world(requires={"a6": ["b<3; extra == 'x'"]}, good="-climits.txt a==1 b==1 c==3")
    assert (result.status, *told(result)) == ("upgraded", "a6 b2 c4", [])


@pytest.mark.slow
@pytest.mark.soak
def test_a_new_dependency_that_is_broken_is_held_itself(world):
    result = world("v['b'] > 4", {f"a{n}": ["b"] for n in range(2, 7)}, good="a==1")
    assert told(result) == ("a6 b4", [("b", "4", "5")])


@pytest.mark.slow
@pytest.mark.soak
def test_no_pins_are_written_that_break_a_requirement(world):
    result = world("v['a'] > 1", needs=["a>=2"], out="pins.txt")
    assert (result.status, result.versions) == ("no-good", {}) and "a>=2" in result.message


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(("body", "versions"), [("", "a6 c6"), ("__import__('b')", "a6 b6 c6")])
def test_what_nothing_requires_any_more_stays_only_if_it_is_imported(world, body, versions):
    assert told(world(requires={"a1": ["b"]}, good="a==1 c==1", body=body or "pass")) == (
        versions,
        [],
    )


@pytest.mark.slow
@pytest.mark.soak
def test_the_cuda_wheels_of_the_old_torch_go_with_it(world, lab):
    for number, name in enumerate(("nvidia-old", "nvidia-new"), 1):
        lab.index.add(name, "1")
        lab.index.add("torch", str(number), requires=[name])
    lab.index.add("nvidia-ml-py", "1")
    result = world(good="torch==1 nvidia-old==1 nvidia-ml-py==1", gpus=0)
    assert result.versions == {"nvidia-ml-py": "1", "nvidia-new": "1", "torch": "2"}


@pytest.mark.slow
@pytest.mark.soak
def test_no_yanked_release_is_moved_to(world):
    result = world("v['a'] > 3", yanked=["a3", "a4", "b6"])
    assert told(result) == ("a2 b5 c6", [("a", "2", "4")])


@pytest.mark.slow
@pytest.mark.soak
def test_a_release_that_does_not_build_is_held_back(world, lab):
    lab.index.upload("c", sdist("c", "7", check="raise SystemExit('no compiler')"), day=70)
    result = world()
    assert (
        told(result) == ("a6 b6 c6", [("c", "6", "7")])
        and "Failed to build" in result.held[0].error
    )


@pytest.mark.slow
@pytest.mark.soak
def test_a_release_that_cannot_be_tested_is_held_and_not_blamed(world):
    result = world(body="raise SystemExit(125 * (v['b'] > 4))")
    assert told(result) == ("a6 b4 c6", [("b", "4", None)])
    assert "5 cannot be tested here" in result.held[0].error


@pytest.mark.slow
def test_an_old_failure_hides_no_new_one_and_a_skip_is_no_pass(world, lab):
    bodies = {"old": "assert False", "new": "assert v['a'] < 3", "fine": "pass"}
    bodies["lost"] = "v['c'] > 5 and self.skipTest('later')"
    tests = suites.suite(**bodies).replace(", lib\nNEW = lib.VERSION != '1.0.0'", VERSIONS)
    suites.write(lab.folder, {"test_all.py": tests})
    result = world(command=suites.UNITTEST)
    assert told(result) == ("a2 b6 c5", [("a", "2", "3"), ("c", "5", None)])
    assert [*map(suites.short, result.held[0].tests)] == ["new"]
    assert "test_old already fails" in result.warnings[0]


@pytest.mark.slow
@pytest.mark.soak
def test_with_a_measure_it_has_to_train_the_same(world):
    body = "assert v['a'] < 6\nfor step in range(3): print({'loss': 1 / (step + 1 + (v['b'] > 2))})"
    result = world(body=body, compare="output")
    assert told(result) == ("a5 b2 c6", [("a", "5", "6"), ("b", "2", "3")])
    assert "output" in result.held[1].error


@pytest.mark.slow
@pytest.mark.soak
def test_a_bug_that_shows_in_some_runs_is_held_back(world, lab, writable):
    count = f"file = open({str(lab.folder / 'count')!r}, 'a'); file.write('.')\n"
    result = world(body=count + "assert v['a'] < 5 or file.tell() % 2 == 0")
    assert told(result) == ("a4 b6 c6", [("a", "4", "5")])


@pytest.mark.slow
@pytest.mark.soak
def test_what_a_list_leaves_open_is_of_its_day_if_it_has_to_be(world):
    result = world("v['b'] > v['a'] + 1", good="a==2 b")
    assert told(result) == ("a6 b6", []) and "as of 2024-01-22" in result.warnings[0]


@pytest.mark.parametrize("out", ["good.txt", "bug.py", "./sub/../good.txt", "base.txt", "uv.lock"])
def test_out_cannot_be_a_file_of_the_users(world, lab, out):
    (lab.folder / "sub").mkdir()
    suites.write(lab.folder, {"base.txt": "a==1\n", "uv.lock": "version = 1\n"})
    with pytest.raises(BadInput, match="would overwrite"):
        world(out=out, good="-rbase.txt")


def test_limits_are_read_from_extras_groups_and_poetry(tmp_path):
    (tmp_path / "pyproject.toml").write_text("""
        [project]
        dependencies = ["free", "a[x]<2"]
        optional-dependencies = { more = ["b>=1; python_version < '3.9'"] }
        [dependency-groups]
        dev = ["c~=1.2", { include-group = "other" }]
        [tool.poetry.dependencies]
        python = "^3.9"
        d = "^1.2.3"
        e = { version = "^0.4", extras = ["x"] }
        f = "~1.2.3"
        g = "*"
        h = { git = "somewhere" }
        [tool.poetry.group.test.dependencies]
        i = "1.5"
    """)
    assert requirements_of(tmp_path) == [
        ["free", "a[x]<2", "d<2,>=1.2.3", "e[x]<0.5,>=0.4", "f<1.3,>=1.2.3", "g"],
        ['b>=1; python_version < "3.9"'],
        ["c~=1.2"],
        ["i==1.5"],
    ]
