"""A lock that only changes one package asks the index about that one."""

import pytest

from firstbad.commands.parts.wiring import wired
from firstbad.environments.pythons import OWN
from firstbad.environments.resolving.resolve import Request
from firstbad.model.packages.candidate import WholeEnvironment


@pytest.fixture
def resolve(lab):
    """Returns the versions of a lock, and the packages whose pages were asked for."""
    for version in ("1", "2", "3"):
        lab.index.add("dep", version)
    lab.index.add("other", "1")
    lab.index.add("lib", "1", requires=["dep", "other"])
    lab.index.add("lib", "2", requires=["dep", "other"])
    lab.index.add("lib", "3", requires=["dep>=2", "other"])
    asked = []
    lab.index.sabotage = asked.append
    with wired("run", lab.options) as parts:

        def resolve(*requirements, keep=None):
            asked.clear()
            request = Request(requirements, OWN, None, keep.pins if keep else ())
            lock = parts.resolver.lock(request, WholeEnvironment.named(""))
            return lock, {path.split("/")[2] for path in asked if path.startswith("/simple/")}

        yield resolve


def test_the_others_are_not_asked_about_again(resolve):
    first, asked = resolve("lib==1", "dep==1")
    assert asked == {"lib", "dep", "other"}
    second, asked = resolve("lib==2", keep=first)
    assert (second.versions, asked) == ({"lib": "2", "dep": "1", "other": "1"}, {"lib"})
    assert resolve("other", keep=second)[1] == set()


def test_a_package_that_has_to_move_goes_where_the_index_says(resolve):
    resolve("dep==2")  # which uv then has cached, unlike dep 3
    first, _ = resolve("lib==1", "dep==1")
    assert resolve("lib==3", keep=first)[0].versions["dep"] == "3"
