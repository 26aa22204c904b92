"""Autograd takes a gradient to its input's device only if C++ sees that the two differ."""

from __future__ import annotations

import sys
from typing import Any, Iterable

import torch

from ...hooks import wrap
from ...records import OURS

_AUTOGRAD = ("torch.autograd", "torch.autograd.graph")


def patch() -> None:
    wrap(torch.autograd, "_make_grads", _beside_their_outputs)


class _Home:
    """A tensor's hook. It follows a leaf, which may move, and keeps no other tensor alive."""

    __torch_unserializable__ = True

    def __init__(self, tensor: Any) -> None:
        self._place = tensor if tensor.is_leaf else tensor.device

    def __call__(self, grad: Any) -> Any:
        return None if grad is None else grad.to(getattr(self._place, "device", self._place))


def send_home(inputs: Iterable[Any]) -> None:
    """See to the gradients of inputs that an operator has taken from another device."""
    for tensor in (one for one in inputs if one.requires_grad and torch.is_grad_enabled()):
        if not any(isinstance(hook, _Home) for hook in (tensor._backward_hooks or {}).values()):
            tensor.register_hook(_Home(tensor))


def is_a_formula() -> bool:
    """Whether autograd's own derivatives call the operator. On real GPUs they mix no devices."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(OURS):
        frame = frame.f_back
    is_backward = torch._C._current_graph_task_id() >= 0
    return is_backward and bool(frame) and frame.f_globals.get("__name__") in _AUTOGRAD


def _beside_their_outputs(real: Any, outputs: Any, grads: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As in `loss.backward(torch.tensor(1.0))`."""
    made = list(real(outputs, grads, *args, **kwargs))
    for at, (output, grad) in enumerate(zip(outputs, grads)):
        if isinstance(output, torch.Tensor) and grad is not None and not grad.dim():
            made[at] = grad.to(output.device)
    return tuple(made)
