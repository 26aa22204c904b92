"""The exit codes."""

from __future__ import annotations

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    BUG = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    MACHINE = 4
    INTERRUPTED = 130
