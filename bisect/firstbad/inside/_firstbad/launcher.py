"""In torchrun or `accelerate launch` itself: record its ranks' exits, and hide its config."""

from __future__ import annotations

import os

from . import imports, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ended_ranks: set[int] = set()


def install() -> None:
    imports.after_import("subprocess", _watch_children)
    imports.after_import("accelerate.commands.config.config_args", _ignore_saved_config)
    if records.SHORTCUTS:
        from .shortcuts import launcher

        launcher.install()


def _watch_children(subprocess: Any) -> None:
    """Record each rank's exit code: only the launcher learns them, and it reports just one."""
    reported = set()

    def watching(method: Any) -> Any:
        def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
            code = method(self, *args, **kwargs)
            if code is not None and self.pid not in reported:
                reported.add(self.pid)
                records.write("child", pid=self.pid, code=code)
                if os.path.exists(records.path("records", self.pid)):
                    ended_ranks.add(self.pid)
                    if code:
                        records.raise_flag("failed")
            return code

        return watched

    subprocess.Popen.poll = watching(subprocess.Popen.poll)
    subprocess.Popen.wait = watching(subprocess.Popen.wait)


def _ignore_saved_config(module: Any) -> None:
    """Hide the user's config under HF_HOME, which is passed on for the models there."""
    scratch = os.path.dirname(records.FOLDER)
    if not getattr(module, "default_config_file", scratch).startswith(scratch):
        module.default_config_file = os.path.join(scratch, "home", "default_config.yaml")
