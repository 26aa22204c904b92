"""Hook into each phase of a step: batch, weights, forward, loss, gradients and update."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Callable, Iterator

import torch

from ...hooks import wrap
from .. import stepping
from . import events, names
from .events import Now
from .sketches import sketch


class _Thread(threading.local):
    depth = 0
    """Of calls of modules."""


_thread = _Thread()
_weighed: Any = weakref.WeakSet()
_hooked: dict[int, tuple[Any, list[tuple[int, str, str]]]] = {}
"""By a tensor's id: a weak reference to it, and the modules that have taken it in."""
_before_update: dict[int, list[float]] = {}


def watch() -> None:
    wrap(torch.nn.Module, "__call__", _call)
    torch.nn.modules.module.register_module_forward_hook(_quietly(_see_weights))
    wrap(torch.autograd, "backward", _backward)
    optimizers = sys.modules["torch.optim.optimizer"]
    stepping.around_steps(optimizers, _quietly(_before_step), _quietly(_after_step))


def _quietly(action: Callable[..., None]) -> Callable[..., None]:
    """Keep our errors, as with a tensor that has no data, out of the program."""

    @functools.wraps(action)
    def run(*args: Any) -> None:
        if not stepping.is_compiling():
            with suppress(Exception):
                action(*args)

    return run


def _in_backward() -> bool:
    """Whether a forward pass only computes again what a checkpoint has let go of."""
    return bool(torch._C._current_graph_task_id() >= 0)


def _call(real: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    if stepping.is_compiling() or _in_backward():
        return real(module, *args, **kwargs)
    if not _thread.depth:
        _see_batch(module, args, kwargs)
    _thread.depth += 1
    try:
        output = real(module, *args, **kwargs)
    finally:
        _thread.depth -= 1
    _see_output(module, [*args, *kwargs.values()], output)
    return output


@_quietly
def _see_batch(module: Any, args: Any, kwargs: Any) -> None:
    names.learn(module)
    model = names.of(module)
    Now.call += bool(model)
    for part, tensor in _tensors({**dict(enumerate(args)), **kwargs}):
        # Without weights it is a loss function, of whose inputs only the targets are new.
        if tensor.grad_fn is None and (model or part != "0"):
            _see("batch", model[0] if model else -1, None, part, tensor)


def _see_weights(module: Any, args: Any, output: Any) -> None:
    """Look while they are whole: FSDP shards them again right after this hook."""
    if _in_backward() or not (name := names.of(module)) or names.is_wrapper(module):
        return
    plain = {k: v for k, v in vars(module).items() if getattr(v, "requires_grad", None) is True}
    weights = {**plain, **module._parameters}
    is_new = module not in _weighed
    _weighed.add(module)
    for key, weight in weights.items():
        if isinstance(weight, torch.Tensor) and key not in ("_flat_param", "flat_param"):
            if is_new:
                _see("initial weights", *name, key, weight)
            _follow_gradient(weight, (*name, key))


@_quietly
def _see_output(module: Any, inputs: Any, output: Any) -> None:
    if not (name := names.of(module)) or names.is_wrapper(module):
        return
    tensors = list(_tensors({"": output}))
    # Releases differ in what else they return, such as caches.
    for _, tensor in [one for one in tensors if one[0] != "loss"][:1]:
        _see("forward", *name, "output", tensor)
    if not torch.is_grad_enabled():  # otherwise it is what `backward` gets
        for _, tensor in (one for one in tensors if one[0] == "loss"):
            _see("loss", *name, "loss", tensor)
    for _, tensor in list(_tensors(inputs))[:1]:
        _follow_gradient(tensor, (*name, "input"))


def _follow_gradient(tensor: Any, user: tuple[int, str, str]) -> None:
    if not (tensor.requires_grad and events.wanted("gradients")):
        return
    key = id(tensor)
    if key not in _hooked:
        _hooked[key] = weakref.ref(tensor, lambda _: _hooked.pop(key, None)), []
        tensor.register_hook(functools.partial(_see_gradient, _hooked[key][1]))
    users = _hooked[key][1]
    # A module that only hands it on to a part of its own adds nothing.
    if not any(_is_within(name, user[1]) for _, name, _ in users):
        users.append(user)


@_quietly
def _see_gradient(users: list[tuple[int, str, str]], gradient: Any) -> None:
    model, name, part = users[0]
    while part == "input" and not all(_is_within(other, name) for _, other, _ in users):
        name = name.rpartition(".")[0]
    _see("gradients", model, name, part, gradient)


def _is_within(name: str, outer: str) -> bool:
    return not outer or f"{name}.".startswith(f"{outer}.")


def _backward(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _in_backward():
        return real(*args, **kwargs)
    Now.call = 0
    _see_loss(args[0] if args else kwargs.get("tensors"))
    try:
        return real(*args, **kwargs)
    finally:
        Now.backward += 1


@_quietly
def _see_loss(losses: Any) -> None:
    for _, tensor in _tensors({"": losses}):
        _see("loss", -1, None, "loss", tensor)


def _before_step(optimizer: Any) -> None:
    """See the gradients as they are once they have been reduced, scaled and clipped."""
    Now.call = 0
    for (model, name, key), parameter in _parameters(optimizer):
        _see("gradients", model, name, f"{key}, as the optimizer got it", parameter.grad)
        _before_update[id(parameter)] = sketch(parameter)["products"]


def _after_step(optimizer: Any) -> None:
    try:
        for name, parameter in _parameters(optimizer):
            after, before = sketch(parameter), _before_update.pop(id(parameter))
            moved = [new - old for new, old in zip(after["products"], before)]
            size = (sum(one * one for one in moved) / len(moved)) ** 0.5
            summary = dict(after, products=moved, norm=size, whole=after["norm"])
            events.write(events.place("update", *name), summary)
    finally:
        events.next_step()


def _parameters(optimizer: Any) -> Iterator[tuple[tuple[int, str, str], Any]]:
    known = names.parameters() if events.wanted("update") else None
    every = (one for group in optimizer.param_groups for one in group["params"])
    for number, parameter in enumerate(every if known is not None else ()):
        if parameter.grad is not None and parameter.numel():
            yield (known or {}).get(id(parameter), (-1, "", f"parameter {number}")), parameter


def _see(phase: str, model: int, module: str | None, part: str, tensor: Any) -> None:
    if events.wanted(phase):
        events.write(events.place(phase, model, module, part), sketch(tensor))


def _tensors(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(item, f"{path}.{key}".strip("."))
