"""The project's constraints and overrides hold, but for what a request pins."""

import pytest

from firstbad.environments.indexes import Indexes
from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import Request
from firstbad.environments.resolving.rules import ruled
from firstbad.model.packages.lock import Pin
from support.sources import PROJECT, Two, header

LIMIT, OVERRIDE = 'constraint-dependencies = ["dep<2"]', 'override-dependencies = ["dep==1"]'
SCOPED = 'override-dependencies = [{ package = { name = "strict" }, dependencies = ["dep==1"] }]'


@pytest.fixture
def two(lab, monkeypatch):
    two = Two(lab, monkeypatch)
    for version in "123":
        two.public.add("dep", version)
    two.public.add("lib", "1", requires=["dep"])
    two.public.add("strict", "1", requires=["dep>=3"])
    yield two
    two.private.close()


@pytest.mark.parametrize(
    ("package", "files", "variable"),
    [
        ("lib", {"pyproject.toml": f"{PROJECT}[tool.uv]\n{LIMIT}"}, None),
        ("lib", {"pyproject.toml": f"{PROJECT}[tool.uv]\n{LIMIT}", "uv.toml": ""}, None),
        ("lib", {"t.py": header(f"[tool.uv]\n{LIMIT}")}, None),
        ("lib", {"r.txt": "-c in/c.txt", "in/c.txt": "-r d.txt", "in/d.txt": "dep<2"}, None),
        ("lib", {"c.txt": "dep<2\ndep>2; os_name == 'nt'"}, "UV_CONSTRAINT"),
        ("lib", {"c.txt": "dep<2"}, "PIP_CONSTRAINT"),
        ("lib", {"c.txt": "[global]\nconstraint = d.txt", "d.txt": "dep<2"}, "PIP_CONFIG_FILE"),
        ("strict", {"pyproject.toml": f"{PROJECT}[tool.uv]\n{OVERRIDE}"}, None),
        ("strict", {"pyproject.toml": f"{PROJECT}[tool.uv]\n{SCOPED}"}, None),
        ("strict", {"c.txt": "dep==1"}, "UV_OVERRIDE"),
    ],
)
def test_a_rule_holds_unless_its_package_is_the_one_under_test(two, package, files, variable):
    two.write({"r.txt": ""} | files)
    if variable:
        two.setenv(variable, "c.txt")
    assert two.resolve(package=package, requirements=["r.txt"])["dep"] == "1 public"
    options = {"requirements": ["r.txt"], "dependencies": [package]}
    assert two.resolve("2", "dep", **options)["dep"] == "2 public"


def test_constraints_may_be_at_a_url(two):
    two.private.files["/c.txt"] = b"dep<2"
    two.write({"r.txt": f"--constraint=http://127.0.0.1:{two.private.port}/c.txt"})
    assert two.resolve(requirements=["r.txt"])["dep"] == "1 public"


def test_an_excluded_dependency_is_left_out(two):
    two.write({"uv.toml": 'exclude-dependencies = ["dep"]'})
    assert two.resolve() == {"lib": "1 public"}
    assert two.resolve("2", "dep") == {"dep": "2 public"}


@pytest.mark.parametrize("kind", ["constraint", "override"])
def test_a_rule_that_is_younger_than_the_date_is_met_with_what_it_needs(two, kind):
    two.public.add("dep", "4", day=100, requires=["young"])
    two.public.add("young", "1", day=90)
    two.write({"uv.toml": f'{kind}-dependencies = ["dep>=4"]'})
    assert two.resolve() == {"lib": "1 public", "dep": "4 public", "young": "1 public"}


@pytest.mark.parametrize(
    ("request_", "constraints", "overrides"),
    [
        ({}, ("a<2",), ("b==1",)),
        ({"requirements": ("a==1.*", "b>0")}, ("a<2",), ("b==1",)),
        ({"requirements": ("a==2", "b[x]==2")}, (), ("b[x]==2",)),
        ({"requirements": ("a==2; os_name == 'nt'",)}, ("a<2",), ("b==1",)),
        ({"overrides": ("a>2", "b>2")}, (), ("a>2", "b>2")),
        ({"keep": (Pin("a", "1"), Pin("b", "1"))}, ("a<2",), ("b==1",)),
        ({"keep": (Pin("a", "2"), Pin("b", "2"))}, (), ("b",)),
    ],
)
def test_what_a_request_pins_keeps_or_overrides_wins(request_, constraints, overrides):
    request = Request(**{"requirements": (), "python": OWN, "cutoff": None} | request_)
    found, _ = ruled(request, Indexes(constraints=("a<2",), overrides=("b==1",)))
    assert (found.constraints, found.overrides) == (constraints, overrides)
