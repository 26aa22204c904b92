"""The programs that a probe's shell finds in the place of `uv` and its kin."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from .line import RUNNERS, Run, run_in
from .tasks import BadTask, task_text

_START = "import sys; sys.path.append(sys.argv[1]); import runners.stand_in as s; s.main()"
_SETTING = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.]+)[ \t]*=[ \t]*"""
    r"""(?:'([^']*)'|"((?:\\.|[^"\\])*)"|([^\n]*?)[ \t]*(?:(?<=[ \t])#[^\n]*)?$)""",
    re.MULTILINE | re.DOTALL,
)


def stand_in(python: str, folder: str) -> str:
    """Write one, from the shell's words for a Python and for the folder that holds this package."""
    return f'#!/bin/sh\nexec {python} -B -I -S -c {shlex.quote(_START)} {folder} "$0" "$@"\n'


def write_stand_ins(folder: Path) -> None:
    folder.mkdir()
    text = stand_in(shlex.quote(sys.executable), shlex.quote(str(Path(__file__).parents[1])))
    for name in RUNNERS:
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def main() -> None:
    folder, name = os.path.split(sys.argv[2])
    words = [name, *sys.argv[3:]]
    if words[1:2] in (["activate"], ["deactivate"], ["shell.bash"]):
        run: Run | None = Run(tuple(words), (), ())
    else:
        run = run_in(words)
    if run:
        try:
            words = _entered(run)
        except (BadTask, OSError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            sys.exit(2)
    is_another = run and words[0] in RUNNERS
    path = os.pathsep.join(one for one in os.get_exec_path() if one != folder or is_another)
    if not (program := shutil.which(words[0], path=path)):
        print(f"{words[0]}: command not found", file=sys.stderr)
        sys.exit(127)
    os.execv(program, [program, *words[1:]])


def _entered(run: Run) -> list[str]:
    """Go to its folder, take on its variables, and return the command."""
    if not (run.env_files and run.has("--no-project")):  # as in the lines that firstbad writes
        record = {"kind": "remark", "time": time.time(), "text": run.note}
        with open(f"{os.environ['FIRSTBAD_RECORDS']}/{os.getpid()}.records", "a") as file:
            print(json.dumps(record), file=file)
    if run.directory:
        os.chdir(run.directory)
        os.environ["PWD"] = os.getcwd()
    read: dict[str, str] = {}
    for name in run.env_files:
        text = Path(name).read_text("utf-8-sig", "surrogateescape")
        read.update(settings_in(text, read))
    os.environ.update({**read, **os.environ})
    text = task_text(run, Path.cwd())
    return ["bash", "-c", text] if text else [*run.command] or ["true"]


def settings_in(text: str, earlier: Mapping[str, str]) -> dict[str, str]:
    """Read a `.env` file as uv does. A value may refer to the environment and to earlier ones."""
    read: dict[str, str] = {}

    def filled(found: re.Match[str]) -> str:
        if found[1]:
            return "\n" if found[1] == "n" else found[1]
        name = found[2] or found[4]
        return os.environ.get(name) or read.get(name) or earlier.get(name) or found[3] or ""

    for found in _SETTING.finditer(text):
        value = found[3] or found[4] or ""
        value = re.sub(r"""\\([n"'$\\ ])|\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)""", filled, value)
        read.setdefault(found[1], value if found[2] is None else found[2])
    return read
