"""The kinds of sandbox, and the rights that a user may grant a probe."""

from dataclasses import dataclass
from enum import StrEnum

from firstbad.model.basics.serial import Serial


class Sandbox(StrEnum):
    COPY_ON_WRITE = "copy-on-write"
    READ_ONLY = "read-only"
    NONE = "none"


@dataclass(frozen=True)
class Rights:
    """They come from flags alone, so that no script can grant itself any."""

    network: bool = False
    writable: tuple[str, ...] = ()
    no_sandbox: bool = False


@dataclass(frozen=True)
class Abilities(Serial):
    """What a machine's kernel allows."""

    sandbox: Sandbox
    watches: bool
    """Whether firstbad sees a probe's system calls."""
    landlock: int
    """Its ABI version; 0 without it."""
    why_not: str = ""
    """What stood in the way of a better kind."""


def refusal(name: str) -> str:
    return (
        f"This machine allows neither user namespaces nor Landlock, so {name} would run with "
        "your rights; pass --no-sandbox to allow that."
    )
