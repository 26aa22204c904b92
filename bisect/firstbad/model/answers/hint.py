"""What a command says when it ends without an answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hint:
    tried: str
    """The Pythons, the dates and the devices of its runs."""
    next: str
    """The command line to run now."""
