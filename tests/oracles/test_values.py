"""The oracle for the output and for series, on runs that are made up."""

import json
import random
import time
import tracemalloc
from dataclasses import replace

import pytest

from firstbad.model.evidence import Evidence, Series
from firstbad.model.transcript import STDERR, STDOUT
from firstbad.oracles.measures import windows
from firstbad.oracles.measures.choice import measures_in
from firstbad.oracles.measures.values import Values
from firstbad.oracles.oracle import Sample
from firstbad.trials.supervisor.readers.measured.pages import Numbers, Pages

LOSSES = [3.751524448 / n for n in range(1, 9)]


@pytest.fixture
def run(tmp_path):
    def run(lines=(), errors=(), loss=(), is_cut=False):
        streams = {STDOUT: Pages(tmp_path, is_cut), STDERR: Pages(tmp_path)}
        streams[STDOUT].add([*lines])
        streams[STDERR].add([*errors])
        (numbers := Numbers(tmp_path, is_cut)).add([*map(str, loss)])
        series = Series("loss", 0, numbers.first(), (numbers.finish(STDOUT, 0),))
        transcripts = tuple(pages.finish(stream, 0) for stream, pages in streams.items())
        return Evidence((), series=(series,), transcripts=transcripts, pages=str(tmp_path))

    return run


@pytest.fixture
def short_windows(monkeypatch):
    monkeypatch.setattr(windows, "_WINDOW", 20)


def compare(name, good, bad, tolerance=None):
    """Each side is one run that repeats exactly, or six."""
    good, bad = (side if isinstance(side, list) else [side] * 6 for side in (good, bad))
    oracle, sample = Values(name, tolerance), Sample("bad", bad, good)
    return oracle.decide(sample), oracle.measure(sample)


def outcome(*args, **options):
    return compare(*args, **options)[0].outcome


def test_noise_alone_never_places_a_run_past_the_low_end():
    dice = random.Random(0)

    def runs(loss):
        series = (
            Series("loss", 0, tuple(dice.gauss(loss, 0.01) for _ in range(4))) for _ in "x" * 6
        )
        return [Evidence((), series=(one,)) for one in series]

    for _ in range(200):
        low = runs(0.3)
        oracle = Values("loss", lows=[low], high=runs(2))
        assert oracle.levels(runs(0.3)[:1], low) == [0]
        assert 0.05 < oracle.levels(runs(0.5)[:1], low)[0] < 0.2


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("3.7515", "3.751524448", "pass"),
        ("3.7515", "3.752", "pass"),
        ("0.31", "0.3124", "pass"),
        ("0.50", "0.5012", "pass"),
        ("1.235e+04", "12345.678", "pass"),
        ("4.667e-05", "4.666666666666667e-05", "pass"),
        ("1.0", "1", "pass"),
        ("0.000", "0.0002", "pass"),
        ("0.2501", "0.2502", "pass"),
        ("3.7515 0.5 0.0", "3.75152 0.50003 0.00002", "pass"),
        ("3.752 3 0.4689", "3.75152 3.0004 0.46894", "pass"),
        ("3.7515" + " 0.4689" * 30, "3.752" + " 0.4689" * 30, "pass"),
        ("0.4689 " * 30 + "0.0123", "0.4689 " * 30 + "0.01234", "pass"),
        ("3.752", "3.7527", "fail"),
        ("3.7515", "3.75162", "fail"),
        ("0.2501", "0.2504", "fail"),
        ("0.31", "0.32", "fail"),
        ("0.31", "0.3162", "fail"),
        ("4.0", "3.99", "fail"),
        ("0.9", "0.94", "fail"),
        ("5e-05", "5.4e-05", "fail"),
        ("1000001", "1000002", "fail"),
        ("3.7515 0.25", "3.75152 0.2531", "fail"),
        ("3.752 0.4689", "3.75152 0.4692", "fail"),
        ("0.25 " * 30, "0.25 " * 29 + "0.254", "fail"),
        ("0.25", "nan", "fail"),
        ("0.25 0.25", "0.25", "fail"),
    ],
)
def test_numbers_are_compared_at_the_precision_that_both_sides_gave(run, before, after, expected):
    sides = [run([f"loss {n}" for n in s.split()], loss=s.split()) for s in (before, after)]
    for name in ("loss", "output"):
        assert outcome(name, *sides) == outcome(name, *reversed(sides)) == expected, name


