"""Where a project gets its packages, and which versions of them it allows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from firstbad.model.basics.text import without_credentials


@dataclass(frozen=True)
class Index:
    url: str = field(repr=False)
    """It may hold a login."""
    name: str | None = None
    default: bool = False
    flat: bool = False
    """A folder or a page of files, as for --find-links."""
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    explicit: bool = False
    """Whether it serves only the packages that are routed to it."""

    def __str__(self) -> str:
        return without_credentials(self.url)

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file:")

    def is_at(self, other: "Index") -> bool:
        return str(self).rstrip("/") == str(other).rstrip("/")


@dataclass(frozen=True)
class Route:
    """The one place that a package comes from. With none, a list had it and did not say."""

    package: str
    version: str = ""
    """The version that a lock has. Without one, it holds for all."""
    index: Index | None = None
    url: str = field(default="", repr=False)
    folder: str = ""
    """A project to build."""
    files: tuple[str, ...] = field(default=(), repr=False)
    """The URLs of a locked version's files, where its index is not known."""
    lost: str = ""
    """Why it cannot be had."""
    usual: bool = False
    """Whether a lock has it from the public index, for which the configured ones stand."""
    released: bool = False
    """Whether an environment has it from some index, whatever URL the project names today."""

    @property
    def has_releases(self) -> bool:
        return not (self.url or self.folder or self.lost)

    @property
    def leads_away(self) -> bool:
        """Whether it leads anywhere but to the usual indexes."""
        return bool(self.index or self.files) or not self.has_releases


@dataclass(frozen=True)
class Sources:
    indexes: tuple[Index, ...] = ()
    """In order of priority. Without a default one, uv's own comes last."""
    links: tuple[Index, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """As in a uv.toml."""
    extras: tuple[Index, ...] = ()
    """pip's kind of index, which may hold packages of its own or copies of public ones."""
    routes: tuple[Route, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    implied: tuple[Index, ...] = ()
    """Indexes of a lock or an end, which count as extras unless they are configured."""

    def __add__(self, lower: "Sources") -> "Sources":
        """Join them. Where two disagree, the left one holds."""
        names = (one.name for one in fields(Sources))
        return Sources(*(_joined(getattr(self, name), getattr(lower, name)) for name in names))


def _joined(higher: Any, lower: Any) -> Any:
    if isinstance(higher, tuple) and isinstance(lower, tuple):
        return tuple(dict.fromkeys(higher + lower))
    if isinstance(higher, list) and isinstance(lower, list):
        return higher + [one for one in lower if one not in higher]
    if isinstance(higher, Mapping) and isinstance(lower, Mapping):
        return {**lower, **{key: _joined(one, lower.get(key)) for key, one in higher.items()}}
    return higher
