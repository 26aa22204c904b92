"""Write a summary of each tensor of a training run, for `diff` to find where two runs part."""

from ...hooks import after_import


def install() -> None:
    after_import("torch", _watch)


def _watch(torch: object) -> None:
    if hasattr(torch, "_C"):
        from . import phases

        phases.watch()
