"""A run that is made before it is asked for, as its machine sees it."""

import threading
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class Early:
    chance: float
    """That it will be asked for."""
    flag: Path
    """A file that is made to tell its supervisor that it is no longer wanted."""
    has_begun: bool = False
    is_withdrawn: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def begin(self) -> bool:
        """Begin unless it is withdrawn, and say whether it has."""
        with self._lock:
            self.has_begun = not self.is_withdrawn
        return self.has_begun

    def withdraw(self, even_if_begun: bool) -> None:
        with self._lock:
            if even_if_begun and self.has_begun:
                self.flag.touch()
            self.is_withdrawn |= even_if_begun or not self.has_begun


class Withdrawn(Exception):
    """An early run is not wanted after all."""
