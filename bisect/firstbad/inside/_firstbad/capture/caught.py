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
    hooks.after_import("threading", _watch_threads)
    hooks.after_import("unittest.runner", _watch_unittest)
    hooks.after_import("concurrent.futures._base", _watch_futures)
    hooks.after_import("asyncio", _watch_asyncio)
    hooks.on_event("sys.unraisablehook", _on_unraisable)
    for event in ("os.remove", "os.truncate", "shutil.rmtree"):
        hooks.on_event(event, _before_freeing)


def _watch_threads(threading: Any) -> None:
    """Hook in below `threading.excepthook`, which pytest and others replace."""
    make = threading._make_invoke_excepthook

    def make_hook() -> Any:
        real = make()

        def invoke(thread: Any) -> None:
            error = sys.exc_info()[1]
            if isinstance(error, Exception):
                records.write("thread", **errors.describe(error))
            real(thread)

        return invoke

    threading._make_invoke_excepthook = make_hook


def _watch_futures(futures: Any) -> None:
    real = futures.Future.set_exception

    def set_exception(self: Any, exception: BaseException) -> None:
        errors.remember(exception)
        real(self, exception)

    futures.Future.set_exception = set_exception


def _watch_asyncio(asyncio: Any) -> None:
    real_handler, real_gather = asyncio.BaseEventLoop.default_exception_handler, asyncio.gather

    def handle(self: Any, context: Any) -> None:
        if isinstance(context.get("exception"), Exception):  # of a task that nobody awaited
            records.write("thread", **errors.describe(context["exception"]))
        real_handler(self, context)

    def look_at(future: Any) -> None:
        for result in () if future.cancelled() or future.exception() else future.result():
            errors.remember(result)

    def gather(*tasks: Any, **options: Any) -> Any:
        future = real_gather(*tasks, **options)
        if options.get("return_exceptions"):
            future.add_done_callback(look_at)
        return future

    asyncio.BaseEventLoop.default_exception_handler = handle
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
