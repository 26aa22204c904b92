"""Act on a module right after the repro imports it, without importing it ourselves."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

_waiting: dict[str, list[Callable[[Any], None]]] = {}
_watched: dict[str, Callable[[ModuleSpec], None]] = {}


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """Call `action(module)` once `name` has been imported; at once if it already has been."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(action)
    _listen()


def when_found(name: str, action: Callable[[ModuleSpec], None]) -> None:
    """Call `action(spec)` whenever `name` is looked up, before any of its code runs."""
    _watched[name] = action
    _listen()


def _listen() -> None:
    finders: list[Any] = sys.meta_path
    if _Finder not in finders:
        finders.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting and name not in _watched:
            return None
        finders: list[Any] = list(sys.meta_path)
        for finder in finders:
            if finder is _Finder or not hasattr(finder, "find_spec"):
                continue
            spec: ModuleSpec | None = finder.find_spec(name, path, target)
            if spec is not None:
                if name in _watched:
                    _watched[name](spec)
                if name in _waiting and hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for the real loader until the module runs, then gives way to it."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        spec: Any = module.__spec__
        module.__loader__ = spec.loader = self._real
        self._real.exec_module(module)
        for action in _waiting.pop(spec.name, []):
            action(module)
