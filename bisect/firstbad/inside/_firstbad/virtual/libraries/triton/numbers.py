"""Make the numbers of triton's interpreter a GPU's, and keep it inside the tensors it is given.

It would compute on the bits of bfloat16 as if they were integers. Here that type is held in float32
and rounded after each step.
"""

from __future__ import annotations

import importlib
import math
import re
import sys
import types
from typing import Any

from ....hooks import wrap

np: Any = importlib.import_module("numpy")
tl: Any = importlib.import_module("triton.language")
interpreter: Any = importlib.import_module("triton.runtime.interpreter")
BUILDER = interpreter.interpreter_builder
_Handle = interpreter.TensorHandle

_IS_EARLY = sys.modules["triton"].__version__.startswith(("3.0.", "3.1."))
_MISREADS_ARRAYS = _IS_EARLY and not np.__version__.startswith("1.")
"""The interpreter's C++ then loads and stores nothing, and says nothing of it."""

_MOST_STEPS = 1_000_000
"""Of one launch. Programs run one after another, so one that waits for a later one never ends."""

_LIBDEVICE = {
    **{name: getattr(np, name) for name in (
        "sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "expm1", "log", "log2", "log10",
        "log1p", "sqrt", "cbrt", "floor", "ceil", "trunc", "rint", "fabs", "abs", "fmod", "hypot",
        "copysign", "isnan", "isinf", "signbit",
    )},
    **{f"a{name}": getattr(np, f"arc{name}") for name in (
        "sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh",
    )},
    "pow": np.power, "powi": np.power, "nearbyint": np.rint, "llrint": np.rint,
    "finite": np.isfinite, "isfinite": np.isfinite, "divide": np.divide,
    "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
}  # fmt: skip


class Unsupported(Exception):
    pass


class _Launch:
    steps = 0
    starts: Any = None
    ends: Any = None


def begin_launch(storages: Any) -> None:
    spans = sorted((one.data_ptr(), one.data_ptr() + one.nbytes()) for one in storages)
    starts, ends = np.array([(0, 0), *spans], dtype=np.uint64).T
    _Launch.steps, _Launch.starts, _Launch.ends = 0, starts, np.maximum.accumulate(ends)


def scalar(value: Any, kind: Any) -> Any:
    return tl.tensor(_Handle(np.array([value], dtype=interpreter._get_np_dtype(kind)), kind), kind)


def _is_bfloat16(kind: Any) -> bool:
    return bool(kind.scalar.name == "bf16")


def _bits(values: Any) -> Any:
    """Round float32 to the nearest bfloat16, and ties to the even one."""
    bits = np.array(values, dtype=np.float32).view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1))) >> np.uint32(16)
    return np.where(np.isnan(values), 0x7FFF, rounded).astype(np.uint16)