def test_any_two_formats_of_one_series_agree_and_a_change_in_one_step_shows(run):
    dice = random.Random(1)
    styles = [repr, lambda x: repr(round(x, 4)), *(f"{{:.{f}}}".format for f in ("4g", "2f", "3e"))]
    for _ in range(100):
        scale, step = dice.choice([1, 30, 1000]), dice.randrange(12)
        values = [dice.uniform(0.3, 3) * scale for _ in range(12)]
        one, other = dice.sample(styles, 2)
        good = run(loss=map(one, values))
        assert outcome("loss", good, run(loss=map(other, values))) == "pass"
        values[step] *= 1.05
        assert compare("loss", good, run(loss=map(other, values)))[1].step == step + 1


def test_a_quoted_number_is_that_number_and_a_pass_says_how_much_agreed(run):
    old = run([str({"loss": round(x, 4), "epoch": 1.0}) for x in LOSSES], loss=LOSSES)
    new = run([str({"loss": f"{x:.4g}", "epoch": "1"}) for x in LOSSES], loss=LOSSES)
    decision, measure = compare("output", old, new)
    assert (decision.outcome, measure.note) == ("pass", "the same over 8 lines")
    assert str(compare("loss", old, new)[1]) == "0.468940556 -> 0.468940556 (the same over 8 steps)"


def test_a_summary_line_has_the_precision_of_the_lines_before_it(run):
    def log(spell):
        steps = [str({"loss": spell(n / 7, 4), "epoch": spell(n / 48, 2)}) for n in range(1, 6)]
        return run([*steps, str({"train_loss": spell(3 / 7, 17), "epoch": spell(5 / 48, 2)})])

    assert outcome("output", log(round), log(lambda value, _: f"{value:.4g}")) == "pass"


def test_a_tolerance_does_not_make_more_digits_a_change(run):
    assert outcome("loss", run(loss=["3.752"]), run(loss=["3.75152"]), tolerance=0) == "pass"
    assert outcome("loss", run(loss=["3.752"]), run(loss=["3.753"]), tolerance=0) == "fail"


def test_an_item_of_a_list_has_the_precision_of_the_others(run):
    good, bad = (run([str([n / 7 for n in range(200)] + [last])]) for last in (0.25, 0.254))
    measure = compare("output", good, bad)[1]
    assert (measure.good[:3], measure.good[-7:], measure.bad[-7:]) == ("...", ", 0.25]", " 0.254]")


@pytest.mark.parametrize("at", [0, 19, 20, 57, 99])
def test_a_change_is_found_in_any_window(run, short_windows, at):
    lines = [f"step {n} gives {n / 8}" for n in range(100)]
    for new in (["other words"], [f"step {at} gives 77.5"], [], [lines[at], "one more"]):
        changed = run([*lines[:at], *new, *lines[at + 1 :]])
        assert outcome("output", run(lines), changed) == "fail", new
    loss = [n + 0.125 for n in range(100)]
    changed = run(loss=[*loss[:at], "nan", *loss[at + 1 :]])
    measure = compare("loss", run(loss=loss), changed)[1]
    assert (measure.good, measure.bad, measure.step) == (at + 0.125, "nan", at + 1)


