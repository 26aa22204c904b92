"""The ways in which work ends without an answer."""

from collections.abc import Iterable


class FirstbadError(Exception):
    """Base of firstbad's errors. The message says what happened and what to do next."""


class BadInput(FirstbadError, ValueError):
    """The repro or an option is wrong (exit 2)."""


class MachineFault(FirstbadError, RuntimeError):
    """The network, the disk or the memory failed (exit 4). Never stored as an outcome."""


class OutOfMemory(MachineFault):
    """A probe ran out of memory twice, the second time alone on its machine."""


class StartAgain(Exception):
    """Some work cannot go on as it was set up. Unlike an error, this ends no other work."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Name the nearest choice in a sentence with a leading space, if any is near."""
    import difflib

    near = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean {near[0]}?" if near else ""
