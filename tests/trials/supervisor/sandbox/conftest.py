import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from firstbad.environments import temporary
from support import kernels
from support.lab import Lab


class Desk(Lab):
    """A lab whose commands run as a given user, on a given kind of machine."""

    who, forbidden = "root", ""

    def __init__(self, folder, index):
        super().__init__(folder / "project", folder / "cache", index)
        self.top, self.me = folder, folder / "me"
        self.foreign = {}
        """Paths that belong to another (user, group), where the tests can arrange that."""
        for path in (self.folder, self.me):
            path.mkdir()
        self.history(".B")

    def file(self, name, text="mine"):
        path = self.top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def command(self, *words, flags=None, **variables):
        if self.who == "user" and os.getuid() == 0:
            for path in (self.top, *self.top.rglob("*")):
                owner = self.foreign.get(path, (kernels.USER, kernels.USER))
                if path.lstat().st_uid != owner[0] or path in self.foreign:
                    os.chown(path, *owner, follow_symlinks=False)
        kept = {
            name: os.environ[name]
            for name in ("PATH", "PYTHONDONTWRITEBYTECODE") & os.environ.keys()
        }
        kept |= {"HOME": str(self.me), "UV_PYTHON_DOWNLOADS": "never"}
        line = [sys.executable, "-m", "firstbad", *map(str, words), *(flags or self.flags)]
        done = subprocess.run(
            [*kernels.prefix(self.who, self.forbidden), *line, "--json"],
            cwd=self.folder, env=kept | variables, capture_output=True, text=True,
        )  # fmt: skip
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode, "stderr": done.stderr}

    def each(self, bodies, *flags, **variables):
        """Run several programs in one command, and return each one's probe by its name."""
        imports = "import ctypes, os, pathlib, shutil, socket, sqlite3, subprocess, sys, time\n"
        names = [self.script(imports + body, name=name) for name, body in bodies.items()]
        line = ("sweep", *names, "--versions", "1.0.0", "--jobs", 1, "--python", sys.executable)
        answer = self.command(*line, *flags, **variables)
        assert "probes" in answer, answer
        return {probe["repro"]: probe for probe in answer["probes"]}


@pytest.fixture
def desk(index):
    top = Path(tempfile.mkdtemp(prefix="desk")).resolve()  # pytest's own folders are closed
    top.chmod(0o755)
    yield Desk(top, index)
    temporary.remove(top)


@pytest.fixture(params=["user", "root"])
def anyone(request, desk):
    desk.who = request.param
    if subprocess.run([*kernels.prefix(desk.who, ""), "unshare", "-rm", "true"]).returncode:
        pytest.skip(f"this machine gives {desk.who} no namespaces")
    return desk
