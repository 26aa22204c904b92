"""A signature learned from one failure: what stays the same between releases. Pure.

Matching too little only makes a release untestable. Matching too much could blame the wrong
one. So only what is known to drift is left out.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Self

from firstbad.model.evidence import Cause, Ending, RankEvidence, Via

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
    outer: "Fingerprint | None" = field(default=None, compare=False)
    """The wrapper alone, where a release may as well raise that with no cause behind it."""

    @classmethod
    def of(cls, rank: RankEvidence) -> Self:
        real = rank.real
        kind = real.type.rpartition(".")[2]
        if real.type == "Timeout":
            return cls(kind, "")  # a hang is caught wherever it happens to be
        place = tuple(dict.fromkeys((f.file, f.line) for f in rank.path if f.in_repro))
        message = real.message if real.type == "Exit" else steady(real.message)
        if is_own_check(real):
            message = _without_values(message)
        return cls(kind, message, place, _wrapper(rank))

    def matches(self, rank: RankEvidence) -> bool:
        other = Fingerprint.of(rank)
        return other in (self, self.outer) or self == other.outer

    def __str__(self) -> str:
        error = f"{self.type}: {self.message}" if self.message else self.type
        return "{} (at {}:{})".format(error, *self.place[-1]) if self.place else error


def _wrapper(rank: RankEvidence) -> Fingerprint | None:
    """Describe a library's wrapper, or a failure that a thread's may only happen to precede."""
    if not rank.causes or not rank.causes[0].direct:
        return None
    by_library = rank.ending is Ending.EXCEPTION and not rank.chain[0].in_repro
    via = rank.causes[0].via
    if via is Via.THREAD or (by_library and via in (Via.FROM, Via.HANDLING)):
        return Fingerprint.of(replace(rank, causes=()))
    return None


def is_own_check(cause: Cause) -> bool:
    """Whether the repro itself asserted or raised it."""
    if not cause.in_repro:
        return False
    return cause.type == "AssertionError" or bool(re.search(r"\braise\b", cause.frames[-1].code))


def gist(message: str) -> str:
    """Return the line of a message that says what went wrong."""
    lines = [line for line in message.splitlines() if line.strip()]
    # A first line that ends in a colon only announces the cause, and one that wraps a worker's
    # traceback has it on the last line.
    if any(line.lstrip().startswith(("Traceback", "Original Traceback")) for line in lines):
        lines = lines[-1:]
    count = 2 if lines and lines[0].rstrip().endswith(":") else 1
    return " ".join(lines[:count])[:_LONGEST]


def steady(message: str) -> str:
    """Return the gist of a message without what drifts."""
    text = gist(message)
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
