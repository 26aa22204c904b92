"""Generated projects with private packages: no stranger's namesake may ever run."""

import random

import pytest

import firstbad
from support.sources import LISTS, SETTINGS, Two

STRANGER = "raise SystemExit('a stranger ran')"
WAYS = (*SETTINGS, *LISTS, "a workspace")


def publish(two, chance):
    """Make a history whose culprit is `lib` or the private `corp`. Returns it and its release."""
    culprit, first_bad = chance.choice(["lib", "corp"]), chance.randint(2, 4)
    two.private.dated, two.private.html = chance.random() < 0.7, chance.random() < 0.5
    between = chance.choice(["corp", "bridge"])
    two.public.add("bridge", "1", "import corp", requires=["corp>=1"])
    for number in range(1, 5):
        bug = "raise ValueError('the bug')" if number >= first_bad else ""
        code = f"import {between}\n{bug if culprit == 'lib' else ''}"
        two.public.add("lib", str(number), code, day=10 * number, requires=[between])
        if culprit == "corp" or number == 1:
            two.private.add("corp", str(number), bug, day=10 * number)
    for version in chance.sample(["0.1", "1", "2", "2.5", "3", "4", "99"], 4):
        two.public.add("corp", version, STRANGER, day=chance.randint(0, 40))
    return culprit, str(first_bad)


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [1, 9, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(16, 48))]
)
def test_the_culprit_is_found_among_the_projects_own_packages(lab, monkeypatch, request, seed):
    two, way = Two(lab, monkeypatch), WAYS[seed % len(WAYS)]
    request.addfinalizer(two.private.close)
    culprit, first_bad = publish(two, random.Random(seed))
    has_releases = way not in ("a workspace", "pylock.bare.toml")
    if not has_releases and culprit == "corp":
        way = "uv's source"
    if way == "a workspace":
        two.member("corp")
    options = two.options | ({} if way == "a workspace" else two.declare(way))
    options |= {"package": culprit, "good": "1", "bad": "4", "dependencies": ["lib"]}
    result = firstbad.bisect(command="python t.py", **options)
    assert (result.status, result.first_bad) == ("found", first_bad), (way, result.message)
    assert {probe.error for probe in result.probes} <= {None, "ValueError: the bug"}
