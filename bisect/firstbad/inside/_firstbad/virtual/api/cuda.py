"""Make `torch.cuda` and `torch.accelerator` report GPUs, of the kind of an A100."""

from __future__ import annotations

from typing import Any

import torch

from .. import devices, gaps, hardware
from ..devices import Device, thread
from ..patching import in_c, in_cuda, returning

_A100 = {
    "name": hardware.NAME, "gcnArchName": hardware.NAME,
    "major": hardware.CAPABILITY[0], "minor": hardware.CAPABILITY[1],
    "multi_processor_count": 108, "max_threads_per_multi_processor": 2048,
    "max_threads_per_block": 1024, "warp_size": 32, "regs_per_multiprocessor": 65536,
    "L2_cache_size": 40 * 2**20, "shared_memory_per_block": 49152,
    "shared_memory_per_block_optin": 166912, "shared_memory_per_multiprocessor": 167936,
    "clock_rate": 1410000, "memory_clock_rate": 1593000, "memory_bus_width": 5120,
    "is_integrated": 0, "is_multi_gpu_board": 0, "pci_device_id": 0, "pci_domain_id": 0,
}  # fmt: skip


def patch() -> None:
    nothing, current = returning(), devices.gpu_or_current
    if not torch.backends.cuda.is_built():
        _pose_as_a_cuda_build()
    try:
        Device(0)
    except RuntimeError:
        _take_numbers_for_gpus()
    in_cuda(is_available=devices.is_available, device_count=devices.count)
    in_cuda(_lazy_init=devices.initialize, _lazy_call=lambda call, **kind: call())
    in_cuda(_is_in_bad_fork=lambda: devices.process.forked, _get_device_properties=_Properties)
    in_cuda(_exchange_device=_exchange, _maybe_exchange_device=lambda gpu: _exchange(gpu))
    in_cuda(_check_stray_context=nothing, is_current_stream_capturing=returning(False))
    in_c(_cuda_getDeviceCount=devices.count_by_driver)
    in_c(_cuda_getDevice=current, _cuda_setDevice=_exchange)
    in_c(_cuda_exchangeDevice=_exchange, _cuda_maybeExchangeDevice=_exchange)
    in_c(_cuda_synchronize=nothing, _cuda_sleep=nothing, _cuda_init=devices.initialize)
    in_c(_cuda_canDeviceAccessPeer=returning(True), _cuda_hasPrimaryContext=returning(True))
    in_c(_cuda_isCurrentStreamCapturing=returning(False))
    accelerator = returning(Device("cuda"))
    in_c(_get_accelerator=accelerator, _accelerator_getAccelerator=accelerator)
    in_c(_accelerator_deviceCount=devices.count, _accelerator_synchronizeDevice=nothing)
    in_c(_accelerator_getDeviceIndex=current, _accelerator_setDeviceIndex=_exchange)
    in_c(_accelerator_exchangeDevice=_exchange, _accelerator_maybeExchangeDevice=_exchange)
    # Recurrent layers would pack their weights for cuDNN, and otherwise run as they are.
    torch.backends.cudnn.is_acceptable = returning(False)


def _exchange(gpu: int) -> int:
    """Make a GPU the current one, and return the one before. -1 changes nothing."""
    if gpu < 0:
        return -1
    before, thread.gpu = thread.gpu, devices.checked(gpu)
    return before


class _Properties:
    """Has those of an A100's figures that this torch tells."""

    __getattr__ = gaps.lacking("_CudaDeviceProperties")

    def __init__(self, gpu: int) -> None:
        number = devices.visible()[gpu]
        own = {"pci_bus_id": number, "uuid": hardware.uuid(number)}
        real = getattr(torch._C, "_CudaDeviceProperties", None)
        for name, value in {**_A100, **own, "total_memory": hardware.MEMORY}.items():
            if real is None or hasattr(real, name):
                setattr(self, name, value)

    def __repr__(self) -> str:
        figures = f"total_memory={hardware.MEMORY >> 20}MB, multi_processor_count=108"
        return f"_CudaDeviceProperties(name='{_A100['name']}', major=8, minor=0, {figures})"


def _pose_as_a_cuda_build() -> None:
    """Libraries ask for the version."""
    torch.version.cuda = "12.1"
    in_c(_cuda_getCurrentRawStream=returning(0), _cuda_getArchFlags=returning("sm_80"))
    torch.backends.cuda.is_built = returning(True)
    torch.cuda.nccl.version = returning((2, 21, 5))


def _take_numbers_for_gpus() -> None:
    """A CPU-only build refuses `torch.device(0)`, and so does torch 2.5 without a driver."""

    class AsDevice(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if args and type(args[0]) is int:
                return Device("cuda", *args)
            return Device(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, Device)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is Device

        def __hash__(cls) -> int:
            return hash(Device)

    torch.device = AsDevice("device", (), {"__module__": "torch"})
    __import__("copyreg").pickle(Device, lambda device: (torch.device, device.__reduce__()[1]))
