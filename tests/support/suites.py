"""Projects with suites of tests, and pytest itself for the index on loopback."""

import functools
import io
import tarfile
import textwrap
import zipfile
from importlib.metadata import distribution

from support.index import metadata
from support.repository import PYPROJECT

UNITTEST, PYTEST, XDIST = "python -m unittest", "pytest -q", "pytest -q -n 2"
_OF_PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments", "pytest-xdist", "execnet")

# It builds a wheel of its `src` folder with its PKG-INFO, and counts its builds.
_BACKEND = """
import pathlib, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with open({log!r}, "a") as log:
        log.write("built\\n")
    info, name = "{name}-{version}.dist-info", "{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(folder + "/" + name, "w") as wheel:
        for path in pathlib.Path("src").rglob("*.py"):
            wheel.write(path, path.relative_to("src"))
        wheel.write("PKG-INFO", info + "/METADATA")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "/RECORD", "")
    return name
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def suite(**bodies):
    """A module of tests that either runner can run, in the order of their names."""
    head = "import os, unittest, lib\nNEW = lib.VERSION != '1.0.0'\nclass T(unittest.TestCase):\n"
    tests = (
        f"    def test_{name}(self):\n{textwrap.indent(body, ' ' * 8)}\n"
        for name, body in sorted(bodies.items())
    )
    return head + "".join(tests)


def short(test):
    """A test's id under either runner, as `suite` was given it."""
    return test.rpartition("test_")[2]


def project(lab, name, code="from lib import work", requires=("lib",), extras=(), version="1"):
    """The files of a project. Each build adds a line to `builds.log` in the lab's folder."""
    provides = "".join(f"Provides-Extra: {extra}\n" for extra in extras)
    log = str(lab.folder / "builds.log")
    return {
        "backend.py": _BACKEND.format(name=name, version=version, log=log),
        "pyproject.toml": PYPROJECT,
        "PKG-INFO": metadata(name, version, requires) + provides,
        f"src/{name}/__init__.py": code,
    }


def source_release(name, version, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size, member.mtime = len(text.encode()), 1_700_000_000
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", buffer.getvalue()


def add_pytest(index):
    """Serve the pytest and the xdist that run these tests."""
    for name in _OF_PYTEST:
        index.upload(name, _as_installed(name), day=-1)


@functools.cache
def _as_installed(name):
    installed, buffer = distribution(name), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for file in installed.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                content = b"" if file.name == "RECORD" else file.read_binary()
                wheel.writestr(zipfile.ZipInfo(str(file)), content)
    return f"{name.replace('-', '_')}-{installed.version}-py3-none-any.whl", buffer.getvalue()
