"""How a running command tells its caller what it is doing."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from firstbad.model.packages.candidate import Candidate
    from firstbad.model.probe import Probe, Role


class Stage(StrEnum):
    RESOLVING = "resolving"
    BUILDING = "building"
    INSTALLING = "installing"
    WAITING_FOR_ROOM = "waiting for cores or memory"
    WAITING_FOR_GPUS = "waiting for GPUs"
    SUBMITTED = "submitted"
    RUNNING = "running"


class Step(NamedTuple):
    """One of the steps of `why` or `diff`."""

    words: str
    number: int
    of: int
    probes: int
    """How many it usually takes."""
    later: int
    """How many the steps after it do."""


def steps(*planned: tuple[str, int]) -> list[Step]:
    """Number some steps, each given by its words and its usual probes."""
    return [
        Step(words, number, len(planned), probes, sum(more for _, more in planned[number:]))
        for number, (words, probes) in enumerate(planned, 1)
    ]


class Listener:
    """Does nothing. Override what you need; with `jobs` above 1, calls come from any thread."""

    thread_safe = False
    """Set this to allow that without `jobs` too, so that a sweep may use idle cores."""
    verbose = False
    """Set this to have `launched` and `output` called. A run from the store calls neither."""

    def stepped(self, step: Step) -> None:
        """A step begins. One may be left out, or come again for a further cause."""

    def planned(self, left: int | None) -> None:
        """About `left` probes remain, or an unknown number."""

    def working(self, candidate: Candidate, role: Role, stage: str) -> None:
        """A probe has reached a stage, such as resolving, installing, submitted or running."""

    def launched(self, candidate: Candidate, role: Role, line: str) -> None:
        """A probe starts this command line. It is quoted for a shell, and has no secrets."""

    def output(self, candidate: Candidate, role: Role, text: str) -> None:
        """A probe has printed a line, given without secrets and without its newline.

        Where each rank has its own log, it starts with `[rank N]`. On Ray, all come at the end.
        """

    def downloading(self, name: str, done: int, size: int) -> None:
        """So many bytes of a file of the Hub have come. This is called from a thread of its own."""

    def probed(self, probe: Probe) -> None:
        """A probe has its outcome."""

    def notice(self, message: str) -> None:
        """Something worth knowing before the answer comes, such as a learned signature."""


class Warnings:
    """Collects a command's warnings for its answer, and tells the listener of each one once."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.given: list[str] = []

    def add(self, message: str) -> None:
        if message not in self.given:
            self.given.append(message)
            self.listener.notice(message)

    def take_back(self, message: str) -> None:
        if message in self.given:
            self.given.remove(message)
