"""Build a source release with chosen build tools, apart from the wheels that uv has kept."""

import shutil
import tomllib
from collections.abc import Sequence

from firstbad.environments.source import checkouts as sources
from firstbad.environments.source.wheels import Wheels
from firstbad.environments.temporary import temporary_folder
from firstbad.model.packages.candidate import Candidate
from firstbad.model.packages.lock import Python

_BY_DEFAULT = ["setuptools", "wheel"]


def build_requirements(release: Candidate, wheels: Wheels) -> list[str]:
    """List what it declares that its build needs. Raises Unbuildable if it has no source."""
    project = sources.of_release(release, wheels.cache, wheels.uv) / "pyproject.toml"
    table = tomllib.loads(project.read_text("utf-8")) if project.is_file() else {}
    return [*table.get("build-system", {}).get("requires", _BY_DEFAULT)]


def build(release: Candidate, python: Python, tools: Sequence[str], wheels: Wheels) -> Candidate:
    """Build its wheel under some constraints on its build tools. Raises Unbuildable."""
    source = sources.of_release(release, wheels.cache, wheels.uv)
    with temporary_folder("source") as scratch:
        tree, out = scratch / "source", scratch / "out"
        shutil.copytree(source, tree)
        wheels.uv.run(
            *("build", "--wheel", "--no-sources", "--build-constraints=tools.txt"),
            *("--python", python.path, "--out-dir", out, tree),
            files={"tools.txt": "\n".join(tools)},
        )
        return wheels.from_file(next(out.glob("*.whl")))
