"""The options that the commands share. Most are fields of `Repro` or of `Settings`."""

from dataclasses import dataclass
from typing import Any

from firstbad.model.options import kinds
from firstbad.model.options.row import PROBING, Group, Kind, Option, Scope, rows_of
from firstbad.model.repro import Launching, Program, Question
from firstbad.model.settings import Environments, Settings


def row_for(name: str, kind: Kind[object], help: str, metavar: str = "", **more: Any) -> Option:
    return Option(kind, help, metavar, name, **{"group": Group.COMMON, **more})


_SHARED = [
    *rows_of(Program, Group.PROGRAM),
    row_for(
        "requirements",
        kinds.listings,
        "A file of further dependencies.",
        group=Group.PROGRAM,
        project=Scope.PROGRAM,
    ),
    row_for(
        "directory",
        kinds.folder,
        "The folder of --command. [default: this one]",
        group=Group.PROGRAM,
        needs="command",
    ),
    *rows_of(Question, Group.BUG),
    *rows_of(Launching, Group.LAUNCH),
    *rows_of(Environments, Group.ENVIRONMENTS),
    *rows_of(Settings, Group.PROBES),
]
SHARED = {row.name: row for row in _SHARED}
"""Keywords of the functions that run probes."""
HEADER = {row.key: row for row in _SHARED if row.header}

JSON = row_for("json", kinds.switch, "Print one JSON object.")
VERBOSE = row_for(
    "verbose",
    kinds.switch,
    "Show what each probe runs, and its output as it comes.",
    project=Scope.ALWAYS,
)
NO_CONFIG = row_for(
    "no_config", kinds.switch, "Take no defaults from pyproject.toml.", group=Group.FOLDERS
)
OF_THE_LINE = (JSON, VERBOSE, NO_CONFIG)
"""These are no keywords: the functions print nothing, and take no defaults from a file."""


@dataclass(frozen=True)
class Command:
    name: str
    job: str
    """Its heading in `firstbad --help`."""
    arguments: str
    summary: str
    details: str = ""
    own: tuple[Option, ...] = ()
    """One with the name or the flag of a shared option stands in its place."""

    @property
    def shared(self) -> list[Option]:
        """Those that its function takes as `**options`."""
        own = {row.name for row in self.own}
        rows = _SHARED if self.name in PROBING else []
        return [row for row in rows if self.name not in row.not_for and row.name not in own]

    @property
    def keywords(self) -> dict[str, Option]:
        own = {row.name: row for row in self.own if row not in OF_THE_LINE}
        return own | {row.name: row for row in self.shared}

    @property
    def flags(self) -> dict[str, Option]:
        """Its options by their flags, in the order of its help."""
        found: dict[str, Option] = {}
        more = OF_THE_LINE if self.name in PROBING else (JSON,)
        for row in (*self.keywords.values(), *more, *self.own):
            found.setdefault(row.key, row)
        return {key: row for group in Group for key, row in found.items() if row.group is group}

    def no_use(self, option: str) -> str:
        return f"`{self.name}` has no use for {option}. Leave it out."
