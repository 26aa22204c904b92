"""Run probes side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from firstbad.environments.children import Children
from firstbad.model.errors import StartAgain
from firstbad.trials.ahead import Ahead
from firstbad.trials.machines.base import Machines

T = TypeVar("T")
R = TypeVar("R")


class Scheduler:
    def __init__(self, machines: Machines, children: Children) -> None:
        self.machines = machines
        self._children = children
        self.ahead = Ahead(machines)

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

    def close(self) -> None:
        """End the command's processes, which cuts each task short, and let the machines go."""
        self._children.stop()
        self.ahead.close()
        self.machines.close()
