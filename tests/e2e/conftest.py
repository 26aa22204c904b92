import pytest


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """An empty store for each file. Environments come from the user's cache: torch is large."""
    return tmp_path_factory.mktemp("home")
