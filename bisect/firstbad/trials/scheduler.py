"""Run probes side by side, and prefetch what the next ones may need."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from firstbad.environments.children import Children
from firstbad.model.errors import StartAgain
from firstbad.trials.machines.base import Machines

T = TypeVar("T")
R = TypeVar("R")


class Scheduler:
    def __init__(self, machines: Machines, children: Children) -> None:
        self.machines = machines
        self._children = children
        self._pool = ThreadPoolExecutor(2)
        self._planned: list[Callable[[], None]] = []
        self._submitted: list[Future[None]] = []

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Call `function` on each item, up to `--jobs` at a time. An error stops them all."""
        items = list(items)
        if len(items) < 2 or self.machines.threads == 1:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.machines.threads) as pool:
            futures = [pool.submit(function, item) for item in items]
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except StartAgain:
                pool.shutdown(cancel_futures=True)
                raise
            except BaseException:
                self._children.stop()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def prefetch(self, tasks: Iterable[Callable[[], None]]) -> None:
        """Plan tasks for when a probe next runs, in the place of those that have not begun.

        A task only fills caches. Its errors are dropped: the probe that needs it meets them too.
        """
        self._planned = list(tasks)
        for future in self._submitted:
            future.cancel()

    def start_prefetching(self) -> None:
        planned, self._planned = self._planned, []
        if planned:
            running = [future for future in self._submitted if not future.done()]
            self._submitted = [*running, *map(self._pool.submit, planned)]

    def finish_prefetching(self) -> None:
        """Wait for the tasks that have begun, so that a timed run has the machine to itself."""
        wait([future for future in self._submitted if not future.cancel()])

    def close(self) -> None:
        """End the command's processes, which cuts each task short, and let the machines go."""
        self._children.stop()
        self._pool.shutdown(cancel_futures=True)
        self.machines.close()
