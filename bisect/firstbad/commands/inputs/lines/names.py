"""What a command line is called in answers and in the table, and what else a user may call it."""

import re
import shlex
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from firstbad.commands.inputs.lines.command import SHELL_LINE
from firstbad.model.basics.digests import digest
from firstbad.model.basics.text import one_line
from firstbad.model.launching.shell import ASSIGNMENT
from firstbad.model.secrets.vault import spelled_line

_LONGEST = 60


def name_of_command(words: Sequence[str], script: Path | None) -> str:
    """Name it after its Python script, or else by its line, such as `pytest -q tests/unit`."""
    if script:
        return script.stem
    program, *rest = shlex.split(spelled_line(tuple(words)))
    is_a_shell_line = tuple(words[:-2]) == SHELL_LINE
    line = rest[-2] if is_a_shell_line else shlex.join([Path(program).stem or program, *rest])
    name = one_line(line, 10_000).lstrip("./") or line
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 10]}... {digest(line)[:6]}"


def program_of(words: Sequence[str]) -> str:
    """Name the program of a line, after any variables."""
    return Path(next(dropwhile(ASSIGNMENT.fullmatch, words), "")).stem


def goes_by(given: str, words: Sequence[str]) -> bool:
    """Whether a word is a command's program, or one of the scripts on its line."""
    scripts = map(Path, re.findall(r"[\w./-]+\.(?:py|sh)\b", " ".join(words)))
    is_a_script = any(given in (path.stem, path.name) or Path(given) == path for path in scripts)
    return is_a_script or given == program_of(words)
