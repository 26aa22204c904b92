"""Move rows of bytes between ranks, through files beside their journals.

What a rank has posted stays there whatever it does next, so it need not wait for its peers. And
no thread is involved, which could still hold a tensor when its group or its process ends.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
from typing import Any, Iterator, Mapping

import torch

from ... import records
from ..labels import unwatched
from ..patching import BASE

_LONGEST_INLINE = 512
"""Bytes of a row that travels in the journal itself."""
_files = itertools.count()


@contextlib.contextmanager
def own_work() -> Iterator[None]:
    """Keep our buffers out of the labels, of autograd, and of inference mode."""
    with unwatched(), torch.inference_mode(False), torch.no_grad():
        yield


def packed(*tensors: Any) -> Any:
    """Copy tensors into one row of bytes. NCCL counts elements, and minds no shapes."""
    row = buffer(size_of(*tensors))
    for tensor, part in zip(tensors, row.split([size_of(one) for one in tensors] or [0])):
        if tensor.numel() and part.storage_offset() % tensor.element_size():
            part.copy_(packed(tensor))
        elif tensor.numel():
            part.view(tensor.dtype).view(tensor.shape).copy_(tensor.detach())
    return row


def buffer(size: int) -> Any:
    return torch.empty(size, dtype=torch.uint8, device="cpu")


def size_of(*tensors: Any) -> int:
    return sum(one.numel() * one.element_size() for one in tensors)


def unpack(row: Any, *tensors: Any) -> None:
    """Fill tensors from a row of bytes, unseen by autograd as NCCL's writes are."""
    for tensor, part in zip(tensors, row.split([size_of(one) for one in tensors] or [0])):
        if tensor.numel():
            aligned = part.clone() if part.storage_offset() % tensor.element_size() else part
            with torch.inference_mode(tensor.is_inference()):
                tensor.data.copy_(aligned.view(tensor.dtype).view(tensor.shape))


def post(rows: Mapping[int, Any]) -> dict[str, str]:
    """Leave a row for each of these processes, and return what they `fetch` it with."""
    tickets: dict[str, str] = {}
    written: dict[int, str] = {}
    for pid, row in rows.items():
        if len(row) <= _LONGEST_INLINE:
            tickets[str(pid)] = _memory(row).hex()
            continue
        tickets[str(pid)] = name = f"{os.getpid()}-{next(_files)}.row"
        path = f"{records.FOLDER}/{name}"
        if id(row) in written:
            os.link(written[id(row)], path)
            continue
        with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            rest = _memory(row)
            while rest:
                rest = rest[os.write(file, rest) :]
        written[id(row)] = path
    return tickets


def fetch(tickets: Mapping[str, str], size: int) -> Any:
    ticket, row = tickets[str(os.getpid())], buffer(size)
    rest = _memory(row)
    if size <= _LONGEST_INLINE:
        rest[:] = bytes.fromhex(ticket)
        return row
    with _opened(path := f"{records.FOLDER}/{ticket}", os.O_RDONLY) as file:
        while count := os.readv(file, [rest]):
            rest = rest[count:]
    os.unlink(path)
    return row


def _memory(row: Any) -> memoryview:
    if not len(row):
        return memoryview(bytearray())
    return memoryview((ctypes.c_ubyte * len(row)).from_address(BASE.data_ptr(row))).cast("B")


@contextlib.contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    file = os.open(path, flags, 0o600, dir_fd=records.UNWATCHED)
    try:
        yield file
    finally:
        os.close(file)
