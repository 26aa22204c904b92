"""Launch a kernel: fail where CUDA would, refuse what cannot be trusted, and interpret the rest."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
import threading
from typing import Any, NoReturn

import torch

from .... import records
from ....hooks import after_import, wrap, wrap_on_import
from ... import devices
from ...gaps import approximate, refuse

# What the interpreter would get wrong without an error, as it shows in a kernel's IR.
_UNTRUSTED = {
    r"\bf8E|xf8E|tt\.dot_scaled": "float8",
    r"tt\.elementwise_inline_asm": "inline assembly",
    r"tt\.assert": "assertions on the device",
    r"tt\.atomic.*bf16": "atomics in bfloat16",
    r"rounding = rtz": "rounding toward zero",
}
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_lock = threading.RLock()
"""The interpreter alters the language for all threads, and the front end would then fail."""


def patch() -> None:
    after_import("triton", _patch)
    wrap_on_import("triton.runtime.autotuner", "Autotuner.prune_configs", _first_that_compiles)
    wrap_on_import("triton.runtime.autotuner", "Autotuner._bench", lambda *_, **__: [0.0] * 3)


def _patch(triton: Any) -> None:
    if not hasattr(triton, "JITFunction"):
        return
    if "triton.backends" in sys.modules:
        triton.compiler.compile = _Checked
        wrap(triton.JITFunction, "run", _one_at_a_time)
    else:  # before 3.0, whose interpreter knows little of the language
        triton.runtime.jit.KernelInterface.__getitem__ = _refuse_launch


def _refuse_launch(kernel: Any, grid: Any) -> NoReturn:
    while hasattr(kernel, "fn"):
        kernel = kernel.fn
    refuse(f"The triton kernel {kernel.__name__}")


class _Checked:
    """Takes a compiled kernel's place. Making one raises the front end's errors."""

    def __init__(self, source: Any, target: Any = None, options: Any = None, **more: Any) -> None:
        self.name = getattr(getattr(source, "fn", None), "__name__", "")
        if not self.name or getattr(source.fn, "is_gluon", bool)():
            refuse("A kernel that is not in triton's own language")
        try:
            self.text = _lowered(source, target, options or {})
        except Exception as error:
            cause = error
            while isinstance(cause.__cause__, Exception):
                cause = cause.__cause__
            if re.search(r"this architecture|compute capability|sm_?\d\d", str(cause)):
                refuse(f"The triton kernel {self.name}, which is for a newer GPU,")
            raise

    def __getattr__(self, name: str) -> Any:
        if name == "result" or name.startswith("__"):  # by which triton knows a future
            raise AttributeError(name)
        refuse(f"The machine code of the triton kernel {self.name}")


def _lowered(source: Any, target: Any, options: Any) -> str:
    triton = sys.modules["triton"]
    ir = triton._C.libtriton.ir
    target = target or triton.runtime.driver.active.get_current_target()
    backend = triton.compiler.make_backend(target)
    known = {"target": target, "options": backend.parse_options(options), "context": ir.context()}
    ir.load_dialects(known["context"])
    backend.load_dialects(known["context"])
    known["module_map"] = getattr(backend, "get_module_map", dict)()
    known["codegen_fns"] = _with_what_it_takes(backend.get_codegen_implementation, known)
    source.hash()  # which notes the globals that may not change
    return str(_with_what_it_takes(source.make_ir, known))


def _with_what_it_takes(function: Any, known: dict[str, Any]) -> Any:
    """Nearly each release of triton has given these another parameter."""
    return function(*(known[name] for name in inspect.signature(function).parameters))


def _one_at_a_time(*args: Any, **kwargs: Any) -> Any:
    with _lock:
        return _run(*args, **kwargs)


def _run(real: Any, kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    checked = real(kernel, *args, grid=grid, warmup=True, **kwargs)
    if warmup or checked is None:
        return checked
    named = {name: kwargs[name] for name in kwargs if name in kernel.arg_names}
    bound = kernel.signature.bind(*args, **named)
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    sizes = _sizes(grid(arguments) if callable(grid) else grid)
    what = f"The triton kernel {checked.name}"
    storages = _storages(what, list(arguments.values()))
    if min(sizes) <= 0:
        return checked
    if any(size > most for size, most in zip(sizes, _LARGEST_GRID)):
        raise RuntimeError("Triton Error [CUDA]: invalid argument")
    for sign, feature in _UNTRUSTED.items():
        if re.search(sign, checked.text):
            refuse(f"{what}, which uses {feature},")
    if re.search(r"tt\.dot .*tf32.*xf32> \*", checked.text):
        approximate("tf32 matrix products ran in full float32", is_harmless=True)
    records.stand_in("triton", "its interpreter, for its kernels")
    try:
        importlib.import_module(f"{__package__}.interpreter").run(
            kernel, arguments, sizes, storages
        )
    except Exception as error:  # the front end had no objection, so a GPU would have run it
        refuse(f"{what} ({type(error).__name__} in the interpreter: {error})")
    return checked


def _sizes(grid: Any) -> tuple[int, ...]:
    if not hasattr(grid, "__len__"):
        raise TypeError(f"object of type '{type(grid).__name__}' has no len()")
    return (*(size.__index__() for size in grid), 1, 1)[:3]


def _storages(what: str, arguments: Any) -> list[Any]:
    """List the memory that a kernel is given, all of which its GPU must be able to reach."""
    found = []
    for at, argument in enumerate(arguments):
        tensor = getattr(argument, "base", argument)  # of `triton.reinterpret`
        if isinstance(argument, tuple):
            found += _storages(what, argument)
        elif isinstance(tensor, torch.Tensor) and tensor.data_ptr():
            if not (tensor.is_cuda or tensor.is_pinned()):
                raise ValueError(
                    f"Pointer argument (at {at}) cannot be accessed from Triton (cpu tensor?)"
                )
            if tensor.is_cuda and tensor.device.index != devices.thread.gpu:
                # Whether that works depends on how the machine's GPUs are linked.
                refuse(f"{what}, with a tensor that is not on the current GPU,")
            found.append(tensor.untyped_storage())
    return found


def _first_that_compiles(real: Any, tuner: Any, kwargs: Any) -> Any:
    """Times on the CPU say nothing, and any configuration should give the same result."""
    configs = real(tuner, kwargs)
    unfit = sys.modules["triton.compiler.errors"].CompileTimeAssertionFailure
    for config in configs:
        options = {**kwargs, **config.all_kwargs(), "warmup": True}
        if config.pre_hook:
            config.pre_hook({**tuner.nargs, **options})
        try:
            tuner.fn.run(*tuner.nargs.values(), **options)
        except unfit:
            continue
        # Left with only one, triton would not tune, and so not apply `reset_to_zero`.
        return [config] * min(len(configs), 2)
    return configs
