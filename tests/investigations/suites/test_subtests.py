"""A search follows a subtest that newly fails beside one that always did."""

import pytest

from support.suites import UNITTEST, suite, write


@pytest.mark.slow
def test_bisect_follows_a_subtest(lab, monkeypatch):
    lab.history("..BB")
    body = "with self.subTest('old'): 1 / 0\nwith self.subTest('new'): lib.work()"
    monkeypatch.chdir(write(lab.folder / "app", {"test_it.py": suite(a="pass", b=body)}))
    result = lab.bisect(None, command=UNITTEST, package="lib", good="1.0.0", bad="1.0.3")
    assert (result.first_bad, result.causes[0].tests) == ("1.0.2", ("test_it.T.test_b > [new]",))
