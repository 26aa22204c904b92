import getpass
import html.parser
import socket
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from uv import find_uv_bin

import firstbad
from firstbad import BadInput
from firstbad.reports.redact import Redactor

HOSTILE = "<script>alert(1)</script> ``` ```` | [x](http://127.0.0.1) @someone \x1b[2J\n# big"
TOKEN = "hf_" + "a1" * 17


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def named(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def blocks(markdown, language):
    fences = (token for token in MarkdownIt("commonmark").parse(markdown) if token.type == "fence")
    return [fence.content for fence in fences if fence.info == language]


def report(lab, script, form="md"):
    return firstbad.report(script, form, home=lab.home)


def test_a_report_holds_what_a_maintainer_needs(lab):
    lab.history(".B.")
    lab.index.add("lib", "1.0.1", "def work(): raise ValueError('the bug')", day=10, yanked=True)
    lab.index.add("dep", "1")
    lab.index.add("dep", "2", day=5)
    body = '"""Work must work."""\nimport lib, sys\n"--off" in sys.argv or lib.work()'
    script = lab.script(body, dependencies=["lib", "dep"], title="It broke", control=["--off"])
    lab.bisect(script, fix=True)
    text = report(lab, script)
    for line in [
        "# It broke (regression in lib 1.0.1)",
        "- **Last good:** 1.0.0 (2024-01-01)",
        "- **First bad:** 1.0.1 (2024-01-11, yanked)",
        "- **Fixed in:** 1.0.2 (2024-01-21)",
        "- **Pin meanwhile:** `lib!=1.0.1`",
        "**Expected:** Work must work. The script should exit 0, as it does on 1.0.0.",
        "- **Control:** with `--off`, 1.0.1 passes.",
        "| 1.0.1 (2024-01-11, yanked) | swap | fail | `ValueError: the bug` |",
    ]:
        assert line in text.splitlines()
    assert "bears the blame out" in text and "emulated" not in text
    assert blocks(text, "python") == [script.read_text()]
    script.unlink()
    assert report(lab, script) == text


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_commands_reproduce_both_sides_with_uv_alone(lab, monkeypatch, ranks):
    lab.history(".B")
    (lab.folder / "my conf.txt").write_text("seven")
    body = """
        import lib, os, sys
        assert (open("my conf.txt").read(), os.environ["A"], sys.argv[1]) == ("seven", "x y", "-v")
        lib.work()
    """
    script = lab.script(body, files=["my conf.txt"], env={"A": "x y"}, args=["-v"], ranks=ranks)
    lab.bisect(script)
    text = report(lab, script)
    elsewhere = lab.folder / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "bug.py").write_text(blocks(text, "python")[0])
    (elsewhere / "my conf.txt").write_text(blocks(text, "text")[1].strip())
    monkeypatch.setenv("UV_DEFAULT_INDEX", lab.index.url)
    monkeypatch.setenv("PATH", str(Path(find_uv_bin()).parent), prepend=":")
    good, bad = (
        subprocess.run(["sh", "-ec", commands], cwd=elsewhere, capture_output=True, text=True)
        for commands in blocks(text, "sh")
    )
    assert good.returncode == 0, good.stderr
    assert bad.returncode and "the bug" in bad.stderr


def test_echoes_are_folded_and_emulation_is_stated_with_the_command(lab):
    lab.history(".B")
    body = """
        import lib, os
        from _firstbad import records
        records.write("emulated")
        if os.environ["RANK"] == "1": lib.work()
        elif lib.VERSION == "1.0.1": raise RuntimeError("Connection reset by peer")
    """
    script = lab.script(body, ranks=2)
    lab.bisect(script, good="1.0.0")
    text = report(lab, script)
    assert "on rank 1:" in text and "<summary>Rank 0 only lost its peer</summary>" in text
    assert "emulated on CPU" in text
    assert blocks(text, "sh")[-1] == "firstbad bisect bug.py --good 1.0.0\n"


def test_text_from_a_repro_stays_text_and_names_nobody(lab, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "gpu-node-17.example")
    monkeypatch.setattr(getpass, "getuser", lambda: "mhuang")
    private = f"/home/mhuang/x on gpu-node-17 {TOKEN} https://me:hunter2@127.0.0.1 s3cr3t-value"
    lab.history(".B", B=f"def work(): raise ValueError({HOSTILE + ' ' + private!r})")
    script = lab.script(title=HOSTILE, source="javascript:alert(1)", env={"MY_KEY": "s3cr3t-value"})
    for answer in (lab.bisect, lab.sweep):
        answer(script)
        markdown, page = report(lab, script), report(lab, script, "html")
        rendered = Page(MarkdownIt("commonmark").enable("table").render(markdown))
        assert len(rendered.named("h1")) == 1
        assert len(rendered.named("td")) == 4 * (len(rendered.named("tr")) - 1)
        for shown in (rendered, Page(page)):
            assert not shown.named("script") and "<script>alert(1)</script>" in shown.text
            assert all(a["href"].startswith(("#", "https://docs.")) for a in shown.named("a"))
        for secret in ("mhuang", "gpu-node", TOKEN, "hunter2", "s3cr3t", "\x1b", str(lab.folder)):
            assert secret not in markdown + page


def test_redaction_leaves_ordinary_words_alone(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "root")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    text = (
        'Non-root `_is_root` root false pad_token="<pad>" site-packages/a/root/b.py ' + "ab1" * 13
    )
    assert Redactor([]).text(text) == text


@pytest.mark.slow
@pytest.mark.soak
def test_a_report_fits_a_github_issue(lab):
    lab.history(".B", B="def work(): raise ValueError('long ' * 100_000)")
    for size, whole in [(50_000, True), (500_000, False)]:
        script = lab.script(f"import lib\nlib.work()\n#{'x' * size}")
        lab.bisect(script)
        text = report(lab, script)
        assert len(text) <= 65_536
        assert (script.read_text() in text, "attach it" in text) == (whole, not whole)


def test_each_cell_of_a_sweeps_page_opens_its_traceback(lab):
    lab.history(".Bu")
    scripts = [lab.script(), lab.script("pass", name="fine")]
    lab.sweep(*scripts)
    page = Page(report(lab, scripts[0], "html"))
    cells = [a for a in page.named("a") if a["class"].startswith("outcome")]
    timeline, matrix = ["pass", "fail", "unbuildable"], ["pass", "pass", "unbuildable"]
    assert [a["class"].split()[1] for a in cells] == timeline + timeline + matrix
    assert {a["href"][1:] for a in cells} == {section["id"] for section in page.named("section")}
    assert "in work\n" in page.text
    assert not any("src" in attributes or tag == "link" for tag, attributes in page.tags)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("letters", ["..", "BB", "uu", ".xB"])
def test_an_answer_that_blames_no_single_release_says_so_first(lab, letters):
    lab.history(letters)
    script = lab.script(expect="the bug")
    result = lab.bisect(script, good="1.0.0", bad=f"1.0.{len(letters) - 1}", fix=True)
    assert result.message[:20] in report(lab, script).splitlines()[2]
    assert result.message[:20] in report(lab, script, "html")


def test_a_report_needs_an_answer(lab):
    with pytest.raises(BadInput, match="Run `firstbad bisect"):
        report(lab, lab.script())


def test_a_path_that_is_not_there_does_not_get_a_namesakes_report(lab):
    lab.history(".B")
    lab.bisect(lab.script())
    with pytest.raises(BadInput, match="neither a file"):
        report(lab, "elsewhere/bug.py")
