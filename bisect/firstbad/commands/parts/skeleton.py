"""The text of a new repro. Pure."""

import re

from firstbad.commands.inputs.header import key_line
from firstbad.commands.inputs.issue import Stated
from firstbad.model.basics.text import one_line, printable
from firstbad.model.options.kinds import MAX_RANKS

_BODY = '''\
"""TODO: say in one line what ought to hold."""

import sys

# TODO: build the smallest case, download nothing, and assert the right result.
sys.exit(125)  # "cannot be tested here", until then
'''

_ADVICE = {
    "title": ('"..."', "the bug in one line"),
    "package": ('"..."', "what to bisect"),
    "good": ('"..."', "a release that works; without it, the search strides back"),
    "bad": ('"..."', "a release that fails; without it, the newest that does"),
    "expect": ("'...'", "a regex for the error; without it, it is learned"),
    "ranks": ("2", "if it needs more than one process"),
    "launcher": ('"torchrun"', 'or "accelerate", if the launcher matters'),
}


def skeleton(stated: Stated) -> tuple[str, list[str]]:
    """Write the script, and name what it still lacks."""
    torch = stated.versions.get("torch") if stated.package != "torch" else None
    ranks = stated.ranks if stated.ranks and stated.ranks <= MAX_RANKS else None
    values = {
        "title": stated.title and one_line(stated.title, 120),
        "package": stated.package,
        "good": stated.good,
        "bad": stated.bad,
        "hold": torch and [f"torch=={torch}"],
        "expect": stated.error and _pattern(stated.error),
        "ranks": ranks,
        "launcher": stated.launcher,
        "launcher-args": list(stated.launcher_args),
    }
    lines = ["/// script", key_line("dependencies", stated.packages), "", "[tool.firstbad]"]
    missing = []
    for key, value in values.items():
        if value:
            lines.append(key_line(key, value))
        elif key in _ADVICE:
            missing.append(key)
            lines.append("# TODO {} = {}  ({})".format(key, *_ADVICE[key]))
    text = "".join(f"# {line}".rstrip() + "\n" for line in [*lines, "///"])
    if stated.versions:
        listed = ", ".join(f"{name} {version}" for name, version in stated.versions.items())
        text += f"\n# Reported with: {one_line(listed, 5000)}\n"
    if not stated.script:
        return text + _BODY, [*missing, "script"]
    # A second header would make the script invalid for other tools.
    body = re.sub(r"^# /// .*", "#", printable(stated.script), flags=re.MULTILINE)
    warning = "# TODO: this code is the reporter's. Read it before you run it."
    return f"{text}\n{warning}\n{body}\n", missing


def _pattern(error: str) -> str:
    """Write a regex for the start of an error, with its numbers left open."""
    kind, colon, message = one_line(error, 1000).partition(": ")
    start = message if len(message) <= 100 else message[:100].rpartition(" ")[0]
    escaped = re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", start.rstrip("."))
    return kind.rpartition(".")[2] + colon + re.sub(r"\b\d+\b", r"\\d+", escaped)
