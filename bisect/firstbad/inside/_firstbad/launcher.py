"""In a launcher itself, such as torchrun: follow its ranks, place them, and hide its config."""

from __future__ import annotations

import os

from . import children, imports, placement, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ended_ranks: set[int] = set()


def install() -> None:
    children.on_end.append(_on_end)
    placement.install()
    imports.after_import("accelerate.commands.config.config_args", _ignore_saved_config)
    if records.SHORTCUTS:
        from .shortcuts import launcher

        launcher.install()


def _on_end(pid: int, code: int) -> None:
    if os.path.exists(records.path("records", pid)):
        ended_ranks.add(pid)
        if code:
            records.raise_flag(records.failed_flag(os.getpid()))


def _ignore_saved_config(module: Any) -> None:
    """Hide the user's config under HF_HOME, which is passed on for the models there."""
    scratch = os.path.dirname(records.FOLDER)
    if not getattr(module, "default_config_file", scratch).startswith(scratch):
        module.default_config_file = os.path.join(scratch, "home", "default_config.yaml")
