"""Note what the GPUs' operators were given, what they gave, and how long the CPU took over them.

It runs only before blame. oracles/emulation.py compares the notes of two releases.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from time import thread_time
from typing import Any, Iterator
from zlib import crc32

from .. import records
from ..capture import exits
from ..hooks import after_import, wrap

_MOST = 300_000
_OVERHEAD = 5e-5
"""About the seconds that we add to an operator on the host, whose own time is real."""
_UNSEEN = 1e-5
"""And those that C++ takes to hand any operator to a dispatch mode."""
_ARBITRARY = ("resize", "set_", "as_strided", "c10d", "_dtensor", "profiler")
"""Their results do not follow from their arguments."""

_results: dict[tuple[str, int], int] = {}
"""By an operator and a checksum of its arguments, that of its first result."""
_totals = {"seconds": 0.0, "work": 0}
_thread = threading.local()


def install() -> None:
    after_import("torch", _patch)
    exits.before_end.append(_write)
    os.register_at_fork(after_in_child=_forget)


def _patch(torch: Any) -> None:
    if hasattr(torch, "_C"):
        from .ops import dispatch

        torch.default_generator.manual_seed(0)  # so that both releases start from one input
        wrap(dispatch._Mode, "__torch_dispatch__", _audited)


def _audited(real: Any, mode: Any, op: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
    from .devices import is_faking

    if kinds or getattr(_thread, "is_inside", False) or is_faking():
        return real(mode, op, kinds, args, kwargs)
    name, given = str(op), [*_each(args), *_each(sorted((kwargs or {}).items()))]
    key, _thread.is_inside, began = _checksum(given), True, thread_time()
    try:
        result = real(mode, op, kinds, args, kwargs)
    finally:
        _thread.is_inside, seconds = False, thread_time() - began
    made = _tensors(_each(args[:1] if result is None else result))
    if "empty" in name:  # or what it is given next would differ from run to run
        for tensor in made:
            with contextlib.suppress(RuntimeError):
                tensor.zero_()
    tensors = [*_tensors(given), *made]
    on_gpu = any(tensor.is_cuda for tensor in tensors)
    _totals["seconds"] += _UNSEEN + (seconds if on_gpu else min(seconds, _OVERHEAD))
    _totals["work"] += crc32(repr([name, *map(_layout, tensors)]).encode())
    if on_gpu and len(_results) < _MOST and not any(word in name for word in _ARBITRARY):
        # A forward's other results are for its backward, and may be left unwritten.
        is_whole = result is None or "backward" in name or "foreach" in name
        _results.setdefault((name, key), _checksum(made if is_whole else made[:1]))
    return result


def _each(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        for part in value:
            yield from _each(part)
    else:
        yield value


def _tensors(values: Any) -> list[Any]:
    return [one for one in values if isinstance(one, sys.modules["torch"].Tensor)]


def _layout(tensor: Any) -> Any:
    with contextlib.suppress(RuntimeError):  # a nested or a sparse one
        return tensor.dtype, tensor.shape, tensor.stride()
    return tensor.dtype


def _checksum(values: list[Any]) -> int:
    torch, total = sys.modules["torch"], 0
    for value in values:
        if isinstance(value, (int, float, str, torch.dtype)):
            total = crc32(repr(value).encode(), total)
        elif isinstance(value, torch.Tensor):
            with contextlib.suppress(RuntimeError):  # it has no bytes in a row
                total = crc32(_bytes(value), crc32(f"{value.dtype}{value.shape}".encode(), total))
    return total


def _bytes(tensor: Any) -> bytes:
    if tensor.is_meta or not (tensor.numel() and tensor.untyped_storage().nbytes()):
        return b""
    with sys.modules["torch"]._C.DisableTorchFunction():
        row = tensor.detach().contiguous()
        return ctypes.string_at(row.data_ptr(), row.numel() * row.element_size())


def _forget() -> None:
    _results.clear()
    _totals.update(seconds=0.0, work=0)


def _write() -> None:
    by_name: dict[str, list[tuple[int, int]]] = {}
    for (name, key), result in list(_results.items()):
        by_name.setdefault(name, []).append((key, result))
    is_cut = len(_results) >= _MOST
    records.write("audit", rank=records.rank(), results=by_name, is_cut=is_cut, **_totals)
