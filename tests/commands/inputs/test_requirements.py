import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from firstbad import BadInput
from firstbad.commands.inputs.lists.requirements import read_requirements

CLEAN = ("flask==2.2.2", "some-lib==1.0")
FORMS = {
    "freeze": "Flask==2.2.2\nSome_Lib==1.0\n",
    "comments": "# made by pip\nflask==2.2.2  # web\n\n  some.lib == 1.0\n    # via flask\n",
    "hashes": "flask==2.2.2 \\\n    --hash=sha256:ab \\\n    --hash=sha256:cd\nsome-lib==1.0",
    "pip list": "Package  Version\n-------- -------\nFlask    2.2.2\nsome_lib 1.0\n\n[notice]",
    "conda's pip entries": "flask=2.2.2=pypi_0\nsome-lib   1.0   pypi_0    pypi\n",
    "pylock": '[[packages]]\nname = "flask"\nversion = "2.2.2"\n'
    '[[packages]]\nname = "some-lib"\nversion = "1.0"\n',
    "uv.lock": '[[package]]\nname = "flask"\nversion = "2.2.2"\nsource = { registry = "x" }\n'
    '[[package]]\nname = "mine"\nversion = "0"\nsource = { virtual = "." }\n'
    '[[package]]\nname = "some-lib"\nversion = "1.0"\nsource = { registry = "x" }\n',
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, encoding="utf-8"):
        path = tmp_path / "my list é.txt"
        path.write_bytes(text.encode(encoding))
        return read_requirements(path)

    return read


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_every_form_reads_as_the_clean_one(read, form, encoding, end):
    listed = read(FORMS[form].replace("\n", end), encoding)
    assert (listed.requirements, listed.unusable) == (CLEAN, ())


def test_extras_markers_and_includes_are_kept(read, tmp_path):
    (tmp_path / "base.txt").write_text("a[x]==1; os_name == 'posix'\n-r base.txt\n")
    assert read("-r base.txt\nb>=2").requirements == ('a[x]==1; os_name == "posix"', "b>=2")


@pytest.mark.parametrize(
    "line",
    [
        "-e .",
        "./wheels/a-1-py3-none-any.whl",
        "numpy @ file:///croot/numpy_1/work",
        "mkl=2023.1.0=h213fc3f_46344",
        "mine 0.1 /src/mine",
        "--prefer-binary",
    ],
)
def test_what_cannot_be_rebuilt_is_named(read, line):
    listed = read(f"a==1\n{line}\n")
    assert (listed.requirements, listed.unusable) == (("a==1",), (line,))


def test_a_uv_lock_keeps_packages_to_their_platforms(read):
    listed = read(
        'version = 1\nrequires-python = ">=3.9"\n'
        '[[package]]\nname = "app"\nversion = "0"\nsource = { editable = "." }\n'
        'dependencies = [{ name = "pywin32", marker = "sys_platform == \'win32\'" }]\n'
        '[[package]]\nname = "pywin32"\nversion = "306"\n'
        'source = { registry = "http://127.0.0.1/simple" }\n'
    )
    assert listed.requirements == ('pywin32==306; sys_platform == "win32"',)
    assert listed.unusable == ("app (a local project)",)


PASTED = {
    "transformers env": (
        "### System Info\n\n- `transformers` version: 4.52.4\n- Platform: Linux-6.1.0\n"
        "- Python version: 3.11.7\n- DeepSpeed version: not installed\n"
        "- PyTorch version (GPU?): 2.6.0+cu124 (False)\n\nPackage  Version\nnumpy    1.26.4\n",
        ("transformers==4.52.4", "torch==2.6.0+cu124", "numpy==1.26.4"),
    ),
    "scikit-learn": (
        "System:\n    python: 3.11.7 (default)  [GCC 7.5.0]\nexecutable: /usr/bin/python3\n"
        "   sklearn: 1.4.0\n    Cython: None\n  version: 0.3.23\n",
        ("scikit-learn==1.4.0",),
    ),
    "pandas": (
        "python      : 3.11.7.final.0\npython-bits : 64\nOS-release  : 5.15.0\n"
        "pandas      : 2.2.0\ndateutil    : 2.8.2\nbs4         : None\n",
        ("pandas==2.2.0", "python-dateutil==2.8.2"),
    ),
    "collect_env": (
        "PyTorch version: 2.1.0\nClang version: 14.0.0\nPython version: 3.11.7 (main)\n"
        "BogoMIPS: 4499.99\n[pip3] numpy==1.26.4\n[conda] mkl 2023.1.0 h213fc3f_46344\n",
        ("torch==2.1.0", "numpy==1.26.4"),
    ),
    "conda list": (
        "# Name  Version  Build  Channel\npython  3.11.7  h955ad1f_0\nbzip2  1.0.8  h2bbff1b_6\n"
        "pytorch  2.1.0  py3.11_cpu_0  pytorch\nidna  3.7  pyhd8ed1ab_0  conda-forge\n",
        ("torch==2.1.0", "idna==3.7"),
    ),
}


@pytest.mark.parametrize("tool", PASTED)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_pasted_text_gives_the_versions_that_it_states(read, tool, end):
    text, pins = PASTED[tool]
    listed = read(text.replace("\n", end))
    assert (listed.requirements, listed.python) == (pins, "==3.11.7")


def test_a_bad_line_is_refused_with_its_place(read):
    with pytest.raises(BadInput, match=r"txt:2: 'torch = 2' is not a requirement"):
        read("a==1\ntorch = 2\n")


def test_a_lock_with_a_bad_name_is_refused_not_misread(read):
    with pytest.raises(BadInput, match="name is invalid"):
        read('[[packages]]\nname = "two words"\nversion = "1"\n')


PIECES = st.sampled_from([*FORMS.values(), "\n", "\\", "#", " ", "-r", "[[package]]\n", "=="])


@given(st.lists(PIECES | st.text()))
def test_any_text_gives_valid_requirements_or_bad_input(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("".join(pieces))
    try:
        assert all(Requirement(line) for line in read_requirements(path).requirements)
    except BadInput as error:
        assert str(path.parent) in str(error)
