"""Record how each child ended, which only its parent learns, and which ones it ended itself."""

from __future__ import annotations

import os

from .. import builtin, hooks, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

on_end: list[Callable[[int, int], None]] = []
"""Each is told a child's id and exit code."""


def install() -> None:
    # subprocess, multiprocessing and asyncio all wait through these.
    for name in ("wait", "waitpid"):
        builtin.replace(os, name, _watching(getattr(os, name)))
    for event in ("os.kill", "os.killpg"):
        hooks.on_event(event, _on_kill)


def _watching(real: Any) -> Any:
    def wait(*arguments: int) -> tuple[int, int]:
        pid, status = real(*arguments)
        if pid and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
            records.write("child", pid=pid, code=code)
            for action in on_end:
                action(pid, code)
        return pid, status

    return wait


def _on_kill(pid: int, number: int) -> None:
    if number:
        records.write("kill", pid=abs(pid), signal=int(number))
