from pathlib import Path

import pytest

import firstbad
from firstbad.commands.parts.wiring import wired
from firstbad.environments.listing.versions import eligible


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """An empty store for each file. Environments come from the user's cache: torch is large."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def probe(home):
    def probe(script, version, **options):
        if version == "newest":
            with wired("run", {"home": home}) as parts:
                releases = parts.releases.of(options.get("package", "torch"))
            version, options["as_of"] = eligible(releases, pre=False)[-1].version, "today"
        path = Path(__file__).parent / "scripts" / f"{script}.py"
        return firstbad.run(path, version, home=home, device="cpu", **options)

    return probe


@pytest.fixture
def run(probe):
    def run(script, version, **options):
        """On two virtual GPUs, so that no pass comes from the other set-up."""
        result = probe(script, version, **{"gpus": 2} | options)
        assert result.outcome == "pass", result.traceback
        return result.device

    return run