@pytest.mark.parametrize(("last", "expected"), [(0.5, "pass"), (0.75, "fail")])
def test_lines_that_come_by_chance_do_not_shift_the_rest(run, short_windows, last, expected):
    dice = random.Random(2)

    def noisy(last):
        lines = [f"step {n} loss {n / 7}" for n in range(200)] + [f"step 200 loss {last}"]
        for _ in range(dice.randrange(60)):
            lines.insert(dice.randrange(len(lines)), "waiting")
        return run(lines)

    sides = ([noisy(value) for _ in range(6)] for value in (0.5, last))
    assert outcome("output", *sides) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["accuracy 0.91"], ["accuracy 0.55"], "fail"),
        (["start", "it is a cat"], ["start", "it is a hot dog"], "fail"),
        (["cat"], ["dog"], "fail"),
        (["loss 0.5", "loss 0.4"], ["loss 0.5"], "fail"),
        (["accuracy 0.91"], ["Using the new loader.", "accuracy 0.9124"], "pass"),
        (["[INFO|trainer.py:2134] Saved"], ["[INFO|trainer.py:2200] Saved"], "pass"),
        (["x is deprecated in 4.1"], ["x is deprecated in 4.7"], "pass"),
    ],
)
def test_results_on_standard_error_count_and_notices_do_not(run, before, after, expected):
    decision, measure = compare("output", run(["done"], before), run(["done"], after))
    assert decision.outcome == expected
    assert bool(decision.doubt) == (len(after) > len(before))
    assert expected == "pass" or measure.good.startswith("[stderr] ")


@pytest.mark.parametrize("name", ["output", "loss"])
def test_what_was_cut_short_is_never_the_same(run, name):
    cut = run(["loss 0.5"], loss=[0.5], is_cut=True)
    decision, measure = compare(name, cut, cut)
    assert (decision.outcome, decision.again, measure.agreed) == ("skip", None, None)
    assert outcome(name, cut, run(["loss 0.7"], loss=[0.7], is_cut=True)) == "fail"


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("output", {"output": ["x" * 2000]}),
        (
            "output",
            {"output": ["x"] * 2000 + ["[9 more lines, with the digest x1]"] + ["x"] * 2000},
        ),
        ("loss", {"series": [{"name": "loss", "rank": 0, "values": [0.5] * 2000}]}),
    ],
)
def test_nor_is_what_an_older_release_stored_of_a_long_output(name, stored):
    old = Evidence.from_dict(json.loads(json.dumps({"ranks": [], **stored})))
    assert outcome(name, old, old) == "skip"


def test_one_changed_line_among_many_places_a_release_past_the_low_end(run):
    low, high = ([run(f"row {n + shift}" for n in range(3000))] for shift in (0, 1))
    between = run(f"row {n + (n == 2000)}" for n in range(3000))
    oracle = Values("output", lows=[low], high=high)
    assert oracle.decide(Sample("between", [between], low)).outcome == "fail"


def test_a_secret_in_the_changed_line_is_not_shown(run):
    tokens = [f"hf_{letter * 17}{'Zx9' * 6}" for letter in "ab"]
    measure = compare("output", *(run([f"logged in with {token}"]) for token in tokens))[1]
    assert "hf_" not in str(measure) and measure.good != measure.bad


def test_a_series_is_left_out_only_if_it_is_anothers_twin_on_both_sides():
    good = Evidence((), series=(Series("a", 0, (1.0,)), Series("b", 0, (1.0,))))
    bad = replace(good, series=(good.series[0], Series("b", 0, (2.0,))))
    assert [*measures_in(good, good)] == ["a", "output"]
    assert [*measures_in(good, bad)] == ["a", "b", "output"]


@pytest.mark.slow
def test_time_grows_with_the_length_and_memory_does_not(run, monkeypatch):
    monkeypatch.setattr(windows, "_WINDOW", 500)

    def cost(count):
        sides = [run(f"loss {1 + n / 7:.{d}f}" for n in range(count)) for d in (3, 6)]
        tracemalloc.start()
        began = time.process_time()
        assert outcome("output", *sides) == "pass"
        found = time.process_time() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    (short, little), (long, much) = cost(4000), cost(20_000)
    assert long < 12 * short and much < 2 * little
