"""An index, a home and a folder of scripts: what a test of the whole product needs."""

import json
import subprocess
import sys
import textwrap
import time

import psutil
import tomli_w

import firstbad

# What `lib.work()` does, by the letter that stands for a release in `Lab.history`.
BEHAVIOURS = {
    ".": "def work(): pass",
    "B": "def work(): raise ValueError('the bug')",
    "x": "def work(): raise KeyError('something else')",
    "s": "def work(): raise SystemExit(125)",
}

# As torchrun does: a session for each worker, and SIGTERM for the rest once one has failed.
TORCHRUN = """
import os, subprocess, sys, time
def main():
    count = int(sys.argv[sys.argv.index("--nproc_per_node") + 1])
    command = [sys.executable, *sys.argv[sys.argv.index("--master_port") + 2 :]]
    workers = [
        subprocess.Popen(
            command, env={**os.environ, "RANK": str(n), "WORLD_SIZE": str(count)},
            start_new_session=True,
        )
        for n in range(count)
    ]
    while not any([w.poll() for w in workers]) and None in [w.poll() for w in workers]:
        time.sleep(0.01)
    for worker in workers:
        worker.terminate()
    if any([worker.wait() for worker in workers]):
        raise RuntimeError("a worker failed")
"""


class Lab:
    def __init__(self, folder, cache, index):
        self.folder = folder
        self.home = folder / "home"
        self.cache = cache
        self.index = index
        self.rights = {}

    @property
    def options(self):
        return {"home": self.home, "cache": self.cache, "index_url": self.index.url, **self.rights}

    @property
    def flags(self):
        flags = (f"--{name.replace('_', '-')}={value}" for name, value in self.options.items())
        return [flag.removesuffix("=True") for flag in flags]

    def history(self, letters, **behaviours):
        """Releases 1.0.0, 1.0.1... of `lib`, ten days apart. `u` cannot be resolved."""
        for patch, letter in enumerate(letters):
            code = (BEHAVIOURS | behaviours).get(letter, "")
            requires = ["not-on-the-index"] * (letter == "u")
            self.index.add("lib", f"1.0.{patch}", code, day=10 * patch, requires=requires)

    def script(self, body="import lib\nlib.work()", name="bug", dependencies=("lib",), **keys):
        header = {"dependencies": list(dependencies)}
        if "requires_python" in keys:
            header["requires-python"] = keys.pop("requires_python")
        keys = {"package": "lib", **keys}
        header["tool"] = {"firstbad": {k.replace("_", "-"): v for k, v in keys.items()}}
        comment = "".join(
            f"# {line}".rstrip() + "\n" for line in tomli_w.dumps(header).splitlines()
        )
        path = self.folder / f"{name}.py"
        path.write_text(f"# /// script\n{comment}# ///\n{textwrap.dedent(body).strip()}\n")
        return path

    def run(self, script, version="1.0.0", **options):
        return firstbad.run(script, version, **self.options | options)

    def probe(self, body, **keys):
        """One run of a script on a release that does nothing."""
        self.history(".")
        return self.run(self.script(body, **keys))

    def bisect(self, script, **options):
        return firstbad.bisect(script, **self.options | options)

    def sweep(self, *scripts, versions="all", **options):
        return firstbad.sweep(*scripts, versions=versions, **self.options | options)

    def results(self, **filters):
        return firstbad.results(self.home, **filters)

    def start(self, *arguments):
        """The command line as a process of its own."""
        command = [sys.executable, "-m", "firstbad", *map(str, arguments), *self.flags, "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(self, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate(timeout=120)
        assert out, (process.returncode, err)
        return process.returncode, json.loads(out)


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
