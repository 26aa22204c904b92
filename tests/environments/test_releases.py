import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from firstbad import BadInput
from firstbad.environments.listing.versions import find, line_start, matching, requirement_avoiding
from firstbad.model.packages.candidate import Candidate

VERSIONS = ["1.9", "1.9.1", "1.10.0rc1", "1.10.0", "1.10.0.post1", "1.10.1", "2.0.0"]
RELEASES = [Candidate("lib", version) for version in VERSIONS]


@pytest.mark.parametrize("typed", ["1.10", "v1.10", "1.10.0", "V1.10.0", "==1.10.0"])
def test_a_version_is_found_however_it_is_typed(typed):
    assert find(RELEASES, typed, "good").version == "1.10.0"


def test_an_unknown_version_names_its_neighbours():
    with pytest.raises(BadInput, match=r"good: lib has no release 1\.11.*1\.10\.1 and 2\.0\.0"):
        find(RELEASES, "1.11", "good")


@pytest.mark.parametrize(
    ("spec", "pre", "chosen"),
    [
        (">=1.9.1,<2", False, ["1.9.1", "1.10.0", "1.10.0.post1", "1.10.1"]),
        ("1.10.*", True, ["1.10.0rc1", "1.10.0", "1.10.0.post1", "1.10.1"]),
        ("v2.0, 1.10rc1", False, ["1.10.0rc1", "2.0.0"]),
    ],
)
def test_matching(spec, pre, chosen):
    assert [release.version for release in matching(RELEASES, spec, pre)] == chosen


@pytest.mark.parametrize("spec", [">9", "newest", ">="])
def test_a_spec_that_selects_nothing_is_refused(spec):
    with pytest.raises(BadInput, match="--versions"):
        matching(RELEASES, spec, False)


def test_line_start():
    assert line_start(RELEASES[:-1]) == 2


def test_a_requirement_is_short():
    assert requirement_avoiding(RELEASES, {"1.9", "1.9.1", "2.0.0"}) == "lib!=1.9.*,<2.0.0"


@given(st.sets(st.sampled_from(VERSIONS)))
def test_a_requirement_avoids_exactly_what_it_should(avoided):
    specifier = Requirement(requirement_avoiding(RELEASES, avoided)).specifier
    refused = {version for version in VERSIONS if not specifier.contains(version, True)}
    assert refused - {"1.10.0rc1"} == avoided - {"1.10.0rc1"}
    assert avoided <= refused
