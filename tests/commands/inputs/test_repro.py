import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import firstbad
from firstbad import BadInput
from firstbad.commands.inputs import keys
from firstbad.commands.inputs.header import parse_header
from firstbad.commands.inputs.load import load_repro

SCRIPT = """\
# /// script
# dependencies = ["Some_Lib[extra]", "other==1"]
#
# [tool.firstbad]
# package = "Some_Lib"
# good = "v1.0"
# expect = "café"
# steps = [["save"], "resume --at 2"]
# control = ["--off"]
# env = { A = "1", B = 2 }
# ///
print("é")
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my bug é.py"


def test_the_header_is_read_and_flags_win(path):
    path.write_text(SCRIPT)
    repro = load_repro(path, {"good": "0.9", "args": "-x 'a b'", "env": ["B=3"], "bad": None})
    assert (repro.package, repro.good, repro.expect) == ("some-lib", "0.9", ("café",))
    assert repro.env == (("A", "1"), ("B", "3"))
    assert repro.launches(control=True) == (
        ("-x", "a b", "save", "--off"),
        ("-x", "a b", "resume", "--at", "2", "--off"),
    )
    assert repro.code == 'print("é")\n'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_script_reads_the_same_however_it_was_saved(path, encoding, line_end):
    path.write_text(SCRIPT)
    clean = load_repro(path, {})
    path.write_bytes(SCRIPT.replace("\n", line_end).encode(encoding))
    assert load_repro(path, {}) == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("good = 4.40", r"\.py:3: good must be in quotes"),
        ('expect_in = "f"', r"\.py:3: expect_in is not a known key. Did you mean expect-in\?"),
        ('expect = "a(b"', r"\.py:3: expect is not a valid regex"),
        ('expect = "\\d"', "not valid TOML.*line 3.*single quotes"),
        ("ranks = 0", "ranks must be a whole number"),
        ("ranks = 100000", "ranks must be a whole number from 1 to 256"),
        ('ranks = "2"', "ranks must be a whole number"),
        ("timeout = nan", "timeout must be a number of seconds"),
        ('launcher = "torchrn"', "Did you mean torchrun"),
        ('launcher-args = ["-x"]', "needs a launcher"),
        ('hold = ["torch 2"]', "bad requirement, 'torch 2'"),
        ('package = "lib==1"', "name alone"),
        ('files = ["gone.yaml"]', "gone.yaml, which is not beside the script"),
        ('files = ["../up.yaml"]', "not in the script's folder"),
    ],
)
def test_a_bad_key_is_refused_with_its_place_and_cause(path, line, message):
    path.write_text(f"# /// script\n# [tool.firstbad]\n# {line}\n# ///\n")
    with pytest.raises(BadInput, match=message):
        load_repro(path, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# /// script\n# dependencies = []\nprint()\n", "no closing"),
        ('# /// script\n# package = "a"\n# ///\n', r"belongs under a \[tool.firstbad\]"),
        ("# /// script\n# dependecies = []\n# ///\n", "Did you mean dependencies"),
        ("#" * (2 << 20), "over the limit of 1 MB"),
        ("ab\0\0", "not a text file"),
        ("\n", "is empty"),
    ],
    ids=range(6),
)
def test_a_bad_script_is_refused(path, text, message):
    path.write_text(text)
    with pytest.raises(BadInput, match=message):
        load_repro(path, {})


def test_a_header_copied_from_a_web_page_is_read(path):
    path.write_text(SCRIPT.replace("# ", "#\xa0").replace(" = ", "\xa0=\xa0"))
    assert load_repro(path, {}).good == "v1.0"


def test_an_unknown_repro_names_the_nearest():
    with pytest.raises(BadInput, match="Did you mean wandb_fsdp"):
        load_repro("wandb_fdsp", {})


def test_a_sole_dependency_is_the_package(path):
    path.write_text('# /// script\n# dependencies = ["Lib>=1"]\n# ///\n')
    assert load_repro(path, {}).package == "lib"


def test_every_catalogue_repro_is_complete_and_self_contained():
    repros = firstbad.list_repros()
    assert {"wandb_fsdp", "resume_fsdp", "peft_fsdp"} <= {repro.name for repro in repros}
    for repro in repros:
        assert repro.title and repro.good and repro.bad, repro.name
        assert repro.expect or repro.compare, repro.name
        assert repro.package in repro.packages, repro.name
        assert "__version__" not in repro.code and "import firstbad" not in repro.code, repro.name


@given(st.lists(st.sampled_from(["# /// script", "# ///", "# a = 1", "# [", "#", ""]) | st.text()))
def test_any_text_is_a_header_or_bad_input(lines):
    with contextlib.suppress(BadInput):
        header = parse_header("\n".join(lines), "here")
        assert not header.lines or "script" in header.lines[0]


VALUES = st.recursive(
    st.text() | st.integers() | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("key", [*keys.TOOL_KEYS, *keys.SCRIPT_KEYS])
@given(value=VALUES)
def test_any_value_is_read_into_something_frozen_or_refused(key, value):
    with contextlib.suppress(ValueError):
        assert isinstance(
            (keys.TOOL_KEYS | keys.SCRIPT_KEYS)[key](value), str | tuple | int | float
        )
