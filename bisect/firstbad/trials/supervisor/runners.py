"""Take `uv run` and its kin off a line, since a probe has its environment already.

Run as a script, this stands in for those programs in a shell. So it imports nothing of ours.
"""

import json
import os
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

RUNNERS = ("uv", "poetry", "pdm", "pipenv", "hatch", "pixi", "conda", "mamba", "micromamba")

# Their flags that take a value.
_VALUED = {
    "--with", "-w", "--with-editable", "--with-requirements", "--python", "-p", "--extra",
    "--no-extra", "--group", "--no-group", "--only-group", "--package", "--project", "--directory",
    "--env-file", "--index", "--index-url", "-i", "--default-index", "--extra-index-url",
    "--find-links", "-f", "--index-strategy", "--resolution", "--prerelease", "--exclude-newer",
    "--link-mode", "--cache-dir", "--config-file", "--color", "--upgrade-package", "-P",
    "--reinstall-package", "--refresh-package", "--python-platform", "--torch-backend", "-C",
    "--name", "-n", "--prefix", "--cwd", "--environment", "-e", "--manifest-path",
}  # fmt: skip


def split_runner(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split a line into the runner with its flags, if there is one, and the command it runs."""
    name = os.path.basename(words[0]) if words else ""
    valued = _VALUED - {"-n"} if name == "uv" else _VALUED
    at, running = 1, False
    while name in RUNNERS and at < len(words):
        word = words[at]
        if running and (word in ("-m", "--module") or not word.startswith("-")):
            rest = ["-m" if word == "--module" else word, *words[at + 1 :]]
            needs_python = rest[0] == "-m" or word.endswith(".py")
            return list(words[:at]), ["python", *rest] if needs_python else rest
        if word != "run" and not word.startswith("-"):
            break
        running |= word == "run"
        at += 2 if word in valued else 1
    return [], list(words)


def runner_note(runner: Sequence[str]) -> str:
    return f"`{shlex.join(runner)}` is left out: the command runs in the probe's own environment."


def write_stand_ins(folder: Path) -> None:
    folder.mkdir()
    start = shlex.join([sys.executable, "-I", "-S", __file__])
    for name in RUNNERS:
        (folder / name).write_text(f'#!/bin/sh\nexec {start} "$0" "$@"\n')
        (folder / name).chmod(0o755)


def _stand_in(path: str, arguments: list[str]) -> None:
    folder, name = os.path.split(path)
    runner, words = split_runner([name, *arguments])
    if arguments[:1] in (["activate"], ["deactivate"], ["shell.bash"], ["sync"]):
        runner, words = words, ["true"]
    if runner:
        record = {"kind": "remark", "time": time.time(), "text": runner_note(runner)}
        with open(f"{os.environ['FIRSTBAD_RECORDS']}/{os.getpid()}.records", "a") as file:
            print(json.dumps(record), file=file)
    others = os.pathsep.join(one for one in os.get_exec_path() if one != folder)
    if not (program := shutil.which(words[0], path=others)):
        print(f"{words[0]}: command not found", file=sys.stderr)
        sys.exit(127)
    os.execv(program, [program, *words[1:]])


if __name__ == "__main__":
    _stand_in(sys.argv[1], sys.argv[2:])
