"""Virtual GPUs: real CPU tensors that carry a device. See docs/reference/virtual-gpus.md.

Each storage has a label, which tensors report as their device and a dispatch mode passes on and
checks. Libraries are told that there are GPUs, and take their real GPU branches.
"""

from __future__ import annotations

from ..hooks import after_import

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from typing import Any

_PARTS = (
    "api.cuda", "api.streams", "memory", "api.generators", "api.tensors", "api.factories",
    "api.storages", "api.autocast", "api.parallel", "distributed.groups", "gaps", "ops.dispatch",
)  # fmt: skip


def install() -> None:
    after_import("torch", _patch)


def _patch(torch: Any) -> None:
    if hasattr(torch, "_C"):
        for part in _PARTS:
            __import__(f"{__name__}.{part}", fromlist=["patch"]).patch()
