"""Record the failures that threads, tasks and `unittest` catch, which never end the process."""

from __future__ import annotations

import sys

from . import builtin, errors, events, imports, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    imports.after_import("threading", _watch_threads)
    imports.after_import("unittest.runner", _watch_unittest)
    imports.after_import("concurrent.futures._base", _watch_futures)
    imports.after_import("asyncio", _watch_asyncio)
    events.on("sys.unraisablehook", _on_unraisable)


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


def _watch_unittest(runner: Any) -> None:
    from . import unittest_cases

    unittest_cases.watch(runner)
