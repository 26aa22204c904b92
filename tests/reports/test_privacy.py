"""What is published holds no secret and no unread data, and still runs. All values are made up."""

import hashlib
import os
import subprocess

import pytest
from uv import find_uv_bin

import firstbad
from firstbad.model.needed import kind_of
from firstbad.model.secrets.markers import filled
from firstbad.model.secrets.scanner import secrets_in
from firstbad.model.secrets.vault import Vault


def made_up(number, length=40):
    return hashlib.sha256(b"%d" % number).hexdigest()[:length]


KEY, WORD = made_up(1), "plum-Tiger-lamp"
PEM = f"-----BEGIN PRIVATE KEY-----\n{made_up(2)}\n-----END PRIVATE KEY-----"
GITLAB = "glpat-" + "qCveK2sMR7n7TPxPbppz"
WEBHOOK = "https://hooks.slack.com/services/" + "TQCJLPQJB/BLDITYISV/dX81o0ss8d4MtOfoDhSzjk5i"


@pytest.mark.parametrize(
    ("code", "secret"),
    [
        (f"import os\nos.environ['WANDB_API_KEY'] = got = '{KEY}'", KEY),
        (f"got = dict(key='{KEY}')['key']  # was {KEY}", KEY),
        (f"import os\ngot = os.getenv('DB_PASSWORD_', '{WORD}')", WORD),
        (f"é = 'é'; got = {{'password': '{WORD}'}}['password']\nimport os", WORD),
        (f"n = 1\ngot = f'postgresql://me:{WORD}@db/{{n}}'", WORD),
        (f'got = """{PEM}\n"""', made_up(2)),
        ("got = 'host=db user=me password=sunshine'", "sunshine"),
        ("got = 1  # the old password: Tr0ub4dor", "Tr0ub4dor"),
        (f"API_KEYS = got = [\n    '{WORD}',\n]", WORD),
        (f"got = dict(auth=('me', '{WORD}'))", WORD),
        (f"got = b'Token {GITLAB}'", GITLAB),
        (f"got = (\n    'at '\n    '{WEBHOOK}'\n)", WEBHOOK),
    ],
)
def test_python_reads_a_variable_where_a_secret_stood(monkeypatch, code, secret):
    vault, before, after = Vault(), {}, {}
    public = vault.file("train.py", code)
    assert secret not in public and public.count("\n") == code.count("\n")
    assert Vault().file("train.py", public) == public
    monkeypatch.setattr(os, "environ", {})
    exec(code, before)
    os.environ.update({name: vault.values[name] for name in vault.variables_in(public)})
    exec(public, after)
    assert after["got"] == before["got"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", f"db:\r\n  password: {WORD}  # ours\r\n"),
        ("a.yaml", f"lr: 1\rpassword: {WORD}\rsteps: 2\r"),
        ("a.yaml", f"\ufeffpassword: {WORD}\t\n"),
        ("a.json", f'{{"lr": 1, "api_key": "{WORD}"}}'),
        ("a.yaml", f"api_keys:\n  - {WORD}\n"),
        ("a.yaml", f"client_secret: >\n  {WORD}\n"),
        ("a.yaml", f"env:\n  - name: API_TOKEN\n    value: {WORD}\n"),
        ("a.json", f'{{"passwords": [\n"{WORD}"]}}'),
        ("a.toml", f"api_keys = ['{WORD}']\n"),
        ("a.toml", f"[db]\npassword = '{WORD}'\n"),
        ("a.sh", f"export DB_PASSWORD={WORD}\n"),
        (".env", f'SERVICE_KEY="{WORD}"\nDEBUG=1\n'),
        ("token.txt", f"{WORD}\n"),
    ],
)
def test_another_file_is_as_it_was_once_its_markers_are_filled(name, text):
    vault = Vault()
    public = vault.file(name, text)
    assert WORD not in public and filled(public.encode(), vault.values).decode() == text


