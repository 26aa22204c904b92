"""A trial as it is handed to a supervisor: with a built environment and its GPUs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from firstbad.environments.hub.access import users_cache
from firstbad.environments.hub.shelves import hub_folder
from firstbad.model.basics.serial import Serial
from firstbad.model.repro import Repro
from firstbad.model.sandbox import Rights
from firstbad.model.secrets.logins import saved_logins
from firstbad.model.trial import Interpreter, Trial
from firstbad.trials.gpus.inventory import HeldGpus

INSIDE = Path(__file__).resolve().parents[2] / "inside"
REPLY = "firstbad-reply "
"""Begins each line of a supervisor's answer: a piece of JSON, then `|`. An empty piece ends it."""
SURVEY = "survey"
"""Sent in a job's place, to ask for the GPUs of the supervisor's machine."""
ABILITIES = "abilities"
"""Likewise, to ask which sandbox that machine allows."""
QUESTION, UNCONFINED = "question", "unconfined"
"""The keys of a supervisor's question about the Hub, and of its refusal to run unconfined."""
UNWANTED = "unwanted"
"""The key of its answer to a job that was withdrawn while it ran."""
NOTICE = "notice"
"""The key of what it has to tell the user while a job runs."""
SHOWN = "shown"
"""The key of each `Shown` of a verbose job."""


@dataclass(frozen=True)
class Shown(Serial):
    """A command that a probe starts, or lines that it has printed. It may yet hold secrets."""

    words: tuple[str, ...] = ()
    text: str = ""
    label: str = ""
    """What goes before each line."""
    opened: dict[str, str] = field(default_factory=dict)
    """What has been added to `Evidence.opened` since the last time."""
    used: tuple[str, ...] | None = ()
    """As in `Evidence.used`. None if that is not known."""


Show = Callable[[Shown], None]


@dataclass(frozen=True)
class Surroundings:
    """The user's places, which a supervisor behind a prefix may have no variables to find."""

    logins: tuple[str, ...]
    hub_cache: str
    downloads: str
    """firstbad's own, from the Hub."""

    @classmethod
    def here(cls, cache: Path) -> Self:
        return cls(saved_logins(os.environ), str(users_cache(os.environ)), str(hub_folder(cache)))


@dataclass(frozen=True)
class Job:
    trial: Trial
    interpreter: Interpreter
    logs: Path
    around: Surroundings
    gpus: HeldGpus = field(default_factory=HeldGpus)
    gpu_locks: Path | None = None
    """If set, the supervisor picks `gpus` on its own machine, and holds them by locks here."""
    warm: bool = False
    """Whether it may start from the parents that an earlier job has left, or leave some."""
    verbose: bool = False
    unwanted: Path | None = None
    """The job is given up once this file exists."""
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    """Marks every process of this job, in its environment variables."""

    @property
    def repro(self) -> Repro:
        return self.trial.repro

    @property
    def kin(self) -> str:
        """Name the jobs that are likely to have the same parents."""
        lock, package = self.trial.lock, self.trial.candidate.package
        return replace(lock.without([package]), edits=()).id if self.trial.on_a_base else lock.id


@dataclass(frozen=True)
class Errand:
    """A program to run in a sandbox, in which only `folder` is its own."""

    argv: tuple[str, ...]
    variables: Mapping[str, str]
    folder: Path
    timeout: float
    rights: Rights
    around: Surroundings
    is_shipped: bool
    token: str = field(default_factory=lambda: os.urandom(8).hex())
