"""Choose the definitions that may have had a part in a run, and put the likeliest first. Pure."""

import ast
import difflib
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from firstbad.investigations.code.definitions import Definition, Function, Part
from firstbad.investigations.code.functions import outline
from firstbad.investigations.code.names import has_run, module_of
from firstbad.investigations.code.rank import Executed
from firstbad.investigations.code.ties import Ties
from firstbad.model.answers.bisection import Suspect
from firstbad.model.evidence import Frame

_MOST_PARTNERS = 15


class _Tier(IntEnum):
    MISSED = auto()
    """Removed, and named in the error."""
    POINTED_AT = auto()
    """A statement that the error or its traceback leads to."""
    FUNCTION = auto()
    """One of whose changes has run."""
    STATEMENT = auto()
    ENTANGLED = auto()
    """It takes so many others along that the mixture will hardly run."""
    IDLE = auto()
    """A function that ran none of its changes, or that only the bad release calls."""
    NAME = auto()
    UNCALLED = auto()


def likeliest_first(
    definitions: Sequence[Definition],
    ties: Ties,
    executed: tuple[Executed, Executed],
    suspects: Sequence[Suspect],
    frames: Sequence[Frame],
    error: str,
) -> list[Definition]:
    """Keep the order of the suspects, and fit in the statements and what was removed."""
    ranks = {(one.file, one.function): rank for rank, one in enumerate(suspects)}
    quoted = re.findall(r"""['"`]([\w.]+)['"`]""", error)
    quoted += [one.rpartition(".")[2] for one in quoted]
    signs = _Signs(ties, executed, {*quoted}, {*re.findall(r"'(\w+)' object", error)}, frames)
    tiers = {one: tier for one in definitions if (tier := signs.tier(one))}
    for one in (one for one in tiers if _Tier.MISSED < tiers[one] < _Tier.ENTANGLED):
        if sum(bool(other.new) for other in ties.with_partners([one])) > _MOST_PARTNERS:
            tiers[one] = _Tier.ENTANGLED
    return sorted(tiers, key=lambda one: (tiers[one], ranks.get((one.file, one.name), len(ranks))))


@dataclass(frozen=True)
class _Signs:
    ties: Ties
    executed: tuple[Executed, Executed]
    quoted: set[str]
    lacking: set[str]
    """Those that the error only quotes as the type of what lacks an attribute."""
    frames: Sequence[Frame]

    def tier(self, one: Definition) -> _Tier | None:
        """None for what cannot have had a part, or cannot be taken out."""
        before, now = (side.get(one.file, ()) for side in self.executed)
        is_whole_file = isinstance(one.part.node, ast.Module)
        was_there = is_whole_file or (one.old and any(line in before for line in one.old.lines))
        ran = has_run(one.old, before) or has_run(one.new, now)
        if not (ran or was_there) or self.ties.has_to_stay(one):
            return None
        is_named = bool(self.quoted & {*one.part.names, module_of(one.file) * is_whole_file})
        if is_named and not (one.new or self.lacking & {*one.part.names}):
            return _Tier.MISSED
        if not ran:
            return _Tier.UNCALLED if _opening(one.old) != _opening(one.new) or not one.new else None
        if one.is_a_function:
            is_newly_called = self.ties.is_a_helper(one) or (
                one.old and not has_run(one.old, before)
            )
            is_idle = is_newly_called or not _has_run_a_change(one, before, now)
            return _Tier.IDLE if is_idle else _Tier.FUNCTION
        if self._is_on_the_way(one, now) or (is_named and not one.part.within):
            return _Tier.POINTED_AT
        return _Tier.NAME if self._is_a_mere_name(one) else _Tier.STATEMENT

    def _is_a_mere_name(self, one: Definition) -> bool:
        """A new import of another package that nothing has used may be there for its effects."""
        if self.ties.is_a_helper(one) or "version" in one.name:
            return True
        if not one.part.within:
            return not one.old and isinstance(one.part.node, ast.ClassDef)
        source = getattr(one.part.node, "module", None) or one.part.names[0]
        is_own = getattr(one.part.node, "level", 0) or one.file.startswith(source.partition(".")[0])
        return bool(one.old or is_own or source.partition(".")[0] in sys.stdlib_module_names)

    def _is_on_the_way(self, one: Definition, ran: Collection[int]) -> bool:
        """Whether a statement is on the traceback, or gives a function that ran another name."""
        if not one.new or isinstance(one.new.node, ast.ClassDef):
            return False
        value = getattr(getattr(one.new.node, "value", None), "id", None)
        named = (part for part in one.block if isinstance(part.node, Function))
        own = (frame for frame in self.frames if frame.file == f"site-packages/{one.file}")
        return any(frame.line in one.new.lines for frame in own) or any(
            value in part.names and has_run(part, ran) for part in named
        )


def _opening(part: Part | None) -> tuple[str, ...]:
    """Return what of a function counts even if it is never called: its decorators and signature."""
    return part.code[:1] if part else ()


def _has_run_a_change(one: Definition, before: Collection[int], now: Collection[int]) -> bool:
    """Whether a statement ran that only one of a function's versions has."""
    if not (one.old and one.new):
        return True
    old, new = outline(one.old.node), outline(one.new.node)
    matcher = difflib.SequenceMatcher(None, one.old.code, one.new.code, autojunk=False)
    return any(
        line in ran
        for kind, *ends in matcher.get_opcodes()
        if kind != "equal"
        for statements, ran in ((old[ends[0] : ends[1]], before), (new[ends[2] : ends[3]], now))
        for statement in statements
        for line in statement.lines
    )
