"""Read what a shell line and its scripts would run, as far as their text tells."""

import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

from firstbad.model.launching.makefile import recipes_for
from firstbad.model.launching.shell_syntax import Command, commands_in
from firstbad.model.repro import SHELLS

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)

_MOST_SCRIPTS = 100
_LARGEST = 1 << 18


def scripts(
    line: Sequence[str],
    folder: Path,
    known: Mapping[str, str],
    behind: Callable[[Sequence[str], Path], str] = lambda words, folder: "",
) -> list[Command]:
    """List the simple commands of a line, and of the shell scripts that it leads to.

    `known` are the variables that it starts with. `behind` gives the shell text that some other
    command stands for, such as a task of the project's.
    """
    found, variables = [Command(tuple(line))], dict(known)
    seen: set[tuple[str, tuple[str, ...]]] = set()
    written: dict[str, str] = {}
    for command in found:  # it grows
        words, here = tuple(dropwhile(ASSIGNMENT.fullmatch, command.words)), folder / command.folder
        if words == ("cat",):
            for name in map(os.path.basename, command.writes):
                written[name] = written.get(name, "") + command.fed
        led_to = behind(words, here)
        text = led_to or _text_run_by(words, here, command.fed, written)
        if text and (text, words) not in seen and len(seen) < _MOST_SCRIPTS:
            seen.add((text, words))
            given = (
                words[2:] if os.path.basename(words[0]) in (*SHELLS, "source", ".") else words[1:]
            )
            variables.update({str(n): word for n, word in enumerate(given, 1)})
            variables["@"] = "" if "-c" in words else " ".join(given)
            for one in commands_in(text, variables, command.folder):
                found.append(replace(one, handled=one.handled or command.handled))
                if led_to:  # it is the same command
                    piped, ignored = one.piped or command.piped, one.ignored or command.ignored
                    found[-1] = replace(found[-1], piped=piped, ignored=ignored)
    return found


def handles(commands: Sequence[Command], failed: Sequence[Command], went_on: bool) -> bool:
    """Whether a script handled the failure of one of these, after which it may have gone on."""
    flags = (word for one in commands if one.words[:1] == ("set",) for word in one.words[1:])
    stops_at_errors = any(re.fullmatch(r"-\w*e\w*|errexit", word) for word in flags)
    if went_on and stops_at_errors and not any(one.piped for one in failed):
        return True
    return any(one.handled for one in failed)


def likeliest(commands: Sequence[Command], words: Sequence[str]) -> list[Command]:
    """Find the commands that are most like a Python process's arguments."""
    ran = {os.path.basename(word) for word in words}

    def likeness(command: Command) -> tuple[int, int]:
        typed = {os.path.basename(word) for word in command.words}
        return len(ran & typed), -len(typed - ran)

    best = max(map(likeness, commands), default=(0, 0))
    return [one for one in commands if likeness(one) == best and best[0] > 0]


def _text_run_by(words: Sequence[str], folder: Path, fed: str, written: Mapping[str, str]) -> str:
    """`written` are the files that the script has made of here-documents, by their names."""

    def script(word: str) -> str:
        return written.get(os.path.basename(word)) or _found(folder, word)

    program, *rest = words or [""]
    name = os.path.basename(program)
    if name == "make":
        return recipes_for(_read(folder / "Makefile"), rest)
    if program == "eval":
        return " ".join(rest)
    if name in (*SHELLS, "source") or program == ".":
        for at, word in enumerate(rest[:-1]):
            if re.fullmatch(r"-[a-z]*c", word):
                return rest[at + 1]
        return next(filter(None, map(script, rest)), fed)
    text = script(program) if "/" in program else ""
    return text if program.endswith(".sh") or re.match(r"#!.*sh\b", text) else ""


def _found(folder: Path, word: str) -> str:
    """Read a script, which after a `cd` or behind a variable may be a folder or two down."""
    if not word.endswith(".sh") or "\0" in word or os.path.isfile(folder / word):
        return _read(folder / word)
    name = glob.escape(os.path.basename(word))
    places = (path for depth in range(3) for path in sorted(folder.glob("*/" * depth + name)))
    return next(map(_read, places), "")


def _read(path: Path) -> str:
    if not os.path.isfile(path) or path.stat().st_size > _LARGEST or not os.access(path, os.R_OK):
        return ""
    return path.read_text(errors="replace")
