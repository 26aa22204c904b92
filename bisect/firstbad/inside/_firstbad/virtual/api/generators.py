"""Random numbers. As in CUDA, each GPU has a generator of its own: a seed and an offset."""

from __future__ import annotations

import os
import struct
import threading
import weakref
from typing import Any, Callable

import torch

from .. import devices, hardware
from ..devices import Device
from ..labels import unwatched
from ..patching import in_c, in_cuda

_Real: Any = torch.Generator
_STATE = struct.Struct("<QQ")
_FIRST_SEED = 67280421310721
_drawing = threading.RLock()
# An operator gets a new Python object for a generator, which shares only this address.
_made: weakref.WeakValueDictionary[int, GpuGenerator] = weakref.WeakValueDictionary()


class _AnyGenerator(type(_Real)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Real if cls is Generator else ()) or type(instance) is cls


class Generator(_Real, metaclass=_AnyGenerator):  # type: ignore[misc]
    """Stands for `torch.Generator`, and makes a GPU's or a real one."""

    def __new__(cls, device: Any = "cpu") -> Any:
        gpu = devices.gpu_named(device)
        return _Real(device) if gpu is None else GpuGenerator.on(gpu)


class GpuGenerator(_Real):  # type: ignore[misc]
    gpu = offset = 0
    first_seed = _FIRST_SEED

    @classmethod
    def on(cls, gpu: int) -> GpuGenerator:
        made = cls()
        made.gpu, _made[made._cdata] = gpu, made
        return made

    @property
    def device(self) -> Any:
        return Device("cuda", self.gpu)

    def manual_seed(self, seed: int) -> GpuGenerator:
        self.first_seed, self.offset = _Real.initial_seed(_Real.manual_seed(self, seed)), 0
        return self

    def seed(self) -> int:
        return self.manual_seed(int.from_bytes(os.urandom(6), "little")).first_seed

    def initial_seed(self) -> int:
        return self.first_seed

    def get_offset(self) -> int:
        return self.offset

    def set_offset(self, offset: int) -> GpuGenerator:
        self.offset = offset
        return self

    def get_state(self) -> Any:
        state = bytearray(_STATE.pack(self.first_seed, self.offset))
        return torch.frombuffer(state, dtype=torch.uint8).clone()

    def set_state(self, state: Any) -> GpuGenerator:
        check_state(state)
        if state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self.first_seed, self.offset = _STATE.unpack(bytes(state.tolist()))
        return self

    def clone_state(self) -> GpuGenerator:
        return self.on(self.gpu).set_state(self.get_state())

    def graphsafe_get_state(self) -> GpuGenerator:
        """Return another handle on the same state."""
        handle = self.on(self.gpu)
        handle.__dict__ = self.__dict__
        return handle

    def graphsafe_set_state(self, other: GpuGenerator) -> GpuGenerator:
        self.__dict__ = other.__dict__
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuGenerator.on, (self.gpu,), vars(self)

    def __setstate__(self, state: dict[str, int]) -> None:
        self.__dict__ = state


_defaults = tuple(map(GpuGenerator.on, range(hardware.COUNT)))


def patch() -> None:
    Generator.__module__ = "torch"
    torch.Generator = Generator
    in_cuda(default_generators=_defaults)
    in_c(_accelerator_getDefaultGenerator=_defaults.__getitem__)
    real = torch.random.set_rng_state

    def set_rng_state(new_state: Any) -> None:
        check_state(new_state)
        real(new_state)

    torch.set_rng_state = torch.random.set_rng_state = set_rng_state


def check_state(state: Any) -> None:
    """Refuse a state that was loaded onto a GPU along with a checkpoint."""
    if not isinstance(state, torch.Tensor) or state.dtype != torch.uint8 or state.is_cuda:
        raise TypeError("RNG state must be a torch.ByteTensor")


def draw(run: Callable[[], Any], gpu: int | None, given: Any) -> Any:
    """Run a random operator for a GPU or the host, with the generator that was given, if any."""
    given = given if given is None else _made.get(given._cdata, given)
    kinds = ["cpu" if gpu is None else "cuda", "cuda" if type(given) is GpuGenerator else "cpu"]
    if given is not None and kinds[0] != kinds[1]:
        raise RuntimeError(
            "Expected a '{}' device type for generator but found '{}'".format(*kinds)
        )
    if gpu is None:
        return run()
    source = _defaults[gpu] if given is None else given
    engine = torch.default_generator if given is None else given
    with _drawing, unwatched():
        before = _Real.get_state(engine)
        _Real.manual_seed(engine, _advanced(source))
        try:
            return run()
        finally:
            _Real.set_state(engine, before)


def next_seed(gpu: int) -> int:
    """Use up a draw of a GPU's generator, for a kernel that has an engine of its own."""
    with _drawing:
        return _advanced(_defaults[max(gpu, 0)])


def _advanced(source: GpuGenerator) -> int:
    # The CPU's engine reads 32 bits of its seed.
    mixed = source.first_seed + (source.first_seed >> 32) + source.offset * 0x9E3779B1 // 4
    source.offset += 4
    return mixed % 2**63
