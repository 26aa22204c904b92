"""A signature learned from one failure: what stays the same between releases. Pure.

Matching too little only makes a release untestable. Matching too much could blame the wrong
one. So only what is known to drift is left out.
"""

import re
from dataclasses import dataclass
from typing import Self

from firstbad.model.evidence import Ending, RankEvidence

_DRIFT = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in [
        (r"\[rank\d+\]:? ?|\.? Did you mean:? .*", ""),
        (r"\((unknown location|[^()]*[/\\][^()]*\.(py|so))\)", "(<path>)"),
        (r"""(['"])(\w+:/)?[~.]*/[^'"]*\1""", "<path>"),
        (r"""(?<![\w.])(\w+:/)?[~.]*/[^\s'",;:)\]]+""", "<path>"),
        (r"""\b[\w.-]+(/[\w.-]+)+\.\w+|\b[\w.-]+(/[\w.-]+){2,}|\btmp[a-z0-9_]{8}\b""", "<path>"),
        (r"\b0x[0-9a-fA-F]+\b|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<n>"),
        (r"\b(?=[a-f]*\d)[0-9a-f]{8,}\b", "<n>"),
        # A class that moved to another module, and a method that gained its class's name.
        (r"\b([a-z_]\w*\.)+(?=_?[A-Z][a-z0-9]*[A-Za-z]*[a-z])", ""),
        (r"\b(\w+\.|<locals>\.)+(?=\w+\(\))", ""),
        # Not in a name: float16 is not float32.
        (
            r"(?<![\w.])[-+]?\d+([.,x]\d+)*([eE][-+]?\d+)?(?i:[kmgt]i?b|b|m?s|\.(?=[\s,\]]))?\b",
            "<n>",
        ),
        (r"<n>(,? ?<n>)+|<n>,(?=[)\]])", "<n>"),
        (r"\s+", " "),
    ]
]

# The values that a script's own check quotes are what a wrong result varies in.
_QUOTED = re.compile(r"""(?<!\w)b?('(\\.|[^'\\])*'|"(\\.|[^"\\])*")|\b(nan|inf)\b""")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_LONGEST = 1000


@dataclass(frozen=True)
class Fingerprint:
    type: str
    message: str
    place: tuple[tuple[str, int], ...] = ()
    """The repro's own frames, which do not drift, and tell two stock messages apart."""

    @classmethod
    def of(cls, rank: RankEvidence) -> Self:
        kind = rank.type.rpartition(".")[2]
        place = tuple((frame.file, frame.line) for frame in rank.frames if frame.in_repro)
        if rank.ending is not Ending.EXCEPTION:
            # A hang is caught wherever it happens to be.
            return cls(kind, rank.message, () if rank.ending is Ending.TIMEOUT else place)
        message = _steady(rank.message)
        return cls(kind, _without_values(message) if _is_own_check(rank) else message, place)

    def matches(self, rank: RankEvidence) -> bool:
        return self == Fingerprint.of(rank)

    def __str__(self) -> str:
        error = f"{self.type}: {self.message}" if self.message else self.type
        return "{} (at {}:{})".format(error, *self.place[-1]) if self.place else error


def _is_own_check(rank: RankEvidence) -> bool:
    if not rank.frames or not rank.frames[-1].in_repro:
        return False
    return rank.type == "AssertionError" or bool(re.search(r"\braise\b", rank.frames[-1].code))


def _steady(message: str) -> str:
    lines = [line for line in message.splitlines() if line.strip()]
    # A first line that ends in a colon only announces the cause, and one that wraps a worker's
    # traceback has it on the last line.
    if any(line.lstrip().startswith(("Traceback", "Original Traceback")) for line in lines):
        lines = lines[-1:]
    count = 2 if lines and lines[0].rstrip().endswith(":") else 1
    text = " ".join(lines[:count])[:_LONGEST]
    for pattern, stand_in in _DRIFT:
        text = pattern.sub(stand_in, text)
    return text.strip().rstrip(".")


def _without_values(message: str) -> str:
    if _QUOTED.fullmatch(message):
        return "<value>"
    message = _QUOTED.sub("<n>", message)
    while _BRACKETED.search(message):
        message = _BRACKETED.sub("<n>", message)
    return re.sub(r"(\w*<n>)+", "<value>", message)
