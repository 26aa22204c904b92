"""In torchrun or `accelerate launch` itself: its ranks' exits, its config, its pace."""

from __future__ import annotations

import atexit
import os
import sys

from . import imports, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_ranks: set[int] = set()
"""Those that have ended."""


def install() -> None:
    imports.after_import("subprocess", _watch_children)
    imports.after_import("accelerate.commands.config.config_args", _ignore_saved_config)
    if records.SHORTCUTS:
        imports.after_import("torch.distributed.elastic.agent.server.api", _watch_closely)
        _end_promptly()


def _watch_children(subprocess: Any) -> None:
    """The launcher is the only one to learn its ranks' exit codes, and it reports just one."""
    reported = set()

    def watching(method: Any) -> Any:
        def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
            code = method(self, *args, **kwargs)
            if code is not None and self.pid not in reported:
                reported.add(self.pid)
                records.write("child", pid=self.pid, code=code)
                if os.path.exists(records.path("records", self.pid)):
                    _ranks.add(self.pid)
                    if code:
                        records.raise_flag("failed")
            return code

        return watched

    subprocess.Popen.poll = watching(subprocess.Popen.poll)
    subprocess.Popen.wait = watching(subprocess.Popen.wait)


def _ignore_saved_config(module: Any) -> None:
    """It lies under HF_HOME, which is passed on for the sake of the models there."""
    scratch = os.path.dirname(records.FOLDER)
    if not getattr(module, "default_config_file", scratch).startswith(scratch):
        module.default_config_file = os.path.join(scratch, "home", "default_config.yaml")


def _watch_closely(agent: Any) -> None:
    """Older launchers look every five seconds whether their ranks have ended, newer ones at 0.1."""
    real = agent.WorkerSpec.__post_init__

    def __post_init__(spec: Any) -> None:
        real(spec)
        if spec.monitor_interval == 5:
            spec.monitor_interval = 0.1

    agent.WorkerSpec.__post_init__ = __post_init__


def _end_promptly() -> None:
    """Once its ranks have ended and its exit code is settled, it need not take torch apart."""
    real_exit = sys.exit
    codes: list[object] = []

    def exit(status: Any = None) -> NoReturn:
        if sys._getframe(1).f_back is None:  # the program's last line, which nothing can catch
            codes.append(status or 0)
        real_exit(status)

    def leave() -> None:
        raised = hasattr(sys, "last_value") and records.flag_is_up("failed")
        code = codes[0] if codes else 1 if raised else None
        if _ranks and isinstance(code, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    sys.exit = exit
    atexit.register(leave)  # the first, and so the last to run
