"""Secrets stay out of logs, the store and reports, and code stays as it is. All are made up."""

import getpass
import re
import subprocess
import sys

import pytest

import firstbad
from firstbad.model.secrets.given import is_secret
from firstbad.model.secrets.scanner import secrets_in

SECRET = "s3cr3tQQ/va+lue'9"
LEAKS = """
import json, os, sys, urllib.parse
def work():
    given = sys.argv[1:] + [os.environ.get("B_TOKEN", "")]
    print(given, json.dumps(given), urllib.parse.quote(given[-1]), given[-1].encode())
    raise ValueError(repr(given), *given)
"""


def everything(lab, name):
    stored = [path.read_bytes() for path in lab.home.rglob("*") if path.is_file()]
    reports = [firstbad.report(name, form, home=lab.home).encode() for form in ("md", "html")]
    return b"".join([*stored, *reports])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.py", {"command": f'python t.py --wandb_api_key "{SECRET}"'}),
        ("t.py", {"command": f'python t.py "--hub-token={SECRET}" "db.password={SECRET}"'}),
        ("t.py", {"command": "python t.py --model_args a=b,token=s3cr3tQQ"}),
        ("t.py", {"command": 'python t.py --config \'{"api_key": "s3cr3tQQ"}\''}),
        ("t.py", {"command": "python t.py --header 'Authorization: Bearer s3cr3tQQ'"}),
        ("t.py", {"command": "python t.py https://me:s3cr3tQQ@127.0.0.1/data"}),
        ("bash", {"command": f'B_TOKEN="{SECRET}" python t.py | tee log'}),
        ("bash", {"command": "bash run.sh"}),
        ("t.py", {"command": "python t.py", "env": f"B_TOKEN={SECRET}"}),
        ("t.py", {"command": "python t.py", "pass_env": "B_TOKEN"}),
        ("bug.py", {}),
    ],
)
def test_a_secret_is_kept_nowhere(lab, monkeypatch, name, options):
    lab.history(".L", L=LEAKS)
    (lab.folder / "t.py").write_text("import lib\nlib.work()")
    (lab.folder / "run.sh").write_text(f'export B_TOKEN="{SECRET}"\npython t.py')
    script = lab.script(env={"B_TOKEN": SECRET})
    with monkeypatch.context() as patch:
        patch.setenv("B_TOKEN", "-----BEGIN-----\ns3cr3tQQline\n-----END-----")
        result = lab.bisect(None if options else script, package="lib", **options)
    assert result.first_bad == "1.0.1" and "$" in result.bad.error
    assert b"s3cr3tQQ" not in everything(lab, name)


def test_the_reports_commands_take_the_secret_from_a_variable(lab):
    lab.history(".B")
    lab.bisect(script := lab.script(args=["--api-key", "abc123def456"]))
    text = firstbad.report(script, home=lab.home)
    assert "Set `API_KEY` first" in text and 'bug.py --api-key "$API_KEY")' in text


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("--password", "hunter2", True),
        ("--key", "0123456789abcdef", True),
        ("AWS_SECRET_ACCESS_KEY", "abcdefgh", True),
        ("--pad_token", "<|endoftext|>", False),
        ("--max_new_tokens", "1024", False),
        ("--tokenizer_name", "bert-base-uncased", False),
        ("--metric_key", "eval_rouge1", False),
        ("--response_token", "assistant", False),
        ("--use_auth_token", "True", False),
        ("TOKENIZERS_PARALLELISM", "false", False),
    ],
)
def test_a_trainers_flags_are_no_secrets(name, value, secret):
    assert is_secret(name, value) is secret


def test_code_that_is_too_deep_to_parse_is_still_searched():
    token = f"hf_{'a' * 30}"
    assert token in secrets_in(f"TOKEN = '{token}'\nx = {'-' * 100_000}1", "deep.py")


def test_the_code_in_a_report_is_the_code_that_ran(lab, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "max")
    monkeypatch.setenv("KEYMAP", "default")
    lab.history(".B")
    body = "import lib\nrun = 'a1b2c3d4e5f6g7h8i9j0k1', 'default', '/home/max'\nmax([lib.work()])"
    lab.bisect(script := lab.script(body))
    text = firstbad.report(script, home=lab.home)
    assert script.read_text() in text and "<user>" not in text


def test_code_that_holds_a_token_reads_a_variable_in_its_place(lab, cli):
    lab.history(".B")
    lab.bisect(script := lab.script(f"import lib\nTOKEN = 'hf_{'a' * 30}'\nlib.work()"))
    _, out, _ = cli("report", script, "--home", lab.home)
    assert "hf_aaa" not in out and "Set `HF_TOKEN` first" in out
    assert 'TOKEN = __import__("os").environ["HF_TOKEN"]' in out


@pytest.mark.slow
@pytest.mark.soak
def test_redaction_takes_linear_time():
    """A megabyte takes a fraction of a second, and in quadratic time it would take hours."""
    runs = ["/a", "/firstbad-", "key=", "://a:", "Bearer ", "\\", "hf_", "/home/", "a", "sk-"]
    runs += [" ", "a: ", "a1", "-----BEGIN PRIVATE KEY-----", "password='"]
    code = (
        "import sys\nfrom firstbad.reports.redact import Redactor\n"
        "from firstbad.model.secrets.scanner import secrets_in\n"
        "for run in sys.argv[1:]:\n"
        "    text = run * (1_000_000 // len(run))\n"
        "    print(len(Redactor([]).text(text)), bool(secrets_in(text, 'a.yaml')))"
    )
    limited = ["prlimit", "--cpu=120", sys.executable, "-c", code, *runs]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert len(re.findall(r"\d+ (True|False)", done.stdout)) == len(runs), done.stderr
