"""What the tools' settings share: URLs, folders, checkouts and files of TOML."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from firstbad.model.basics.text import without_credentials
from firstbad.model.errors import BadInput
from firstbad.model.packages.sources import Route


def located(url: str, folder: Path) -> str:
    if re.match(r"(https?|file)://", url):
        return url
    path = folder / os.path.expanduser(url.removeprefix("file:"))
    if not os.path.exists(path):
        raise BadInput(f"The index {without_credentials(url)} is neither a URL nor a folder.")
    return path.resolve().as_uri()


def public_url() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def is_public(url: str) -> bool:
    """Whether it is the public index, also under its former name."""
    host = (urlsplit(url).hostname or "").replace(".python.", ".")
    return "pypi" in host and host == urlsplit(public_url()).hostname


def git_url(url: str, ref: str | None) -> str:
    url = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", url.removeprefix("git+"))
    return f"git+{'file://' if url.startswith('/') else ''}{url}" + (f"@{ref}" if ref else "")


def direct_route(package: str, source: Mapping[str, Any], folder: Path) -> Route | None:
    """Read a source with `git`, `url` or `path`, which uv and Poetry spell alike."""
    inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    if "git" in source:
        ref = next((source[key] for key in ("rev", "tag", "branch") if key in source), None)
        return Route(package, url=git_url(source["git"], ref) + inner)
    if "url" in source:
        return Route(package, url=source["url"] + inner)
    return local_route(package, folder / source["path"]) if "path" in source else None


def local_route(package: str, path: Path, version: str = "") -> Route:
    path = Path(os.path.abspath(path))
    if os.path.isfile(path):
        return Route(package, version, url=path.as_uri())
    if any(os.path.isfile(path / name) for name in ("pyproject.toml", "setup.py")):
        return Route(package, version, folder=str(path))
    return Route(package, version, lost=f"there is no project at {path}")


def read_toml(path: Path) -> dict[str, Any] | None:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError:
        return None
    except ValueError as error:
        if path.name == "pyproject.toml":
            return None  # uv, too, goes on past a project file that it cannot read
        raise BadInput(f"{path} is not valid TOML: {error}.") from None


def tool_table(path: Path, tool: str) -> Any:
    tools = (read_toml(path) or {}).get("tool")
    return tools.get(tool) if isinstance(tools, dict) else None


def project_above(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if (up / "pyproject.toml").is_file()), None)


def is_set(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on")


@contextlib.contextmanager
def in_the_format_of(tool: str, place: object) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"no key {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise BadInput(
            f"{place}: its index settings or sources are not in {tool}'s format: "
            f"{without_credentials(cause)}."
        ) from None
