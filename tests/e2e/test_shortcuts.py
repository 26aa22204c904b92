"""Each repro of the catalogue ends the same way with the shortcuts as without them."""

from dataclasses import replace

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


def runs_of(repro, version, count, **options):
    """Of three runs, the first is fresh, the second leaves parents, and the third is a fork."""
    with wired("run", options) as parts:
        release = release_named(version, "--version", parts, repro)
        session, first = in_a_fitting_setup(
            parts.session(replace(repro, control=())),
            lambda session: dated(session, release, Role.SEARCH),
            lambda probe: probe.outcome.testable,
        )
        runs = [first, *(session.prober.again(first) for _ in range(count - 1))]
        assert not any("warm start" in warning for warning in parts.warnings.given)
        return runs


@pytest.mark.parametrize("end", ["good", "bad"])
@pytest.mark.parametrize("repro", [r for r in REPROS if not r.compare], ids=lambda r: r.name)
def test_the_plain_path_gives_the_same_outcome(home, repro, end):
    (plain,) = runs_of(repro, getattr(repro, end), 1, home=home, plain=True)
    assert plain.outcome == {"good": "pass", "bad": "fail"}[end]
    for quick in runs_of(repro, getattr(repro, end), 3, home=home):
        assert (quick.outcome, quick.lock, quick.device) == (
            plain.outcome,
            plain.lock,
            plain.device,
        )
        assert not quick.cached
        if plain.witness:
            assert Fingerprint.of(plain.witness).matches(quick.witness)


@pytest.mark.parametrize("repro", [r for r in REPROS if r.compare], ids=lambda r: r.name)
def test_the_plain_path_measures_the_same_change(home, repro):
    quick, plain = (firstbad.bisect(repro.name, home=home, plain=plain) for plain in (False, True))
    assert (quick.status, quick.first_bad) == ("found", plain.first_bad)
    assert quick.to_dict()["measure"] == plain.to_dict()["measure"]
