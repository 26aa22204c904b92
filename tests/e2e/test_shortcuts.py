"""Each repro of the catalogue ends the same way with the shortcuts as without them."""

import pytest

import firstbad
from firstbad.oracles.fingerprint import Fingerprint

pytestmark = pytest.mark.e2e


@pytest.mark.parametrize("end", ["good", "bad"])
@pytest.mark.parametrize("repro", firstbad.list_repros(), ids=lambda repro: repro.name)
def test_the_plain_path_gives_the_same_outcome(home, repro, end):
    # Without the control, which would only be more of the same.
    options = {"version": getattr(repro, end), "home": home, "control": []}
    quick, plain = (firstbad.run(repro.name, plain=plain, **options) for plain in (False, True))
    assert quick.outcome == {"good": "pass", "bad": "fail"}[end]
    assert (plain.outcome, plain.lock, plain.device) == (quick.outcome, quick.lock, quick.device)
    assert not plain.cached
    if quick.witness:
        assert Fingerprint.of(quick.witness).matches(plain.witness)
