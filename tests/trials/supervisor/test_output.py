"""All that a compared run prints is kept, and only results are taken for series."""

import random
import shutil
import time

import pytest

import firstbad
from firstbad.trials.supervisor.process.logs import KEPT_BYTES, Log
from firstbad.trials.supervisor.readers.measured import output
from firstbad.trials.supervisor.readers.measured.streams import Stream

PADDED = "for n in range(4000): print('loss', {} if n == 2000 else 0.25, '_' * 1000, file={})"


def compared(lab, body, measure, **options):
    lab.history("ab", a="value = 0.25", b="value = 0.75")
    script = lab.script(f"import lib, os, sys\n{body}")
    return firstbad.qualify("lib==1.0.1", script, compare=measure, **options, **lab.options)


@pytest.mark.parametrize(
    "text",
    [
        "/site-packages/lib/core.py:12: UserWarning: lr=0.1 is high\n  step(lr=0.1)",
        "[rank0]: lib/core.py:12: FutureWarning: goes in 2.5",
        "[W1231 12:00:01.5 socket.cpp:697] it listens on localhost:29500",
        "[INFO|trainer.py:2134] on cuda:0",
        '  File "train.py", line 7, in main',
        "Python 3.11 is at 0.5 of 10, in version 2.3",
    ],
)
def test_places_and_the_words_of_a_sentence_are_no_series(text):
    assert not output.numbers(text, whole_too=True)


def test_a_result_beside_a_place_is_still_a_series():
    found = output.numbers("[train.py:12] step:3 eval/loss:0.5 on cuda:0", whole_too=True)
    assert found == {"step": ["3"], "eval/loss": ["0.5"]}


def test_blocks_do_not_depend_on_how_the_text_arrives(monkeypatch):
    dice = random.Random(0)
    pieces = ["a.py:1: UserWarning: x\n  y()\n", "loss 0.5\r\n", "1.5, " * 6000, "word", "\n"]
    for _ in range(20):
        text = "".join(dice.choices(pieces, k=12))
        size = dice.choice([997, 10_007])
        chunks = [text[at : at + size] for at in range(0, len(text), size)]
        whole, parted = (
            output.lines_of("".join(map(output.without_warnings, output.blocks(given))))
            for given in ([text], chunks)
        )
        assert whole == parted


def test_a_long_line_is_folded_at_the_same_item_whatever_its_digits():
    lines = (str([round(n / 7, digits) for n in range(12_000)]) for digits in (2, 9))
    folded = [output.lines_of("".join(output.blocks([line]))) for line in lines]
    assert [[piece.count(",") for piece in one] for one in folded] == [[5000, 5000, 1999]] * 2


def test_a_bar_that_is_redrawn_often_is_not_folded():
    text = "".join(f"\r{n % 100}%|# | {n}/9000 [00:01<00:02, 3.1it/s]" for n in range(9000))
    steady = output.Steady({}, time.time())
    assert not output.lines_of("".join(map(steady.text, output.blocks([text]))))


def test_only_progress_is_left_out():
    kept = ["[1, 2] at /srv/s", "loss 0.5", "loss 0.25", "x" * 3000 + " 5%|#|"]
    text = f"{kept[0]}\n 5%|# | 1/9\r7it [00:01, 3it/s]\ngot 5 MB\rloss 0.5\rloss 0.25\n{kept[3]}"
    assert output.lines_of(output.Steady({}, time.time()).text(text)) == kept


@pytest.mark.parametrize("piece", ["[1,", "1", "a", "1.", "1.0 ", "a ", " ", "a:1: ", "\r", "'"])
def test_no_line_takes_quadratic_time(piece):
    began = time.process_time()
    for block in output.blocks([piece * 40_000 + " time 1 ms 0x/s Warning: tmp"]):
        text = output.without_warnings(output.Steady({"lib": "1.0"}, time.time()).text(block))
        output.numbers(output.without_times(text), whole_too=True)
    assert time.process_time() - began < 3


def test_a_stream_past_its_limit_is_known_to_be_cut(tmp_path):
    for size, is_cut in ((KEPT_BYTES + 10, False), (KEPT_BYTES + 11, True)):
        log = Log(tmp_path / "stdout", {}, head=10)
        log.write(b"x" * size)
        log.close()
        assert Stream.logged(log).is_cut == is_cut


@pytest.mark.slow
def test_a_change_in_the_middle_of_a_long_log_is_found_and_takes_little_room(lab):
    result = compared(lab, PADDED.format("lib.value", "sys.stdout"), "output")
    assert (result.status, result.rows[0].measure.bad[:9]) == ("regressed", "loss 0.75")
    pages = lab.home / "results" / "pages"
    assert sum(page.stat().st_size for page in pages.iterdir()) < 100_000
    again = firstbad.qualify("lib==1.0.1", "bug.py", compare="loss", **lab.options)
    assert again.rows[0].measure.step == 2001


def test_a_run_whose_pages_are_gone_is_made_again(lab):
    lab.history(".")
    lab.run(lab.script("print('done')"), compare="output")
    assert lab.run("bug.py", compare="output").cached
    shutil.rmtree(lab.home / "results" / "pages")
    assert not lab.run("bug.py", compare="output").cached


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("stream", "measure"), [("stdout", "output"), ("stderr", "output"), ("stderr", "loss")]
)
def test_a_change_in_a_long_log_of_another_rank_is_found(lab, stream, measure):
    value = "(lib.value if os.environ['RANK'] == '1' else 0.25)"
    body = "print('loss 1.5')\n" + PADDED.format(value, f"sys.{stream}")
    result = compared(lab, body, measure, ranks=2)
    assert result.status == "regressed" and "rank 1" in str(result.rows[0].measure)


@pytest.mark.slow
@pytest.mark.soak
def test_what_a_child_of_one_of_several_ranks_prints_is_compared(lab):
    body = "print('ready')\nif os.environ['RANK'] == '1': os.system(f'echo got {lib.value}')"
    assert "got 0.75" in compared(lab, body, "output", ranks=2).rows[0].measure.bad


@pytest.mark.slow
def test_what_another_program_prints_on_standard_error_is_compared(lab):
    result = compared(lab, "print('ready')\nos.system(f'echo got {lib.value} >&2')", "output")
    assert result.rows[0].measure.bad == "[stderr] got 0.75"


def test_no_secret_is_on_a_page(lab):
    lab.history(".")
    body = "password = 'hunter2-' 'Xq81'\nprint(f'it is {password}')"
    probe = lab.run(lab.script(body), compare="output")
    texts = [t for one in probe.evidence.transcripts for t in one.texts(probe.evidence.pages)]
    assert texts == ["it is $PASSWORD"]
