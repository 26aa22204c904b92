"""What runs inside a probe is part of its key, and nothing else is."""

import shutil

import pytest

from firstbad.model.trial import Instrument
from firstbad.trials import instruments
from firstbad.trials.supervisor.job import INSIDE


@pytest.fixture
def edit(lab, monkeypatch):
    copy = shutil.copytree(INSIDE, lab.folder / "inside")
    monkeypatch.setattr(instruments, "INSIDE", copy)

    def edit(name):
        path = copy / "_firstbad" / name
        path.write_text(path.read_text() + "# edited\n")
        instruments._code.cache_clear()

    yield edit
    instruments._code.cache_clear()


@pytest.mark.slow
@pytest.mark.soak
def test_an_edit_voids_only_the_probes_in_which_that_code_ran(lab, edit):
    lab.history(".")
    lab.index.add("torch", "1")
    ways = {"light": {}, "plain": {"plain": True}, "torch": {"dependencies": ["torch"]}}

    def rerun():
        return {name for name, options in ways.items() if not lab.run(script, **options).cached}

    script = lab.script()
    assert rerun() == {"light", "plain", "torch"}
    for name, voided in [
        ("capture/trace.py", set()),
        ("loopback.py", {"torch"}),
        ("shortcuts/launcher.py", {"light", "torch"}),
        ("capture/launcher.py", {"light", "plain", "torch"}),
    ]:
        edit(name)
        assert rerun() == voided, name


def test_code_that_is_not_in_the_key_does_not_run(lab):
    body = "import sys\nraise ValueError(' '.join(m for m in sys.modules if '_firstbad.' in m))"
    lab.history(".")
    names = lab.run(lab.script(body), plain=True).error.split()[1:]
    loaded = {name.partition(".")[2] for name in names}
    assert loaded & {*Instrument} == {"capture", "capture.unshare", "measure"}


def test_a_nan_in_a_record_is_read(lab):
    body = "from _firstbad import records\nrecords.write('series', value=float('nan'))"
    assert lab.probe(body).outcome == "pass"
