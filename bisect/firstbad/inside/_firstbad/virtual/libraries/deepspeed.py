"""DeepSpeed's operators, which it builds on first use.

Its fused optimizers are stood in for, those for the CPU are built without CUDA, and the others
are gaps.
"""

from __future__ import annotations

import os
from typing import Any, Iterator

import torch

from ... import records
from ...hooks import after_import, wrap, wrap_on_import
from .. import labels
from ..gaps import refuse, refusing

_FORMATS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)


def patch() -> None:
    after_import("deepspeed.ops.op_builder.builder", _patch)
    accelerator = "deepspeed.accelerator.cuda_accelerator"
    wrap_on_import(accelerator, "CUDA_Accelerator._get_nvml_gpu_id", _on_the_machine)


def _patch(builder: Any) -> None:
    # On import it asks nvcc, which a machine with GPUs would have in torch's version.
    builder.installed_cuda_version = lambda *_: tuple(map(int, torch.version.cuda.split(".")[:2]))
    wrap(builder.OpBuilder, "load", _load)
    if for_host := getattr(builder, "TorchCPUOpBuilder", None):
        for_host.build_for_cpu = property(lambda _: True, lambda _, value: None)
        wrap(for_host, "cxx_args", _without_cuda)


def _on_the_machine(real: Any, accelerator: Any, gpu: int) -> Any:
    """It reads CUDA_VISIBLE_DEVICES, which is empty where that hides real GPUs."""
    return gpu if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else real(accelerator, gpu)


def _without_cuda(real: Any, builder: Any) -> list[str]:
    return [flag.replace("__ENABLE_CUDA__", "__DISABLE_CUDA__") for flag in real(builder)]


def _load(real: Any, builder: Any, /, *args: Any, **kwargs: Any) -> Any:
    if builder.name in ("fused_adam", "fused_lion"):
        return _Fused(builder.name)
    kinds = {kind.__name__ for kind in type(builder).__mro__}
    if "CUDAOpBuilder" in kinds and "TorchCPUOpBuilder" not in kinds:
        refuse(f"DeepSpeed's CUDA extension {builder.name}")
    return real(builder, *args, **kwargs)


class _Fused:
    """Takes the place of either extension."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return refusing(f"{name} of DeepSpeed's CUDA extension {self._name}")

    @staticmethod
    def multi_tensor_adam(
        chunk: int,
        overflow: Any,
        lists: Any,
        lr: float,
        beta1: float,
        beta2: float,
        eps: float,
        step: int,
        decoupled: int,
        corrects_bias: int,
        decay: float,
    ) -> None:
        first, second = (1 - beta**step if corrects_bias else 1 for beta in (beta1, beta2))
        with labels.unwatched():
            for grad, param, mean, square in _rows("FusedAdam", lists):
                grad = grad if decoupled else grad + decay * param
                mean.mul_(beta1).add_(grad, alpha=1 - beta1)
                square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
                update = mean / first / ((square / second).sqrt() + eps)
                param.sub_(float(lr) * (update + decay * param if decoupled else update))

    @staticmethod
    def multi_tensor_lion(
        chunk: int,
        overflow: Any,
        lists: Any,
        lr: float,
        beta1: float,
        beta2: float,
        step: int,
        decay: float,
    ) -> None:
        with labels.unwatched():
            for grad, param, mean in _rows("FusedLion", lists):
                rising = beta1 * mean + (1 - beta1) * grad > 0
                param.mul_(1 - float(lr) * decay).add_(torch.where(rising, -float(lr), float(lr)))
                mean.mul_(beta2).add_(grad, alpha=1 - beta2)


def _rows(name: str, lists: Any) -> Iterator[list[Any]]:
    """Give each parameter's tensors in float32, in which the kernels compute, and store them."""
    records.stand_in("deepspeed", f"plain torch, for {name}'s kernel")
    first = lists[0][0]
    if not first.is_cuda:
        raise RuntimeError("expected input to be on cuda")
    for row in zip(*lists):
        for one in row:
            if not any(one.is_contiguous(memory_format=kind) for kind in _FORMATS):
                raise RuntimeError("A tensor was not contiguous.")
            if one.device != first.device:
                raise RuntimeError("A tensor was not on the same device as the first tensor")
            if one.numel() != row[0].numel():
                raise RuntimeError("Size mismatch")
            if one.dtype != first.dtype:
                refuse(f"{name} on tensors of several types")
        flat = [one.data.as_strided((one.numel(),), (1,)) for one in row]
        wide = [one.float() for one in flat]
        yield wide
        for one, result in zip(flat[1:], wide[1:]):
            one.copy_(result)
