"""Replace a built-in function with one that programs can use in all the same ways."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Builtin:
    """Unlike a function, it takes no `self` as a class's attribute. It is pickled by its name."""

    def __init__(self, module: Any, name: str, function: Any) -> None:
        self._function, self.__wrapped__ = function, getattr(module, name)
        self.__module__, self.__doc__ = module.__name__, self.__wrapped__.__doc__
        self.__name__ = self.__qualname__ = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


def replace(module: Any, name: str, function: Any) -> None:
    new = _Builtin(module, name, function)
    for known in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if new.__wrapped__ in known:
            known.add(new)
    setattr(module, name, new)
