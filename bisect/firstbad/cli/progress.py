"""Progress on standard error: a line for each probe, and at a terminal a live one below them."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from firstbad.cli.estimate import Estimate
from firstbad.model.basics.text import one_line, printable
from firstbad.model.listener import Listener, Stage, Step
from firstbad.model.packages.candidate import Candidate, short

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from firstbad.model.probe import Probe, Role

_WORTH_A_BAR = 10e6
"""In a log, a smaller download gets one line."""
_BETWEEN_ESTIMATES = 15.0
"""Seconds, in a log."""
COLOURS = {"pass": "green", "fail": "red"}


class Lines(Listener):
    """For a log: only what has finished, and the start of what takes long."""

    thread_safe = True

    def __init__(self, several: bool, verbose: bool = False) -> None:
        """Start. With `several` repros in one command, each line names its own."""
        self._several, self.verbose = several, verbose
        self._left: int | None = None
        self._quarters: dict[str, int] = {}
        self._estimate, self._estimated = Estimate(), 0.0

    def stepped(self, step: Step) -> None:
        self._left = None
        self._estimate.begin_step(step)
        self._show_estimate(is_news=True)

    def planned(self, left: int | None) -> None:
        self._left = left

    def working(self, candidate: Candidate, role: Role, stage: str) -> None:
        if stage in (Stage.INSTALLING, Stage.BUILDING, Stage.SUBMITTED):
            self._print(self._activity(candidate, role, stage))
        self._count(stage)

    def _count(self, stage: str) -> None:
        if self._estimate.step and stage in (Stage.RUNNING, Stage.SUBMITTED):
            self._estimate.begin_probe()
            self._show_estimate(is_news=False)

    def _show_estimate(self, is_news: bool) -> None:
        if is_news or time.monotonic() > self._estimated + _BETWEEN_ESTIMATES:
            self._estimated = time.monotonic()
            self._print(self._estimate.words(self._left))

    def launched(self, candidate: Candidate, role: Role, line: str) -> None:
        self._detail(candidate, role, f"$ {line}")

    def output(self, candidate: Candidate, role: Role, text: str) -> None:
        self._detail(candidate, role, f"| {text}")

    def _detail(self, candidate: Candidate, role: Role, text: str) -> None:
        """Name the probe on each line, since several may run at once."""
        name = printable(f"{candidate.package} {short(candidate.version)} ({role})")
        for line in printable(text).split("\n"):
            self._print(f"{click.style(name, dim=True)} {line}", whole=True)

    def downloading(self, name: str, done: int, size: int) -> None:
        quarter = 4 * done // size if size >= _WORTH_A_BAR else None
        if self._quarters.get(name, -1) != quarter and (quarter is not None or done == size):
            self._quarters[name] = quarter or 0
            bar = f"[{'#' * (20 * done // size):<20}] {100 * done // size}%"
            self._print(f"Downloading {printable(name)} {bar} of {size / 1e6:.1f} MB")

    def probed(self, probe: Probe) -> None:
        colour = COLOURS.get(probe.outcome, "yellow")
        name = f"{probe.package} {short(probe.version)}"
        if probe.candidate.yanked:
            name += " (yanked)"
        cost = "stored" if probe.cached else f"{probe.seconds:.1f} s"
        outcome = click.style(f"{probe.outcome:<11}", fg=colour)
        line = f"{name:<22} {probe.role:<8} {outcome} {cost:>7}  {one_line(probe.error, 80)}"
        self._print((f"{printable(probe.repro):<32} {line}" if self._several else line).rstrip())
        if self.verbose and probe.logs:
            said = (
                "is stored, and was not run again. Its logs are" if probe.cached else "has its logs"
            )
            self._detail(probe.candidate, probe.role, f"{said} in {probe.logs}")

    def notice(self, message: str) -> None:
        self._print(click.style(printable(message), fg="yellow"), whole=True)

    def _activity(self, candidate: Candidate, role: Role, stage: str) -> str:
        left = f", about {self._left} left" if self._left else ""
        return f"{candidate.package} {short(candidate.version)}: {stage} ({role}{left})"

    def _print(self, line: str, whole: bool = False) -> None:
        click.echo(line, err=True)


class Live(Lines):
    def __init__(self, display: Progress, several: bool, verbose: bool) -> None:
        super().__init__(several, verbose)
        self._display = display
        self._tasks: dict[int, TaskID] = {}
        self._downloads: dict[str, TaskID] = {}
        self._step: TaskID | None = None

    def working(self, candidate: Candidate, role: Role, stage: str) -> None:
        self._clear()
        activity = printable(self._activity(candidate, role, stage))
        self._tasks[threading.get_ident()] = self._display.add_task(activity, total=None)
        self._count(stage)

    def _show_estimate(self, is_news: bool) -> None:
        if self._step is None:
            self._step = self._display.add_task("", total=None)
        self._display.update(self._step, description=self._estimate.words(self._left))

    def downloading(self, name: str, done: int, size: int) -> None:
        if name not in self._downloads:
            self._downloads[name] = self._display.add_task("", total=None)
        bar = f"{'━' * (30 * done // size):<30} {done / 1e6:.0f} of {size / 1e6:.0f} MB"
        self._display.update(self._downloads[name], description=f"{printable(name)} {bar}")
        if done == size:
            self._display.remove_task(self._downloads.pop(name))

    def probed(self, probe: Probe) -> None:
        self._clear()
        super().probed(probe)

    def _clear(self) -> None:
        if (task := self._tasks.pop(threading.get_ident(), None)) is not None:
            self._display.remove_task(task)

    def _print(self, line: str, whole: bool = False) -> None:
        from rich.text import Text

        self._display.console.print(Text.from_ansi(line), no_wrap=not whole, overflow="ellipsis")


@contextlib.contextmanager
def progress(several: bool = False, verbose: bool = False) -> Iterator[Listener]:
    # Standard output is for the result alone, and Ray prints its warnings there.
    with contextlib.redirect_stdout(sys.stderr):
        if sys.stderr.isatty():
            yield from _live(several, verbose)
        else:
            yield Lines(several, verbose)


def _live(several: bool, verbose: bool) -> Iterator[Listener]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        yield Live(display, several, verbose)
