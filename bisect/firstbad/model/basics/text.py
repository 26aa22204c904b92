"""Make text fit to show: no escape sequences, no control characters, no credentials."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# With the marks that reorder text, and what XML 1.0 cannot hold.
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    text = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str | None, width: int = 200) -> str:
    line = " ".join(printable((text or "")[: width * 20]).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def without_credentials(text: str) -> str:
    """Remove the user and the password from each URL in a text."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)
