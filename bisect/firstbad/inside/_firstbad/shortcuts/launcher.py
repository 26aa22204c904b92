"""Keep torchrun and `accelerate launch` from idling once their ranks have ended."""

from __future__ import annotations

import atexit
import os
import sys

from .. import hooks, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


def install(ended_ranks: set[int]) -> None:
    agent = "torch.distributed.elastic.agent.server.api"
    hooks.wrap_on_import(agent, "WorkerSpec.__post_init__", _watch_closely)
    _end_promptly(ended_ranks)


def _watch_closely(real: Any, spec: Any) -> None:
    """Look at the ranks every 0.1 seconds, as newer launchers do, and not every five."""
    real(spec)
    if spec.monitor_interval == 5:
        spec.monitor_interval = 0.1


def _end_promptly(ended_ranks: set[int]) -> None:
    """Skip taking torch apart, once the ranks have ended and the exit code is settled."""
    real_exit = sys.exit
    codes: list[object] = []

    def exit(status: Any = None) -> NoReturn:
        if sys._getframe(1).f_back is None:  # the program's last line, which nothing can catch
            codes.append(status or 0)
        real_exit(status)

    def leave() -> None:
        raised = hasattr(sys, "last_value") and records.flag_is_up(records.failed_flag(os.getpid()))
        code = codes[0] if codes else 1 if raised else None
        if ended_ranks and isinstance(code, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    sys.exit = exit
    atexit.register(leave)  # the first, and so the last to run
