"""What a sandbox is to allow, whichever kind it is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """All its paths are real ones, with no link in them."""

    scratch: str
    writable: tuple[str, ...] = ()
    """The other places in which writes are real."""
    hidden: tuple[str, ...] = ()
    network: bool = False
    wanted: frozenset[str] = frozenset()
    """Where the program is likely to write."""
    known: tuple[str, ...] = ()
    """Folders that are no input, since the trial's key says what they hold."""
    watches: bool = True
    original: str = ""
    """The user's folder, if `work` in the scratch folder is a copy of one."""

    @property
    def own(self) -> tuple[str, ...]:
        return (self.scratch, *self.writable)
