"""Hook into the repro: its imports, the interpreter's audit events, and its libraries' calls."""

from __future__ import annotations

import _frozen_importlib
import functools
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

_waiting: dict[str, list[Callable[[Any], None]]] = {}
_watched: dict[str, Callable[[ModuleSpec], None]] = {}
_actions: dict[str, list[Callable[..., None]]] = {}


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Send calls of `owner.name`, where this version has it, to `around(real, ...)`."""
    real = getattr(owner, name, None)
    if real is None:
        return

    @functools.wraps(real)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(real, *args, **kwargs)

    setattr(owner, name, wrapper)


def wrap_on_import(module: str, path: str, around: Callable[..., Any]) -> None:
    """Likewise `wrap` a module's `function` or `Class.method`, once it has been imported."""
    holder, _, name = path.rpartition(".")

    def patch(imported: Any) -> None:
        wrap(getattr(imported, holder, None) if holder else imported, name, around)

    after_import(module, patch)


def around_imports(before: Callable[[Any], None], after: Callable[[Any], None]) -> None:
    """Call these with the manager of each import's lock, whose `_name` is the module's."""
    # Entered for the whole of each import, and unlike a finder or a loader on no traceback.
    manager: Any = getattr(_frozen_importlib, "_ModuleLockManager", None)
    if manager is None:
        return
    real_enter, real_exit = manager.__enter__, manager.__exit__

    def enter(self: Any) -> None:
        real_enter(self)
        before(self)

    def exit(self: Any, *error: Any) -> None:
        after(self)
        real_exit(self, *error)

    manager.__enter__, manager.__exit__ = enter, exit


def on_event(event: str, action: Callable[..., None]) -> None:
    """Call `action` with the arguments of each such audit event, which no library can turn off."""
    if not _actions:
        sys.addaudithook(_dispatch)
    _actions.setdefault(event, []).append(action)


def _dispatch(event: str, arguments: tuple[Any, ...], actions: Any = _actions) -> None:
    # `actions` is bound here, as events go on while the interpreter takes its modules apart.
    if event in actions:
        try:
            for action in actions[event]:
                action(*arguments)
        except Exception:  # it would surface in the repro, as the error of the audited call
            return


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