def _values(bits: Any) -> Any:
    return (bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def _new_handle(handle: Any, data: Any, dtype: Any, attr: Any = None) -> None:
    _Launch.steps += 1
    if _Launch.steps > _MOST_STEPS:
        raise Unsupported(f"it takes over {_MOST_STEPS:,} steps")
    if data.dtype == np.bool_:  # a comparison's result would keep the type of its operands
        dtype = tl.int1
    elif _is_bfloat16(dtype):
        data = _values(_bits(data))
    handle.data, handle.dtype, handle.attr = data, dtype, attr or {}


def _held_as(real: Any, kind: Any) -> Any:
    return np.dtype(np.float32) if _is_bfloat16(kind) else real(kind)


def _cast(source: Any, kind: Any, *rounding: Any) -> Any:
    data, target = source.data, interpreter._get_np_dtype(kind)
    if data.dtype.kind == "f" and target.kind in "iu":  # a GPU saturates, and makes 0 of NaN
        limits = np.iinfo(np.int32 if target.itemsize < 4 else target)
        highest = np.nextafter(float(limits.max) + 1, 0)
        data = np.clip(np.nan_to_num(data.astype(np.float64)), limits.min, highest)
    return _Handle(data.astype(target), kind.scalar)


def _bitcast(real: Any, source: Any, kind: Any) -> Any:
    if _is_bfloat16(source.dtype):
        source = _Handle(_bits(source.data), tl.uint16)
    if _is_bfloat16(kind):
        return _Handle(_values(source.data.view(np.uint16)), tl.bfloat16)
    return real(source, kind)


def _reach(pointers: Any, mask: Any) -> tuple[Any, Any]:
    """Return an array over the memory that these point into, and their places in it."""
    kind = pointers.get_element_ty()
    stored = np.dtype(np.uint16) if _is_bfloat16(kind) else interpreter._get_np_dtype(kind)
    used, width = pointers.data[mask], np.uint64(stored.itemsize)
    if not used.size:
        return np.empty(0, stored), used
    ends = _Launch.ends[np.searchsorted(_Launch.starts, used, side="right") - 1]
    if ((used >= ends) | (used + width > ends) | (used % width != 0)).any():
        # A GPU would mostly read or write its neighbours' memory, where the host may crash.
        raise Unsupported("it reaches outside the tensors that it was given")
    places = (used - used.min()) // width
    layout = {"data": (int(used.min()), False), "shape": (int(places.max()) + 1,), "version": 3}
    memory = types.SimpleNamespace(__array_interface__={**layout, "typestr": stored.str})
    return np.asarray(memory), places


def _load(pointers: Any, mask: Any, other: Any, *hints: Any, **more: Any) -> Any:
    kind, inside = pointers.get_element_ty(), np.asarray(mask.data, bool)
    memory, places = _reach(pointers, inside)
    loaded = np.zeros(pointers.data.shape, interpreter._get_np_dtype(kind))
    if other is not None:
        loaded[...] = other.data
    loaded[inside] = _values(memory[places]) if _is_bfloat16(kind) else memory[places]
    return _Handle(loaded, kind)


def _store(pointers: Any, value: Any, mask: Any, *hints: Any, **more: Any) -> None:
    inside = np.asarray(mask.data, bool)
    memory, places = _reach(pointers, inside)
    values = np.broadcast_to(value.data, inside.shape)[inside]
    memory[places] = _bits(values) if _is_bfloat16(pointers.get_element_ty()) else values


def _check_atomic(pointers: Any, mask: Any) -> None:
    if _MISREADS_ARRAYS:
        raise Unsupported("its atomics need numpy 1")
    _reach(pointers, mask)


def _modify(real: Any, how: Any, pointers: Any, value: Any, mask: Any, *args: Any) -> Any:
    _check_atomic(pointers, np.asarray(mask.data, bool))
    return real(how, pointers, value, mask, *args)


def _swap(real: Any, pointers: Any, *args: Any) -> Any:
    _check_atomic(pointers, np.ones(pointers.data.shape, bool))
    return real(pointers, *args)


def _of_libdevice(library: str, path: str, symbol: str, args: Any, kind: Any, pure: bool) -> Any:
    name = re.sub(r"^__nv_(fast_f?)?", "", symbol)
    function = _LIBDEVICE.get(name) or _LIBDEVICE.get(re.sub("[fd]$", "", name))
    if function is None:
        raise Unsupported(f"it calls {symbol}")
    given = (
        one.data.astype(np.float64) if one.data.dtype.kind == "f" else one.data for one in args
    )
    return _cast(_Handle(np.asarray(function(*given)), tl.float64), kind)


def _without_nan(real: Any, /, *args: Any, val_reduce_op: Any, **kwargs: Any) -> Any:
    """`tl.max` and `tl.min` pass over NaN."""
    reduce = {np.max: np.nanmax, np.min: np.nanmin}.get(val_reduce_op, val_reduce_op)
    return real(*args, val_reduce_op=reduce, **kwargs)


_Handle.__init__ = _new_handle
wrap(interpreter, "_get_np_dtype", _held_as)
wrap(interpreter.ReduceOps, "min_max", _without_nan)
wrap(BUILDER, "create_bitcast", _bitcast)
wrap(BUILDER, "create_atomic_rmw", _modify)
wrap(BUILDER, "create_atomic_cas", _swap)
BUILDER.create_masked_load, BUILDER.create_masked_store = _load, _store
BUILDER.cast_impl = BUILDER.create_fp_to_fp = _cast
BUILDER.create_extern_elementwise = _of_libdevice
BUILDER.get_int1_ty = lambda: tl.int1
BUILDER.get_all_ones_value = lambda kind: _cast(scalar(-1, tl.int64).handle, kind)
BUILDER.get_bf16 = lambda value: scalar(value, tl.bfloat16).handle
BUILDER.create_fabs = lambda one: BUILDER.unary_op(one, np.abs)
BUILDER.create_maxnumf = lambda one, other: BUILDER.binary_op(one, other, np.fmax)
BUILDER.create_minnumf = lambda one, other: BUILDER.binary_op(one, other, np.fmin)
