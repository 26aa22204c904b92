"""Virtual GPUs: real CPU tensors that carry a device. See docs/reference/virtual-gpus.md.

Each storage has a label, which tensors report as their device and a dispatch mode passes on and
checks. Libraries are told that there are GPUs, and take their real GPU branches.
"""

import sys

from ..hooks import after_import
from .libraries import monitoring

_PARTS = (
    "api.cuda",
    "api.streams",
    "memory",
    "api.generators",
    "api.tensors",
    "api.factories",
    "api.storages",
    "api.autocast",
    "api.parallel",
    "api.fakes",
    "api.profilers",
    "distributed.groups",
    "driver",
    "libraries.compile",
    "libraries.extensions",
    "libraries.deepspeed",
    "libraries.triton.driver",
    "libraries.triton.launch",
    "ops.attention",
    "ops.composites",
    "libraries.bnb",
    "ops.gradients",
    "ops.dispatch",
)


def install() -> None:
    after_import("torch", _patch)
    monitoring.install()


def _patch(torch: object) -> None:
    from . import watch

    watch.begin()  # first, since a patch may fail on a torch that is newer than we are
    if hasattr(torch, "_C"):
        for part in _PARTS:
            __import__(f"{__name__}.{part}", fromlist=["patch"]).patch()
        watch.guard_entries(torch)
        sys.modules[f"{__name__}.devices"].on_start.append(watch.follow_every_error)
