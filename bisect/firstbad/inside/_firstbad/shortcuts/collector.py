"""Rest the garbage collector during the import of torch and the libraries around it.

Importing torch makes hundreds of thousands of objects that all stay, and each collection on the way
walks them again. The rest begins after a collection of the young objects that Python started by
itself, so a small import is untouched, and it ends with the import, so the repro's own code is too.
"""

from __future__ import annotations

import _frozen_importlib
import gc
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LARGE = {"accelerate", "datasets", "peft", "torch", "transformers", "trl", "wandb"}
_NEVER = 2**31 - 2
_threshold = gc.get_threshold


def install() -> None:
    # Entered for the whole of each import, and unlike a finder or a loader on no traceback.
    manager: Any = getattr(_frozen_importlib, "_ModuleLockManager", None)
    if manager is None:
        return
    real_enter, real_exit = manager.__enter__, manager.__exit__
    main, rest = get_ident(), _Rest()

    def enter(self: Any) -> None:
        real_enter(self)
        if not rest.owner and get_ident() == main and self._name.partition(".")[0] in _LARGE:
            rest.allow(self)

    def exit(self: Any, *error: Any) -> None:
        if rest.owner is self:
            rest.end()
        real_exit(self, *error)

    manager.__enter__, manager.__exit__ = enter, exit


class _Rest:
    def __init__(self) -> None:
        self.owner: object = None
        self._usual = 0

    def allow(self, owner: object) -> None:
        self.owner = owner
        gc.callbacks.append(self._begin)

    def end(self) -> None:
        self.owner = None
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
