"""Find the folder of a repository that holds a package."""

import os
import re

from firstbad.environments.source.git import Repository
from firstbad.model.repro import name_of

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NAME = re.compile(r"""(?:^\s*|setup\(\s*)name\s*=\s*["']?([A-Za-z0-9][\w.-]*)""", re.MULTILINE)
_DEEPEST, _MOST_READ = 3, 100


def folder_of(repository: Repository, commit: str, package: str) -> str:
    """Return the topmost one whose build file has that name; the top itself if none has."""
    if repository.subdirectory:
        return repository.subdirectory
    files = repository.git("ls-tree", "-r", "-z", "--name-only", commit).split("\0")
    found = [f for f in files if os.path.basename(f) in _BUILD_FILES and f.count("/") <= _DEEPEST]
    if not any("/" in file for file in found):
        return ""
    for file in sorted(found, key=lambda file: file.count("/"))[:_MOST_READ]:
        text = repository.git("show", f"{commit}:{file}")
        own = re.split(r"(?m)^\[(?:project|tool\.poetry|metadata)\]", text)[-1]
        if (named := _NAME.search(own)) and name_of(named[1]) == package:
            return os.path.dirname(file)
    return ""