@pytest.mark.parametrize(
    "code",
    [
        "EOS_TOKEN = '[END_OF_TEXT]'; token = 'tokenizer'; METRIC_KEY = 'eval_accuracy'",
        f"model = load('gpt2', revision='{KEY}', token=settings.token)",
        "api_key_env = 'OPENAI_API_KEY'; credentials = 'service-account.json'",
        "password = input('password')",
        "connect(password=password2)  # password: required",
        "special_tokens = ['<|im_start|>', 'assistant']; keys = ['input_ids', 'labels']",
        "dsn = f'password={word}'; other = 'password=%s'; max_tokens = '100000'",
    ],
)
def test_a_trainers_code_holds_no_secret(code):
    assert secrets_in(code, "train.py") == {}


def test_a_secret_is_taken_out_where_it_touches_other_text_unless_it_is_a_word():
    vault = Vault()
    vault.learn("password: Tr0ub4dor\nsecret: 98127364551\ndb_password: postgres\n", "a.yaml")
    assert vault.text("xTr0ub4dor98127364551 postgresql") == "x$PASSWORD$SECRET postgresql"


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("ds_config.json", '{"zero": 3}', "code"),
        ("configs/fsdp.yaml", "num_processes: 2", "code"),
        ("train.json", '{"text": ["a"]}', "data"),
        ("rows.yaml", "# ours\n- a\n- b", "data"),
        ("confidential.txt", "a", "data"),
        ("account.json", PEM, "logins"),
    ],
)
def test_kinds_of_files(name, text, kind):
    assert kind_of(name, text) == kind


