"""Record failures that need not end the process: of threads, tasks and tests, and a full disk."""

from __future__ import annotations

import sys
from os import statvfs

from .. import builtin, hooks, records
from . import errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FULL = 1 << 16


def install() -> None:
    hooks.wrap_on_import("threading", "_make_invoke_excepthook", _make_thread_hook)
    hooks.after_import("unittest.runner", _watch_unittest)
    hooks.wrap_on_import("concurrent.futures._base", "Future.set_exception", _set_exception)
    hooks.after_import("asyncio", _watch_asyncio)
    hooks.on_event("sys.unraisablehook", _on_unraisable)
    for event in ("os.remove", "os.truncate", "shutil.rmtree"):
        hooks.on_event(event, _before_freeing)


def _make_thread_hook(make: Any) -> Any:
    """Hook in below `threading.excepthook`, which pytest and others replace."""
    real = make()

    def invoke(thread: Any) -> None:
        _record_stray(sys.exc_info()[1])
        real(thread)

    return invoke


def _record_stray(error: object) -> None:
    if isinstance(error, Exception):
        records.write("thread", **errors.describe(error))


def _set_exception(real: Any, future: Any, exception: BaseException) -> None:
    errors.remember(exception)
    real(future, exception)


def _watch_asyncio(asyncio: Any) -> None:
    real_gather = asyncio.gather

    def handle(real: Any, loop: Any, context: Any) -> None:
        _record_stray(context.get("exception"))  # of a task that nobody awaited
        real(loop, context)

    def look_at(future: Any) -> None:
        for result in () if future.cancelled() or future.exception() else future.result():
            errors.remember(result)

    def gather(*tasks: Any, **options: Any) -> Any:
        future = real_gather(*tasks, **options)
        if options.get("return_exceptions"):
            future.add_done_callback(look_at)
        return future

    hooks.wrap(asyncio.BaseEventLoop, "default_exception_handler", handle)
    builtin.replace(asyncio, "gather", gather)


def _on_unraisable(hook: object, about: Any) -> None:
    if "atexit" in (about.err_msg or ""):
        records.write("thread", **errors.describe(about.exc_value))


def _before_freeing(path: Any, *_: object) -> None:
    """Look at the disk now, since a program that cleans up leaves no sign that it was full."""
    disk = statvfs(path)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL:
        records.raise_flag("disk-full")


def _watch_unittest(runner: Any) -> None:
    from . import unittest_cases

    unittest_cases.watch(runner)
