"""Rest the garbage collector during the import of torch and the libraries around it.

Importing torch makes hundreds of thousands of objects that all stay, and each collection on the way
walks them again. The rest begins after a collection of the young objects that Python started by
itself, so a small import is untouched, and it ends with the import, so the repro's own code is too.
"""

from __future__ import annotations

import gc
from _thread import get_ident

from .. import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LARGE = {"accelerate", "datasets", "peft", "torch", "transformers", "trl", "wandb"}
_NEVER = 2**31 - 2
_threshold = gc.get_threshold


def install() -> None:
    rest = _Rest()
    hooks.around_imports(rest.allow, rest.end)


class _Rest:
    def __init__(self) -> None:
        self._main = get_ident()
        self._owner: object = None
        self._usual = 0

    def allow(self, manager: Any) -> None:
        is_free = not self._owner and get_ident() == self._main
        if is_free and manager._name.partition(".")[0] in _LARGE:
            self._owner = manager
            gc.callbacks.append(self._begin)

    def end(self, manager: Any) -> None:
        if manager is not self._owner:
            return
        self._owner = None
        if self._begin in gc.callbacks:
            gc.callbacks.remove(self._begin)
        if gc.get_threshold == self._as_usual:
            gc.get_threshold = _threshold
        # Unless the package has set a threshold of its own.
        if _threshold()[0] == _NEVER:
            if not gc.get_freeze_count():
                # Into the oldest generation, where they would be by now, without walking them.
                gc.freeze()
                gc.unfreeze()
            gc.set_threshold(self._usual)

    def _begin(self, phase: str, about: dict[str, int]) -> None:
        if phase == "stop" and about["generation"] and _threshold()[0] not in (0, _NEVER):
            self._usual = _threshold()[0]
            gc.set_threshold(_NEVER)
            gc.get_threshold = self._as_usual

    def _as_usual(self) -> tuple[int, int, int]:
        """Report the usual threshold, to a package that scales it or saves it for later."""
        first, second, third = _threshold()
        return self._usual if first == _NEVER else first, second, third
