"""Act before and after each step of any torch optimizer."""

from __future__ import annotations

from typing import Any, Callable

import torch

Action = Callable[[Any], None]


def around_steps(optimizers: Any, before: Action, after: Action) -> None:
    """Hook into `torch.optim.optimizer`. An optimizer that steps another counts once."""
    if not hasattr(optimizers, "register_optimizer_step_pre_hook"):  # before torch 2.0
        return
    stepping: list[int] = []

    def enter(optimizer: Any, args: Any, kwargs: Any) -> None:
        if not is_compiling():
            if not stepping:
                before(optimizer)
            stepping.append(id(optimizer))

    def leave(optimizer: Any, args: Any, kwargs: Any) -> None:
        if not is_compiling() and stepping:
            stepping.pop()
            if not stepping:
                after(optimizer)

    optimizers.register_optimizer_step_pre_hook(enter)
    optimizers.register_optimizer_step_post_hook(leave)


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing, which must meet nothing of ours."""
    if hasattr(getattr(torch, "compiler", None), "is_compiling"):  # from torch 2.3
        return bool(torch.compiler.is_compiling())
    return hasattr(torch._utils, "is_compiling") and bool(torch._utils.is_compiling())
