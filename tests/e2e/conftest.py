from pathlib import Path

import pytest

from support.torches import run_under


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """An empty store for each file. Environments come from the user's cache: torch is large."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def probe(home):
    def probe(script, version, **options):
        return run_under(
            Path(__file__).parent / "scripts" / f"{script}.py", version, home, **options
        )

    return probe


@pytest.fixture
def run(probe):
    def run(script, version, **options):
        """On two virtual GPUs, so that no pass comes from the other set-up."""
        result = probe(script, version, **{"gpus": 2} | options)
        assert result.outcome == "pass", result.traceback
        return result.device

    return run
