"""Real regressions of light packages, on the public index."""

from pathlib import Path

import pytest

import firstbad

pytestmark = pytest.mark.slow

CASES = [
    ("click_optional_value", "8.1.0", "8.3.1", "BadOptionUsage", "8.3.0", "8.3.2"),
    ("django_wordwrap", "5.0.8", "5.1.8", "blank line was dropped", "5.1.7", "5.1.9"),
    ("jinja2_undefined_in", "2.8", "3.0.0", "UndefinedError", "3.0.0", "3.0.2"),
    ("pandas_concat_order", "1.5.1", "2.2.0", "out of order", "2.2.0", "2.2.1"),
    ("rich_hang", "13.3.0", "14.3.2", "^Timeout", "14.3.2", "14.3.3"),
    ("urllib3_truncated", "1.26.8", "2.0.1", "cut short", "2.0.0", "2.0.2"),
]


@pytest.fixture
def folders(tmp_path, caches):
    return {"home": tmp_path, "cache": caches / "real"}


def script(name):
    return Path(__file__).parents[2] / "cases" / f"{name}.py"


@pytest.mark.parametrize(("name", "good", "bad", "expect", "first_bad", "first_fixed"), CASES)
@pytest.mark.soak
def test_with_expect_and_without(folders, name, good, bad, expect, first_bad, first_fixed):
    options = {"good": good, "bad": bad, "timeout": 8 if name == "rich_hang" else 120}
    for signature in (expect, None):
        result = firstbad.bisect(script(name), fix=True, expect=signature, **options, **folders)
        assert (result.first_bad, result.first_fixed) == (first_bad, first_fixed)


@pytest.mark.soak
def test_a_sweep_shows_a_backport_as_a_range_of_its_own(folders):
    versions = "5.0.12,5.0.13,5.0.14,5.1,5.1.6,5.1.7,5.1.8,5.1.9"
    result = firstbad.sweep(script("django_wordwrap"), versions=versions, **folders)
    assert result.affected == {"django_wordwrap": [("5.0.13", "5.0.14"), ("5.1.7", "5.1.8")]}


@pytest.mark.parametrize("ends", ["files", "dates"])
@pytest.mark.soak
def test_culprit(folders, ends):
    cases = Path(__file__).parents[2] / "cases"
    good, bad = cases / "flask_werkzeug_good.txt", cases / "flask_werkzeug_bad.txt"
    if ends == "dates":
        good, bad = "2022-09-01", "2024-06-01"
    result = firstbad.culprit(script("flask_werkzeug"), good=good, bad=bad, **folders)
    assert [(one.package, one.first_bad) for one in result.culprits] == [("werkzeug", "3.0.0")]
