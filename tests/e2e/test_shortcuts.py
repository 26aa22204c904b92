"""Each repro of the catalogue ends the same way with the shortcuts as without them."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import firstbad
from firstbad.commands.parts.sides import release_named
from firstbad.commands.parts.wiring import wired
from firstbad.investigations.core.placing import dated
from firstbad.investigations.core.setups import in_a_fitting_setup
from firstbad.model.probe import Role
from firstbad.oracles.fingerprint import Fingerprint

pytestmark = pytest.mark.e2e

REPROS = firstbad.list_repros()
TABLE = (Path(__file__).parents[2] / "results" / "catalog" / "README.md").read_text()
PUBLISHED = {name: row for row, name in re.findall(r"(?m)^(\| \[`?(\w+).*)", TABLE)}


def plainly(repro, version, home):
    with wired("run", {"home": home, "plain": True}) as parts:
        release = release_named(version, "--version", parts, repro)
        return in_a_fitting_setup(
            parts.session(replace(repro, control=())),
            lambda session: dated(session, release, Role.SEARCH),
            lambda probe: probe.outcome.testable,
        )[1]


@pytest.mark.parametrize("repro", [r for r in REPROS if not r.compare], ids=lambda r: r.name)
def test_the_plain_path_agrees_at_the_boundary(home, repro):
    result = firstbad.bisect(repro.name, home=home)
    last_good, first_bad = PUBLISHED[repro.name].split(" | ")[2:4]
    assert last_good == result.last_good
    assert first_bad.removeprefix("one of ").split(", ") == [*result.candidates]
    assert not any("discarded" in warning for warning in result.warnings)
    for side in (result.good, result.bad):
        plain = plainly(repro, side.version, home)
        runs = [
            p for p in result.probes if p.subject == side.subject and p.role is not Role.CONTROL
        ]
        for quick in runs:
            assert (quick.outcome, quick.lock, quick.device) == (
                plain.outcome,
                plain.lock,
                plain.device,
            )
            assert not plain.witness or Fingerprint.of(plain.witness).matches(quick.witness)


@pytest.mark.parametrize("repro", [r for r in REPROS if r.compare], ids=lambda r: r.name)
def test_the_plain_path_measures_the_same_change(home, repro):
    quick, plain = (firstbad.bisect(repro.name, home=home, plain=plain) for plain in (False, True))
    assert (quick.status, quick.first_bad) == ("found", plain.first_bad)
    assert quick.to_dict()["measure"] == plain.to_dict()["measure"]
