"""Recognise a known failure by what a run printed, where no instrument has watched it."""

import re
import signal

from firstbad.model.evidence import MISMATCH
from firstbad.oracles.fingerprint import steady

_TIMED_OUT = 124
_WORDS_COMPARED = 10


def shows(error: str, output: str, code: int) -> bool:
    kind, _, message = error.partition(": ")
    if kind == "Timeout":
        return code == _TIMED_OUT
    if kind == "Signal":
        name = message.partition(":")[0]
        number = getattr(signal, name, 0)
        return bool(code) and (code in (128 + number, -number) or name in output)
    if kind == MISMATCH:  # real GPUs hang or abort there
        return kind in output or code == _TIMED_OUT or "SIGABRT" in output
    if kind == "Exit":
        return bool(code)
    wanted = _words(message)[:_WORDS_COMPARED] or _words(kind.rpartition(".")[2])
    # A traceback may quote the line that raises, which has the same words.
    lines = (line for line in output.splitlines() if not re.match(r"\s+raise\b", line))
    return any(_in_order(wanted, re.findall(r"[^\W\d]+", line)) for line in lines)


def _words(text: str) -> list[str]:
    first = text.strip().partition("\n")[0]
    return re.findall(r"[^\W\d]+", re.sub(r"<\w+>|\$\w+|\w*\d\w*", " ", steady(first)))


def _in_order(wanted: list[str], words: list[str]) -> bool:
    rest = iter(words)
    return all(word in rest for word in wanted)
