"""How much of a repro was left to run where it stopped. `#!` marks that line."""

import pytest

from firstbad.model.evidence import Frame
from firstbad.model.repro import Repro
from firstbad.oracles.progress import cut_short_at, stops_earlier


@pytest.mark.parametrize(
    ("code", "function", "has_more"),
    [
        ("a()\nb()  #!", "<module>", False),
        ("a()  #!\nb()", "<module>", True),
        ("a(); b()  #!", "<module>", True),
        ("a(  #!\n  1,\n)\nprint('done')", "<module>", False),
        ("a()  #!\nprint(b())", "<module>", True),
        ("for x in y:\n  a(x)  #!", "<module>", True),
        ("[a(x) for x in y]  #!", "<module>", True),
        ("with a():  #!\n  b()", "<module>", True),
        ("with a():\n  b()  #!", "<module>", False),
        ("if x:\n  raise E  #!\nelse:\n  b()", "<module>", True),
        ("if __name__ == '__main__': main()  #!", "<module>", False),
        ("def f():\n  a()  #!\ndef g():\n  b()\nf()", "f", False),
        ("class C:\n  def f(self):\n    a()  #!\n    b()", "C.f", True),
        ("print 'old'  #!", "<module>", True),
    ],
)
def test_what_follows_a_line(code, function, has_more):
    frame = Frame("bug.py", code.partition("#!")[0].count("\n") + 1, function)
    frames = [frame, Frame("site-packages/lib/__init__.py", 1, "a")]
    assert cut_short_at(frames, Repro("bug", "", "bug.py", code)) == (frame if has_more else None)


def test_only_lines_of_one_function_are_in_an_order():
    first, second, helper = Frame("t.py", 3, "f"), Frame("t.py", 5, "f"), Frame("t.py", 1, "g")
    assert stops_earlier([first], [second]) and not stops_earlier([second], [first])
    assert not stops_earlier([second, helper], [first])
    assert not stops_earlier([helper], [second]) and not stops_earlier([first], [first])
