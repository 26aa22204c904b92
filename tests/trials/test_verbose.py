"""A verbose listener hears what each probe starts and prints, as it happens and without secrets."""

import shlex
import time

import pytest

import firstbad
from support.listeners import Verbose

HEAVY = "import time\ntime.sleep(1)\n"


@pytest.fixture
def heard(lab):
    lab.history(".")
    return Verbose()


def test_a_line_arrives_while_the_probe_runs(lab, heard):
    go = lab.folder / "go"
    body = f"""
        import os, sys, time
        print("first")
        while not os.path.exists("{go}"):
            time.sleep(0.01)
        print("\\nsecond", file=sys.stderr)
        print("no newline", end="")
    """
    heard.on_line = lambda text: go.touch()
    script = lab.script(body, args=["--name", "a b"], timeout=20)
    assert lab.run(script, listener=heard, writable=lab.folder).outcome == "pass"
    assert heard.printed == ["first", "", "second", "no newline"]
    ((python, *words),) = map(shlex.split, heard.lines)
    assert python.endswith("/bin/python") and words == ["bug.py", "--name", "a b"]


def test_it_is_in_no_key_and_a_stored_run_shows_nothing(lab, heard):
    script, quiet = lab.script("print('hello')"), Verbose()
    quiet.verbose = False
    assert not lab.run(script, listener=quiet).cached
    assert lab.run(script, listener=heard).cached
    assert quiet.lines + quiet.printed + heard.lines + heard.printed == []


def test_each_launch_and_each_rank_is_told_apart(lab, heard):
    script = lab.script("import sys\nprint(sys.argv[1])", ranks=2, steps=[["save"], ["load"]])
    lab.run(script, listener=heard)
    assert [(words[1], words[-1]) for words in map(shlex.split, heard.lines)] == [
        (f"RANK={rank}", step) for step in ("save", "load") for rank in (0, 1)
    ]
    assert sorted(heard.printed[:2]) == ["[rank 0] save", "[rank 1] save"]
    assert sorted(heard.printed[2:]) == ["[rank 0] load", "[rank 1] load"]


def test_secrets_are_masked_as_in_the_logs(lab, heard, monkeypatch, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "settings.yaml"
    outside.write_text("db_password: made-up-outside\n")
    monkeypatch.setenv("MY_TOKEN", "made\nup\npassed")
    body = f"""
        import os, sys, time
        password = "made-up-in-script"
        print(sys.argv[2], password)
        for line in os.environ["MY_TOKEN"].split():
            print(line)
            time.sleep(0.2)
        print(open("{outside}").read().split()[1])
        raise ValueError("refused: pass" + "word=" + "madeup" + "42error")
    """
    script = lab.script(body, args=["--api-key", "made-up-flag"], pass_env=["MY_TOKEN"])
    probe = lab.run(script, listener=heard)
    assert heard.printed == (probe.logs / "rank0.log").read_text().splitlines()
    assert heard.printed[:3] == ["$API_KEY $PASSWORD", "$MY_TOKEN", "$DB_PASSWORD"]
    assert "madeup42error" not in heard.printed[-1]
    assert heard.lines[0].endswith("--api-key '$API_KEY'")


def test_a_private_key_that_comes_line_by_line_is_masked(lab, heard):
    body = """
        import time
        for line in ("-----BEGIN PRIVATE" + " KEY-----", "madeup" * 8, "-----END PRIVATE KEY-----"):
            print(line)
            time.sleep(0.2)
    """
    lab.run(lab.script(body), listener=heard)
    assert heard.printed and "madeup" not in "".join(heard.printed)


@pytest.mark.slow
def test_a_slow_listener_does_not_hold_a_probe_up(lab, heard):
    heard.on_line = lambda text: time.sleep(4 if text == "first" else 0)
    script = lab.script("print('first')\nfor _ in range(20_000): print('-' * 1000)", timeout=3)
    assert lab.run(script, listener=heard).outcome == "pass"
    assert any("firstbad left out" in text for text in heard.printed)


@pytest.mark.slow
def test_warm_starts_are_heard_too(lab):
    lab.history(".B", **{".": f"{HEAVY}def work(): pass", "B": f"{HEAVY}def work(): 1 / 0"})
    script = lab.script("import lib\nprint('working')\nlib.work()", good="1.0.0", bad="1.0.1")
    result = firstbad.bisect(script, listener=(heard := Verbose()), **lab.options)
    assert any(probe.evidence.warm for probe in result.probes)
    assert heard.printed.count("working") == len(heard.lines) == len(result.probes)
    assert all(line.endswith("python bug.py") for line in heard.lines)


def test_a_probe_behind_a_prefix_is_heard(lab, heard):
    lab.run(lab.script("print('hello')"), listener=heard, exec_prefix=["env"], device="cpu")
    assert (len(heard.lines), heard.printed) == (1, ["hello"])
