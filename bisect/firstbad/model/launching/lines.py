"""Spell a command line for names and for the table."""

import functools
import shlex

from firstbad.model.basics.text import printable
from firstbad.model.repro import Repro
from firstbad.model.secrets.vault import Vault


@functools.lru_cache(maxsize=64)
def spelled_line(words: tuple[str, ...]) -> str:
    """Join the words as a shell takes them, with a variable in the place of each secret."""
    vault = Vault(Repro("", "", "", "", command=words))
    return shlex.join(printable(vault.text(word)) for word in words)