def everything(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return "".join(path.read_text(errors="replace") for path in files)


@pytest.fixture
def project(lab, monkeypatch):
    """A program that stops early unless it gets the very values, and whose error shows them."""
    lab.history(
        ".B", **{".": "def work(*a): pass", "B": "def work(*a): raise ValueError('no', *a)"}
    )
    folder = lab.folder / "project"
    folder.mkdir()
    wanted = hashlib.sha256(f"{KEY}db:\n  password: {WORD}\nLOGIN={made_up(3)}\n".encode())
    files = {
        "config.yaml": f"db:\n  password: {WORD}\n",
        ".env": f"LOGIN={made_up(3)}\n",
        "train.py": f"import hashlib, lib\napi_key = '{KEY}'\n"
        "given = api_key + open('config.yaml').read() + open('.env').read()\n"
        f"is_right = hashlib.sha256(given.encode()).hexdigest() == '{wanted.hexdigest()}'\n"
        "is_right and lib.work(given)\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    return {"API_KEY": KEY, "PASSWORD": WORD, "LOGIN": made_up(3)}


@pytest.mark.slow
def test_a_bundle_runs_given_the_variables(lab, project):
    assert lab.bisect(None, command="python train.py", package="lib").first_bad == "1.0.1"
    made = firstbad.bundle("train.py", lab.folder / "bundle", **lab.options)
    assert made.verified and {*made.variables} == {*project}
    published = everything(made.path, lab.home) + firstbad.report("train.py", "html", home=lab.home)
    assert not any(secret in published for secret in project.values())
    variables = os.environ | {"UV_DEFAULT_INDEX": lab.index.url}
    variables["PATH"] += os.pathsep + os.path.dirname(find_uv_bin())
    line = ["sh", made.path / "run.sh", "bad"]
    assert (
        "API_KEY: stands for"
        in subprocess.run(line, env=variables, capture_output=True, text=True).stderr
    )
    given = subprocess.run(line, env=variables | project, capture_output=True, text=True)
    assert "ValueError: ('no'" in given.stderr


@pytest.mark.slow
def test_a_bundle_asks_for_the_secret_on_its_line_and_has_the_folder_it_writes_to(lab, monkeypatch):
    lab.history(".B")
    for name in ("project/out", "project/customers"):
        (lab.folder / name).mkdir(parents=True)
    monkeypatch.chdir(lab.folder / "project")
    (lab.folder / "project/train.py").write_text("import lib\nopen('out/a', 'w')\nlib.work()")
    lab.bisect(None, command=f"python train.py --api-key {KEY}", package="lib")
    assert "set API_KEY" in firstbad.bundle("train.py", lab.folder / "a", **lab.options).message
    monkeypatch.setenv("API_KEY", KEY)
    made = firstbad.bundle("train.py", lab.folder / "b", **lab.options)
    assert made.verified and '`python train.py --api-key "$API_KEY"`' in made.report
    assert KEY not in everything(made.path) and "customers" not in everything(made.path)


@pytest.mark.slow
def test_a_shrunk_script_runs_given_the_variables(lab, project, monkeypatch):
    code = (lab.folder / "project/train.py").read_text().replace("import", "import sys,", 1)
    script = lab.script(
        code.replace(f"'{KEY}'", "sys.argv[2]"), "project/bug", args=["--api-key", KEY]
    )
    options = lab.options | {"files": ["config.yaml", ".env"], "good": "1.0.0", "bad": "1.0.1"}
    result = firstbad.shrink(script, out=lab.folder / "small", budget=1, **options)
    published = everything(lab.folder / "small") + str(result.to_dict())
    assert result.status == "shrunk" and not any(one in published for one in project.values())
    assert lab.run(lab.folder / "small/bug.py", "1.0.1").outcome == "pass"
    for name, value in project.items():
        monkeypatch.setenv(name, value)
    assert lab.run(lab.folder / "small/bug.py", "1.0.1").outcome == "fail"


@pytest.mark.slow
def test_a_config_that_is_no_utf_8_is_rewritten_or_left_out(lab):
    lab.history(".B")
    text = f"# réglages\npassword: {WORD}\n"
    (lab.folder / "latin.yaml").write_text(text, "latin-1")
    (lab.folder / "wide.yaml").write_text(text, "utf-16")
    body = "import lib\nopen('latin.yaml', 'rb').read() and open('wide.yaml') and lib.work()"
    script = lab.script(body, files=["latin.yaml", "wide.yaml"], good="1.0.0", bad="1.0.1")
    lab.bisect(script)
    made = firstbad.bundle(script, lab.folder / "bundle", **lab.options)
    shrunk = firstbad.shrink(script, out=lab.folder / "small", budget=0.01, **lab.options)
    assert made.verified and [one.name for one in made.left_out] == ["wide.yaml"]
    assert any("wide.yaml is left out" in warning for warning in shrunk.warnings)
    for folder in (made.path / "repro", lab.folder / "small"):
        assert (folder / "latin.yaml").read_text("latin-1").startswith("# réglages\npassword: __")
        assert WORD not in everything(folder).replace("\0", "")


@pytest.mark.slow
def test_a_token_that_only_an_error_shows_is_not_stored(lab):
    (lab.folder / "far.txt").write_text(WEBHOOK[::-1])
    probe = lab.probe(
        f"raise ValueError('no answer from', open('{lab.folder}/far.txt').read()[::-1])"
    )
    assert "$SLACK_WEBHOOK_URL" in probe.error and WEBHOOK[-24:] not in everything(lab.home)


@pytest.mark.slow
def test_data_is_never_pasted_and_packed_only_if_the_failing_run_read_it(lab):
    lab.history(".B")
    for name in ("train", "eval", "test"):
        (lab.folder / f"{name}.jsonl").write_text(f'{{"text": "private {name} row"}}')
    body = "import lib\nopen('train.jsonl')\nlib.work()\nopen('eval.jsonl')"
    lab.bisect(lab.script(body, files=["train.jsonl", "eval.jsonl", "test.jsonl"]))
    made = firstbad.bundle("bug.py", lab.folder / "bundle", **lab.options)
    packed = everything(made.path)
    assert (
        "private" not in made.report
        and packed.count("private") == packed.count("private train") == 1
    )
    assert made.data == ("train.jsonl",) and "It holds data, which the failing run read" in packed
    assert {one.name for one in made.left_out} == {"eval.jsonl", "test.jsonl"}
