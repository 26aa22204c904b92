"""Name each module as `named_modules()` of the bare model does, whatever has wrapped it."""

from __future__ import annotations

import gc
import weakref
from typing import Any, Iterator

import torch

_WRAPPED = ("_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_orig_mod", "_forward_module")
_WRAP_AS_MODULE = {"DistributedDataParallel", "DataParallel", "DeepSpeedEngine"}
_MOST_SEARCHES = 30

_names: Any = weakref.WeakKeyDictionary()
_models: list[Any] = []


def of(module: Any) -> tuple[int, str] | None:
    """Return the number of its model, and its name there."""
    name: tuple[int, str] | None = _names.get(module)
    return name


def is_wrapper(module: Any) -> bool:
    return any(_wraps(module, key) for key in module._modules)


def learn(module: Any) -> None:
    """Name the model of a module that the program calls, which may be only a part of that."""
    if module in _names or next(module.parameters(), None) is None:
        return
    holders = [module]
    if len(_models) < _MOST_SEARCHES:
        modules = (one for one in gc.get_objects() if issubclass(type(one), torch.nn.Module))
        built = (one for one in modules if "_modules" in vars(one))
        holders += [one for one in built if any(part is module for part in one.modules())]
    walked = max((list(_walk(one, "")) for one in holders), key=len)
    # A model that is wrapped later keeps its number.
    known = (_names[part][0] for part, name in walked if not name and part in _names)
    number = next(known, len(_models))
    _models.append(weakref.ref(walked[0][0]))
    for part, name in walked:
        _names.setdefault(part, (number, name))


def parameters() -> dict[int, tuple[int, str, str]]:
    """Map each parameter's id to its module's model and name, and its own name."""
    found: dict[int, tuple[int, str, str]] = {}
    for module, (model, name) in list(_names.items()):
        for key, parameter in module._parameters.items():
            found.setdefault(id(parameter), (model, name, key))
    return found


def _walk(module: Any, name: str) -> Iterator[tuple[Any, str]]:
    yield module, name
    for key, child in module.named_children():
        yield from _walk(child, name if _wraps(module, key) else f"{name}.{key}".lstrip("."))


def _wraps(module: Any, key: str) -> bool:
    kinds = {kind.__name__ for kind in type(module).__mro__}
    return key in _WRAPPED or (key == "module" and not kinds.isdisjoint(_WRAP_AS_MODULE))
