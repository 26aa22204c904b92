import pytest

from firstbad.investigations.code.definitions import changed_definitions
from firstbad.investigations.code.ties import Ties


def tied(old, new):
    """Compare the modules of a package `p`, of which every line has run."""
    sides = [{f"p/{name}.py": code.encode() for name, code in one.items()} for one in (old, new)]
    files = sorted(sides[0] | sides[1])
    changed = [d for f in files for d in changed_definitions(f, *(one.get(f) for one in sides))]
    ran = dict.fromkeys(files, range(100))
    return {one.name: one for one in changed}, Ties(changed, sides, (ran, ran))


@pytest.mark.parametrize(
    ("old", "new", "needed"),
    [
        ({"a": "import os\ndef f(x: os.PathLike): x"}, {"a": "def f(x): -x"}, ["os"]),
        ({"a": "def f():\n from .b import g", "b": "g = 1"}, {"a": "def f(): 2", "b": ""}, ["g"]),
        ({"a": "def f(): b.g()", "b": "def g(): 1"}, {"a": "def f(): 2", "b": ""}, ["g"]),
        ({"a": "def f(): x.g()", "b": "def g(): 1"}, {"a": "def f(): 2", "b": ""}, []),
        (
            {"a": "def f(c): c.g()\nclass C:\n    x = 1\n    def g(self): 1"},
            {"a": "def f(c): 2\nclass C:\n    x = 1"},
            ["C.g"],
        ),
    ],
)
def test_old_text_needs_the_removed_names_that_it_uses(old, new, needed):
    named, ties = tied(old, new)
    assert [one.name for one in ties.with_needs([named["f"]])] == ["f", *needed]


@pytest.mark.parametrize(
    ("old", "new", "partners"),
    [
        ("def f(): g(1)\ndef g(x): 1", "def f(): g(1, y=2)\ndef g(x, y): 2", ["f", "g"]),
        ("def f(): g(1)\ndef g(x): 1", "def f(): g(2)\ndef g(x, y=0): 2", ["g"]),
        ("def f(c): 1\ndef g(c): 1", "def f(c): c.new\ndef g(c):\n    c.new = 1", ["f", "g"]),
        (
            "def f(c): 1\ndef g(c): 1",
            "def f(c): helper(c)\ndef helper(c): c.new\ndef g(c):\n    c.new = 1",
            ["f", "g"],
        ),
    ],
)
def test_what_would_no_longer_fit_goes_back_too(old, new, partners):
    named, ties = tied({"a": old}, {"a": new})
    assert sorted(one.name for one in ties.with_partners([named["g"]])) == partners


def test_a_new_name_that_only_annotations_use_is_never_taken_out():
    named, ties = tied({"a": "def f(x): 1"}, {"a": "import t\nimport u\ndef f(x: t.Any): 1"})
    assert [name for name in named if ties.has_to_stay(named[name])] == ["t"]
