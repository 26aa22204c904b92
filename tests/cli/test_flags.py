"""The help, `--verbose`, and the flags that a command has no use for."""

import json
import re

import pytest

import firstbad
from firstbad import BadInput
from firstbad.commands.inputs.table import COMMANDS


def test_the_help_leads_with_why_and_groups_the_commands(cli):
    out = cli("--help")[1]
    listed = re.findall(r"(?m)^  ([a-z]+)  ", out)
    assert listed[0] == "why" and sorted(listed) == sorted(COMMANDS)
    assert out.index("Find what broke:") < out.index("Check releases:") < out.index("  qualify")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_help_starts_with_a_few_flags(cli, command):
    first = cli(command, "--help")[1].partition("Options:\n")[2].partition("\n\n")[0]
    assert 1 <= len(re.findall(r"(?m)^  --", first)) <= 9


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("list --cache c", "`list` has no use for --cache."),
        ("new a --home h", "`new` has no use for --home."),
        ("new a --cache=c", "`new` has no use for --cache."),
        ("results --cache c", "`results` has no use for --cache."),
        ("results --json --format csv", "do not go together"),
        ("report bug.py --network", "no use for --network without --bundle"),
        ("report bug.py --index-url u", "no use for --index-url without --bundle"),
        ("report bug.py --bundle b --format html", "--bundle and --format do not go together"),
        ("run bug.py --version 1 --title t", "`run` has no use for --title."),
        ("run bug.py --version 1 --tolerance 5%", "`run` has no use for --tolerance."),
        ("run bug.py --in-env e --python 3.12", "--in-env and --python do not go together"),
        ("run bug.py --version 1 --directory .", "no use for --directory without --command"),
        ("culprit bug.py --good a --bad b --hold x", "`culprit` has no use for --hold."),
        ("qualify lib --hold x", "`qualify` has no use for --hold."),
        ("qualify lib bug.py --tolerance 5%", "no use for --tolerance without --compare"),
        ("sweep bug.py --versions all --good 1", "no use for --good without --compare"),
        ("sweep bug.py", "Missing option '--versions'"),
        ("why bug.py --gud 1", "--good"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(lab, cli, line, said):
    lab.script()
    code, _, err = cli(*line.split())
    assert code == 2 and said in err, err
    assert [path.name for path in lab.folder.iterdir()] == ["bug.py"]


def test_so_is_a_keyword(lab):
    with pytest.raises(BadInput, match="`run` has no use for good"):
        lab.run(lab.script(), good="1")
    with pytest.raises(BadInput, match="`sweep` has no use for bad"):
        lab.sweep(lab.script(), bad="1")
    with pytest.raises(BadInput, match=r"rank is not an option\. Did you mean ranks"):
        firstbad.why(lab.script(), rank=2)


def test_a_headers_measure_gives_tolerance_its_use(lab):
    lab.history("..")
    assert lab.sweep(
        lab.script("print(1)", compare="output"), tolerance="5%", good="1.0.0"
    ).definite


def test_with_pre_latest_may_be_a_pre_release(lab):
    lab.history(".")
    lab.index.add("lib", "2.0rc1", "def work(): pass", day=5)
    ran = [lab.run(lab.script(), "latest", pre=pre).version for pre in (False, True)]
    assert ran == ["1.0.0", "2.0rc1"]


def test_and_so_it_is_for_a_search_and_a_sweep(lab):
    lab.history(".")
    lab.index.add("lib", "2.0rc1", "def work(): raise ValueError('the bug')", day=5)
    script = lab.script(expect="the bug")
    assert lab.bisect(script, good="1.0.0", bad="latest", pre=True).first_bad == "2.0rc1"
    swept = firstbad.sweep(script, versions="latest", pre=True, **lab.options)
    assert [probe.version for probe in swept.outcomes["bug"]] == ["2.0rc1"]


def test_list_and_gc_look_into_the_home(lab, cli, monkeypatch):
    lab.history(".B")
    monkeypatch.setattr("firstbad.commands.repros.catalog", lambda: {"bug": lab.script()})

    def seen():
        (listed,) = json.loads(cli("list", "--home", lab.home, "--json")[1])["repros"]
        done = cli("gc", "--home", lab.home, "--cache", lab.folder / "none", "--json")[1]
        return listed["answered"], json.loads(done)["results_bytes"] > 0

    assert seen() == (False, False)
    lab.sweep(lab.script())
    assert seen() == (True, True)


def test_a_report_does_not_show_where_the_cache_is(lab, cli):
    lab.history(".B")
    lab.sweep(lab.script(title=f"It breaks in {lab.cache}"))
    code, out, _ = cli("report", "bug.py", "--home", lab.home, "--cache", lab.cache)
    assert code == 0 and "It breaks in" in out and str(lab.cache) not in out


def test_a_next_command_has_only_flags_that_it_takes(lab, cli):
    lab.history(".xB")
    flags = ["--expect", "the bug", "--title", "It broke", "--json", *lab.flags]
    line = json.loads(cli("bisect", lab.script(), *flags)[1])["hint"]["next"]
    assert line.startswith("firstbad run ") and "--expect" in line and "--title" not in line


@pytest.mark.slow
def test_the_line_that_bisects_a_difference_leaves_the_expected_error_out(lab):
    lab.history("ab", a="def work(): print('one')", b="def work(): print('two')")
    found = firstbad.diff(lab.script(), good="1.0.0", bad="1.0.1", expect="the bug", **lab.options)
    (line,) = (one.command for one in found.differences if one.name == "output")
    assert "--compare output" in line and "--expect" not in line


def test_verbose_shows_the_line_and_the_output_and_leaves_json_clean(lab, cli):
    lab.history(".")
    script = lab.script(r"print('hello \x1b]0;title\x07')", args=["--lr", "a b"])
    line = ["run", script, "--version", "1.0.0", "--json", *lab.flags]
    _, out, err = cli(*line, "--verbose")
    assert re.search(r"(?m)^lib 1\.0\.0 \(search\) \$ .*python.* \S*bug\.py --lr 'a b'$", err), err
    assert r"| hello \x1b]0;title\x07" in err and "\x1b" not in err
    logs = json.loads(out)["logs"]
    assert f"is stored, and was not run again. Its logs are in {logs}" in cli(*line, "--verbose")[2]
    assert "hello" not in cli(*line, "--rerun")[2]
