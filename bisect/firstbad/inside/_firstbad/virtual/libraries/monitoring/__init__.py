"""NVML and nvidia-smi. They answer also in a process that has not imported torch."""

from __future__ import annotations

import sys

from ....hooks import after_import, on_event, wrap

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from typing import Any

_VIRTUAL = __name__.rsplit(".", 2)[0]


def install() -> None:
    after_import("ctypes", lambda ctypes: wrap(ctypes.CDLL, "__init__", _open))
    after_import("torch.cuda", lambda cuda: wrap(cuda, "_get_nvml_device_index", _on_the_machine))
    for event in ("subprocess.Popen", "os.system", "os.posix_spawn"):
        on_event(event, _before_a_program)


def _open(real: Any, library: Any, /, *args: Any, **kwargs: Any) -> None:
    """All bindings load NVML this way, and the copies of them inside other packages."""
    name = args[0] if args else kwargs.get("name")
    if str(name).rpartition("/")[2].startswith("libnvidia-ml.so"):
        library.__class__ = __import__(f"{__name__}.nvml", fromlist=["Library"]).Library
        library._name, library._handle = name, 0
    else:
        real(library, *args, **kwargs)


def _on_the_machine(real: Any, device: Any) -> int:
    """torch would read CUDA_VISIBLE_DEVICES, which is empty where it hides real GPUs."""
    devices = sys.modules[f"{_VIRTUAL}.devices"]
    return int(devices.visible()[devices.gpu_or_current(device)])


def _before_a_program(*arguments: object) -> None:
    """It may be nvidia-smi, or start it."""
    if f"{_VIRTUAL}.memory" in sys.modules:
        __import__(f"{__name__}.machine", fromlist=["publish"]).publish()
