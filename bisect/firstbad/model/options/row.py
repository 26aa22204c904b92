"""What one row of the table says."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum, StrEnum, auto
from typing import Any, Generic, TypeVar

T = TypeVar("T", covariant=True)

PROBING = ("why", "bisect", "culprit", "diff", "run", "sweep", "qualify", "upgrade", "shrink")
"""The commands that run probes."""


class Group(StrEnum):
    """The headings of a command's help, in their order."""

    COMMON = "Options"
    SEARCH = "The search"
    OUTPUT = "Files to write"
    PROGRAM = "The program"
    BUG = "The bug, in the place of the header's keys"
    LAUNCH = "The launch, in the place of the header's keys"
    ENVIRONMENTS = "Environments"
    PROBES = "Where and how probes run"
    FOLDERS = "Folders and defaults"
    RIGHTS = "Beyond the sandbox"


class Scope(Enum):
    """What a default under `[tool.firstbad]` in pyproject.toml holds for."""

    ALWAYS = auto()
    OWN = auto()
    """All but the catalogue's repros."""
    PROGRAM = auto()
    """Any command. A script of the user's too, unless the file has a `command`."""
    COMMAND = auto()
    """The file's `command`. Without one, the user's scripts and commands."""
    SUBJECT = auto()
    """It stands in the place of REPRO."""


def each_word(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={one}" for name, one in value.items()]
    # An empty word stands for an empty list, which overrides the header's.
    return [*map(str, value)] or [""] if isinstance(value, list | tuple) else [str(value)]


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    read: Callable[[Any], T]
    metavar: str
    annotation: str = "str"
    """The keyword's type."""
    typed: type | tuple[str, ...] = str
    """What the command line makes of a word, or the words to choose from."""
    many: bool = False
    """Whether its flag may be repeated."""
    takes_one: bool = False
    """Whether a repeat only gets as far as its reader, which says what to do instead."""
    empty: object = None
    """Its value where it is not given."""
    spell: Callable[[Any], list[str]] = each_word
    """What follows each use of its flag, for a value as it was given or as it was read."""

    def __call__(self, value: object) -> T:
        return self.read(value)


def kind(metavar: str, *more: Any, **fields: Any) -> Callable[[Callable[[Any], T]], Kind[T]]:
    """Make a reader a kind. The arguments are the other fields of `Kind`."""
    return lambda read: Kind(read, metavar, *more, **fields)


@dataclass(frozen=True)
class Option:
    kind: Kind[object]
    help: str
    metavar: str = ""
    """If not the kind's."""
    name: str = ""
    """The keyword in Python. A field's row has the field's name."""
    flag: str = ""
    """Without its dashes, if not the name. It is also the key in a header and in pyproject.toml."""
    group: Group | None = None
    """Its heading in the help, if not that of its neighbours."""
    header: bool = False
    """Whether a script's header may set it."""
    project: Scope | None = None
    """Whether pyproject.toml may set it. That file may be a stranger's."""
    refusal: str = ""
    """Why it may not, where that is for safety."""
    keyed: bool | Callable[[Any], object] = True
    """Whether a field is part of a trial's key, or what of it is."""
    not_for: tuple[str, ...] = ()
    """The commands that run probes and have no use for it."""
    needs: str = ""
    """The option without which it has no effect."""
    excludes: tuple[str, ...] = ()
    required: bool = False

    @property
    def key(self) -> str:
        return self.flag or self.name.replace("_", "-")

    @property
    def usage(self) -> str:
        return f"--{self.key} {self.metavar or self.kind.metavar}".strip()

    @property
    def described(self) -> str:
        """Its help, with what the rest of its row adds to that."""
        is_repeatable = self.kind.many and not self.kind.takes_one
        needs = self.needs and f"Needs --{self.needs}."
        more = (needs, "Repeatable." * is_repeatable, "Required." * self.required)
        said, mark, default = self.help.partition("[default: ")
        return " ".join(filter(None, (said.strip(), *more, mark + default)))

    def words(self, value: Any) -> Iterator[str]:
        """Spell a value as the words of a command line."""
        if value is True:
            yield f"--{self.key}"
        elif value is False and self.kind.typed is bool and self.kind.empty is None:
            yield f"--no-{self.key}"
        elif value is not None and value is not False:
            for word in self.kind.spell(value):
                yield from (f"--{self.key}", word)


def option(
    kind: Kind[object], help: str, metavar: str = "", *, default: Any = None, **row: Any
) -> Any:
    """Make a dataclass's field an option. `row` has the other fields of `Option`."""
    default = kind.empty if default is None else default
    return field(default=default, metadata={"option": Option(kind, help, metavar, **row)})


def header_key(kind: Kind[object], help: str, metavar: str = "", **row: Any) -> Any:
    """Make it an option that a script's header may set too."""
    return option(kind, help, metavar, header=True, **{"project": Scope.COMMAND, **row})


def unkeyed(default: Any, **more: Any) -> Any:
    """Make a field that is no option, and no part of a trial's key."""
    return field(default=default, metadata={"keyed": False}, **more)


def rows_of(cls: Any, group: Group) -> Iterator[Option]:
    """List the options that a dataclass declares. Those that name no group get this one."""
    for one in fields(cls):
        if one.name in cls.__annotations__ and (row := one.metadata.get("option")):
            yield replace(row, name=one.name, group=row.group or group)


def keyed(thing: Any, *classes: Any) -> dict[str, object]:
    """Return what can change a run, of the fields of these classes.

    A field at its default is left out, so that a new one keeps the stored trials valid.
    """
    found = {}
    for one in (one for cls in classes for one in fields(cls)):
        row, value = one.metadata.get("option"), getattr(thing, one.name)
        part = row.keyed if row else one.metadata.get("keyed", True)
        if part and value != one.default:
            found[one.name] = part(value) if callable(part) else value
    return found
