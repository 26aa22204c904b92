"""Keep a project's defaults within that project, since its pyproject.toml may be a stranger's.

Each reader also makes a path that starts from the file one that starts from the current folder.
"""

import fnmatch
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from firstbad.commands.inputs.text import is_a_python, typed_path
from firstbad.model.options import kinds
from firstbad.model.options.row import Option

_DOCUMENTS = (".xml", ".md", ".html", ".htm")
_RELEASE_OR_DATE = re.compile(r"v?\d[\w.!+-]*([T ][\d:.+Z-]+)?|latest|today")


def vetted(row: Option, root: Path, typed: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Return the reader of an option's default in the project at `root`."""
    readers: dict[object, Callable[[Any], Any]] = {
        kinds.folder: lambda name: _inside(name, root),
        kinds.document: lambda name: _document(name, root),
        kinds.listing: lambda name: _inside(name, root) if re.search(r"[./~]", name) else name,
        kinds.listings: lambda names: [_listing(name, root) for name in kinds.texts(names)],
        kinds.packages: lambda words: [_package(word, root) for word in kinds.texts(words)],
        kinds.end: lambda end: _end(str(end), root),
        kinds.environment: lambda name: _environment(name, root),
        kinds.python: _version,
        kinds.line: lambda line: _command(line, root, typed.get("pass_env", ())),
    }
    return readers.get(row.kind, lambda value: value)


def _inside(name: str, root: Path) -> str:
    path = Path(os.path.realpath(root / typed_path(name)))
    if not path.is_relative_to(root) or ".git" in path.relative_to(root).parts:
        raise ValueError(f"leads out of the project's files, to {path}. Pass that as a flag.")
    return os.path.relpath(os.path.normpath(path))


def _document(name: str, root: Path) -> str:
    if not (path := _inside(name, root)).endswith(_DOCUMENTS):
        raise ValueError(
            f"must end in .xml, .md or .html, so that it overwrites no code, not {name!r}."
        )
    return path


def _listing(name: str, root: Path) -> str:
    """Read a file's path, which may follow a git revision."""
    revision, colon, path = name.rpartition(":")
    if os.path.lexists(name) or os.path.lexists(root / name):
        return _inside(name, root)
    return revision + colon + _inside(path, root)


def _package(word: str, root: Path) -> str:
    from firstbad.commands.inputs.lists.projects import moved, project_named

    if word.endswith(".whl") and "://" not in word:
        return _inside(word, root)
    if (there := moved(word, root, Path.cwd())) and (project := project_named(word, root)):
        _inside(project.folder, root)
    return there or word


def _end(end: str, root: Path) -> str:
    if _RELEASE_OR_DATE.fullmatch(end) and not (
        os.path.lexists(end) or os.path.lexists(root / end)
    ):
        return end
    path = root / typed_path(end)
    return (
        _environment(end, root) if os.path.isdir(path) or is_a_python(path) else _listing(end, root)
    )


def _environment(name: str, root: Path) -> str:
    """Admit an environment that was made here. Its Python is run outside the sandbox."""
    path = Path(os.path.normpath(root / typed_path(name)))
    folder = Path(os.path.realpath(path.parents[1] if is_a_python(path) else path))
    if not path.is_relative_to(root):
        raise ValueError(f"leads out of the project's files, to {path}. Pass that as a flag.")
    if not any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta")):
        raise ValueError(
            f"names {name}, which is no virtual environment. Make it, or pass the flag."
        )
    if _came_with_the_clone(folder):
        raise ValueError(
            f"names {name}, which came with the repository. Pass it as a flag if you trust it."
        )
    return os.path.relpath(path)


def _came_with_the_clone(folder: Path) -> bool:
    from firstbad.environments.children import Children
    from firstbad.environments.source.git import GitError, git

    top = next((up for up in (folder, *folder.parents) if os.path.exists(up / ".git")), None)
    try:
        listing = ("-c", "core.fsmonitor=", "--literal-pathspecs", "ls-files", "--", folder)
        return bool(top and git(Children(), top, *listing))
    except GitError as error:
        raise ValueError(f"may have come with the repository: {error}") from None


def _version(python: str) -> str:
    if not re.fullmatch(r"3\.\d+(\.\d+)?", python):
        raise ValueError(
            f'must be a version such as "3.12", not {python!r}. Pass a program as a flag.'
        )
    return python


def _command(line: Any, root: Path, passed: list[str]) -> Any:
    """A typed command gets the variables that it names. This one needs `--pass-env` for them."""
    from firstbad.commands.inputs.lines.command import parse_command

    for name in parse_command(line, root).variables:
        if name in os.environ and not any(fnmatch.fnmatch(name, one) for one in passed):
            raise ValueError(f"reads your ${name}. Pass --pass-env {name} to allow that.")
    return line
