import os

import pytest
from hypothesis import settings

from firstbad.cli import invoke
from support.gpus import Machine
from support.index import Index
from support.lab import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test depends on what this machine has set up for pip.
for name in [name for name in os.environ if name.startswith("PIP_")]:
    del os.environ[name]
os.environ["PIP_CONFIG_FILE"] = os.devnull


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture
def index():
    index = Index()
    yield index
    index.close()


@pytest.fixture
def lab(tmp_path, caches, index, monkeypatch):
    """Cut off from the user's own settings of uv and the Hub, and from every index but its own."""
    for name in [name for name in os.environ if name.startswith(("UV_", "HF_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / ".hf"))
    monkeypatch.setenv("HF_ENDPOINT", index.url)  # no test may ask the real Hub
    monkeypatch.setenv("UV_CACHE_DIR", str(caches / "uv"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path, caches / "firstbad", index)


@pytest.fixture
def writable(lab):
    """Let probes write to the lab's folder, which is how they tell a test what they did."""
    lab.rights = {"writable": lab.folder}


@pytest.fixture
def unconfined(lab):
    lab.rights = {"no_sandbox": True}


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and returns its exit code, output and errors."""

    def run(*arguments):
        code = invoke([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def machine(lab, monkeypatch):
    return Machine(lab, monkeypatch)
