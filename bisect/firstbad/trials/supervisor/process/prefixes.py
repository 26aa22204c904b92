"""See through the programs that only lead up to a command: `env`, `timeout`, `uv run`."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from firstbad.model.launching.launch import LAUNCHERS, launcher_in
from firstbad.model.launching.shell import ASSIGNMENT
from firstbad.model.repro import SHELLS
from firstbad.trials.supervisor.runners.line import RUNNERS, run_in
from firstbad.trials.supervisor.runners.tasks import BadTask, task_text

_IDLE = ("env", "time", "nohup", "exec", "command")
"""Without flags, these make no difference to a probe."""
PREFIXES = (*_IDLE, "timeout", "stdbuf", "nice", "taskset", "numactl", "xvfb-run")
_OWN = ("python", "pytest", *SHELLS, *LAUNCHERS)


def unwrapped(words: Sequence[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Split a line into the variables that it sets, and the command that they are for."""
    rest, env = list(words), {}
    while rest:
        if setting := ASSIGNMENT.fullmatch(rest[0]):
            env[setting[1]] = setting[2]
        elif not (os.path.basename(rest[0]) in _IDLE and rest[1:] and rest[1][:1] != "-"):
            break
        del rest[0]
    return env, tuple(rest)


def own_program(word: str) -> str:
    """Name the probe's own program that stands in for a Python or a launcher, if it is one."""
    program = re.sub(r"^python[\d.]*$", "python", os.path.basename(word))
    return program if program in _OWN else word


def text_behind(words: Sequence[str], folder: Path) -> str:
    """Give the shell text that a line leads up to. Empty if it is a command in its own right."""
    _, bare = unwrapped(words)
    if run := run_in(bare):
        with contextlib.suppress(BadTask):  # its stand-in will say so
            text = task_text(run, folder / run.directory) or shlex.join(run.command)
            return f"cd {shlex.quote(run.directory or '.')}; {text}"
    if bare and os.path.basename(bare[0]) in PREFIXES:
        starts = (at for at, word in enumerate(bare) if _is_a_program(word))
        return shlex.join(bare[next(starts, len(bare)) :])
    return shlex.join(bare) if bare != tuple(words) and not launcher_in(bare) else ""


def _is_a_program(word: str) -> bool:
    return own_program(word) in (*_OWN, *RUNNERS) or word.endswith(".sh")
