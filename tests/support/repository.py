"""A real git repository of `lib`, whose commits build without downloading anything."""

import os
import subprocess

from support.index import backend

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def source_tree(folder, code, version="2.0.0", check=""):
    folder.mkdir(exist_ok=True)
    for name, text in (
        backend("lib", version, code, check) | {"pyproject.toml": PYPROJECT}
    ).items():
        (folder / name).write_text(text)
    return folder


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *identity, *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=alone, text=True).strip()

    def commit(self, subject, code=None, check=""):
        if code is not None:
            source_tree(self.folder, code, check=check)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")
