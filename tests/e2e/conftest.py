import pytest


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """An empty store. Built environments come from the user's cache, as torch is large."""
    return tmp_path_factory.mktemp("home")
