"""Read what a shell line and its scripts would run, as far as their text tells."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from firstbad.model.repro import SHELLS

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")

_TOKEN = re.compile(
    r"""(?P<comment>\#.*)|(?P<operator>\|\||&&|[;|()\n]|&(?!>))"""
    r"""|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[<>]&|&>|[^\s;&|()'"\\])+"""
)
_CONDITIONS = ("if", "elif", "while", "until", "!")
_KEYWORDS = (*_CONDITIONS, "then", "else", "do", "{", "export", "local", "readonly")
_MOST_SCRIPTS = 20
_LARGEST = 1 << 18


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    handled: bool
    """Whether the script sees to its failure: by `||`, as a condition, or by reading `$?`."""
    piped: bool = False
    """Whether a later command of its pipeline may hide its failure."""
    ignored: bool = False
    """Whether its end is of no interest: by `|| true`, or as a job that the script kills."""


def scripts(line: Sequence[str], folder: Path, known: Mapping[str, str]) -> list[Command]:
    """List the simple commands of a line, and of the shell scripts that it leads to.

    `known` are the variables that it starts with.
    """
    found, variables = [Command(tuple(line), False)], dict(known)
    seen: set[str] = set()
    for command in found:  # it grows
        text = _text_run_by(command.words, folder)
        if text and text not in seen and len(seen) < _MOST_SCRIPTS:
            seen.add(text)
            positional = {str(n): word for n, word in enumerate(command.words[2:], 1)}
            variables.update(positional)
            inner = _commands(text, variables)
            found += [replace(one, handled=one.handled or command.handled) for one in inner]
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


def _text_run_by(words: Sequence[str], folder: Path) -> str:
    program, *rest = [*dropwhile(ASSIGNMENT.fullmatch, words)] or [""]
    name = os.path.basename(program)
    if name == "make":
        return re.sub(r"(?m)^\t[@-]*|^\S.*:(?!=).*", "", _read(folder / "Makefile"))
    if name in (*SHELLS, "source") or program == ".":
        for at, word in enumerate(rest[:-1]):
            if re.fullmatch(r"-[a-z]*c", word):
                return rest[at + 1]
        return next(filter(None, (_found(folder, word) for word in rest)), "")
    text = _found(folder, program) if "/" in program else ""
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


def _commands(text: str, variables: dict[str, str]) -> Iterator[Command]:
    lists = list(_lists(text.replace("\\\n", " ")))
    kills = bool(re.search(r"\b(p?kill|killall)\b", text))
    for at, (*tokens, end) in enumerate(lists):
        in_background = end == "&"
        following = lists[at + 1] if at + 1 < len(lists) else []
        reads_code = any("$?" in token for token in following) and following[0] != "echo"
        condition = tokens[0] in _CONDITIONS
        start = 0
        for stop in (*(n for n, t in enumerate(tokens) if t in ("||", "&&", "|")), len(tokens)):
            words = [_expanded(t, variables) for t in tokens[start:stop] if t not in _KEYWORDS]
            flat = [word for some in words for word in some]
            variables.update((m[1], m[2]) for m in map(ASSIGNMENT.fullmatch, flat) if m)
            if flat:
                rest = tokens[stop:]
                ignored = rest[-2:] in (["||", "true"], ["||", ":"]) or (kills and in_background)
                yield Command(
                    tuple(flat), condition or reads_code or "||" in rest, "|" in rest, ignored
                )
            start = stop + 1


def _lists(text: str) -> Iterator[list[str]]:
    """Split a script into its lists of commands, each with the `;`, `&` or newline after it."""
    tokens: list[str] = []
    for match in _TOKEN.finditer(f"{text}\n"):
        if match["operator"] in (";", "&", "\n"):
            if tokens and tokens[-1] not in ("||", "&&", "|"):
                yield [*tokens, match[0]]
                tokens = []
        elif not match["comment"] and match["operator"] not in ("(", ")"):
            tokens.append(match[0])


def _expanded(token: str, variables: Mapping[str, str]) -> list[str]:
    """Fill in the variables that the script itself has set, and take off the quotes."""

    def value(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2]) or found[3] or found[0]

    try:
        return shlex.split(token if token[0] == "'" else VARIABLE.sub(value, token)[:10_000])
    except ValueError:
        return [token]
