"""A package of which a part was stood in for is listed, never cleared, and blamed with care."""

import pytest

import firstbad

KERNEL = {"kind": "package", "name": "lib", "by": "its CPU code"}
LIB = """
from _firstbad import records
from lib import cpu

def work():
    records.write("stand-in", of="package", name="lib", by="its CPU code", files=["lib/cpu"])
    {before}
    return cpu.kernel()
"""
RELEASES = {
    "sound": ("pass", "return 1"),
    "python": ("raise AttributeError('the bug')", "return 1"),
    "kernel": ("pass", "raise ValueError('the bug')"),
    "number": ("pass", "return 2"),
}
CHECKS = "import lib\nassert lib.work() == 1"
PRINTS = "import lib\nprint('loss', lib.work())"
ENDS = {"good": "1.0.0", "bad": "1.0.1"}


@pytest.fixture
def script(lab):
    """A script on a virtual GPU, and a release 1.0.1 of `lib` that has one kind of fault."""

    def script(fault, body=CHECKS, **keys):
        lab.index.add("torch", "2.3.0", day=-1)
        for patch, (before, kernel) in enumerate([RELEASES["sound"], RELEASES[fault]]):
            files = {"lib/cpu.py": f"def kernel(): {kernel}"}
            lab.index.add("lib", f"1.0.{patch}", LIB.format(before=before), 10 * patch, files=files)
        return lab.script(body, dependencies=("lib", "torch"), gpus=1, **keys)

    return script


def frozen(lab):
    for name, version in ENDS.items():
        (lab.folder / f"{name}.txt").write_text(f"lib=={version}\ntorch==2.3.0\n")
    return {name: lab.folder / f"{name}.txt" for name in ENDS}


def test_a_probe_lists_what_was_stood_in_for(lab, script):
    path = script("sound")
    assert lab.run(path).to_dict()["stand_ins"] == [KERNEL]
    assert lab.run(lab.script("import lib", name="idle")).to_dict()["stand_ins"] == []


def test_an_error_of_the_code_that_ran_is_blamed_and_reports_name_the_stand_in(lab, script):
    path = script("python")
    answer = lab.bisect(path, **ENDS).to_dict()
    assert (answer["first_bad"], answer["stand_ins"]) == ("1.0.1", [KERNEL])
    for format in ("md", "html"):
        assert "lib (its CPU code)" in firstbad.report(path, format, home=lab.home)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("fault", "body", "keys", "why"),
    [
        ("kernel", CHECKS, {}, "it failed in the stand-in for lib"),
        ("number", CHECKS, {}, "may be the stand-in's doing"),
        ("number", PRINTS, {"compare": "output"}, "may be the stand-in's doing"),
    ],
)
def test_nothing_blames_what_the_stand_in_may_have_done(lab, script, fault, body, keys, why):
    path, options = script(fault, body, **keys), lab.options
    found = lab.bisect(path, **ENDS)
    assert not found.status.located and why in found.message
    assert lab.sweep(path).affected == {"bug": []}
    qualified = firstbad.qualify("lib==1.0.1", path, **options)
    assert qualified.status == "inconclusive" and why in qualified.rows[0].detail
    for ask in (firstbad.culprit, firstbad.why):
        answer = ask(path, **frozen(lab), **options)
        assert not answer.status.located and answer.culprits == ()
        assert why in answer.message and answer.to_dict()["stand_ins"] == [KERNEL]
    assert firstbad.diff(path, **ENDS, **options).status in ("inconclusive", "untestable")


@pytest.mark.slow
@pytest.mark.soak
def test_an_error_of_the_code_that_ran_counts_in_every_command(lab, script):
    path, options = script("python"), lab.options
    assert firstbad.qualify("lib==1.0.1", path, **options).status == "regressed"
    assert firstbad.culprit(path, **frozen(lab), **options).culprits[0].first_bad == "1.0.1"
    assert firstbad.diff(path, **ENDS, **options).status == "different"


@pytest.mark.slow
def test_it_is_neither_qualified_nor_the_same(lab, script):
    path, options = script("sound"), lab.options
    for answer in (
        firstbad.qualify("lib==1.0.1", path, **options).to_dict(),
        firstbad.diff(path, **ENDS, **options).to_dict(),
    ):
        assert (answer["status"], answer["stand_ins"]) == ("inconclusive", [KERNEL])
        assert "a part of lib needs a real GPU" in answer["message"]
    lab.index.add("torch", "2.3.1", day=30)
    other = lab.script(f"import torch\n{CHECKS}", dependencies=("lib", "torch"), gpus=1)
    assert firstbad.qualify("torch==2.3.1", other, **options).status == "qualified"
