"""What a command line is called in answers and in the table."""

from collections.abc import Sequence
from pathlib import Path


def name_of_command(words: Sequence[str], script: Path | None) -> str:
    return script.stem if script else Path(words[0]).stem
