"""torch.compile checks its arguments as ever, and then runs its code eagerly.

Dynamo cannot trace here: it would meet our code in torch's, and its stand-ins for a GPU's tensors
reach for the driver.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

import torch

from ... import records
from ...hooks import wrap_on_import
from .. import devices
from ..gaps import approximate, doubt, refuse, refusing

_BACKENDS = ("inductor", "eager", "aot_eager", "cudagraphs")


def patch() -> None:
    wrap_on_import("torch._dynamo", "optimize", _optimize)
    wrap_on_import("torch._dynamo", "explain", refusing("torch._dynamo.explain"))
    wrap_on_import("torch._inductor.compile_fx", "compile_fx", _refuse_inductor)


def _optimize(real: Any, backend: Any = "inductor", **options: Any) -> Any:
    dynamo = sys.modules["torch._dynamo"]
    if options.get("disable") or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        return lambda model: model
    if isinstance(backend, str):
        real_lookup = dynamo.backends.registry.lookup_backend
        real_lookup(backend)
    name = getattr(backend, "compiler_name", backend)  # of torch.compile's wrapper
    # torch compiles some of its operators unasked.
    if (caller := _caller()).startswith("torch._higher_order_ops"):
        return _control_flow
    if caller.startswith("torch.nn.attention"):
        return dynamo.disable
    return functools.partial(_eagerly, name in _BACKENDS)


def _caller() -> str:
    """Name the module that asks for the compilation."""
    frame: Any = sys._getframe()
    while frame.f_back and (
        frame.f_code.co_filename.startswith(records.OURS)
        or frame.f_globals.get("__name__") in ("torch", "torch.compiler")
    ):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _control_flow(function: Any) -> Any:
    """Untraced, these operators would give no gradient to what their branches close over."""
    name = getattr(function, "__name__", "")
    if name not in ("cond", "_cond_op_wrapper") or devices.is_faking():
        refuse(f"Tracing torch's control flow ({name.strip('_')})")
    return lambda test, then, otherwise, operands: (then if test else otherwise)(*operands)


def _eagerly(has_torchs_backend: bool, real: Any) -> Any:
    """Wrap a module as ever, since its `_orig_mod` shows in checkpoints."""
    disable = sys.modules["torch._dynamo"].disable
    if isinstance(real, (torch.nn.Module, type)) or not callable(real):
        _record(has_torchs_backend)
        return disable(real)

    def compiled(*args: Any, **kwargs: Any) -> Any:
        _record(has_torchs_backend)  # only now: libraries compile much that they never call
        return real(*args, **kwargs)

    made = functools.update_wrapper(disable(compiled), real)
    vars(made)["_torchdynamo_orig_callable"] = real
    return made


@functools.lru_cache(maxsize=None)
def _record(has_torchs_backend: bool) -> None:
    approximate("torch.compile ran its code eagerly")
    records.stand_in("torch", "eager code, for torch.compile")
    if not has_torchs_backend:  # the program may fail for want of what its backend does
        doubt("A backend of the program's own for torch.compile")


def _refuse_inductor(real: Any, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    inputs = (*(args[0] if args else kwargs.get("example_inputs_", ())), *graph.parameters())
    if any(getattr(one, "is_cuda", False) for one in inputs):
        refuse("Inductor's code for a GPU")
    return real(graph, *args, **kwargs)
