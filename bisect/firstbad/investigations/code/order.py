"""Choose the definitions that may have had a part in a run, and put the likeliest first. Pure."""

import ast
import difflib
import re
from collections.abc import Collection, Sequence

from firstbad.investigations.code.definitions import Definition, Function, Part
from firstbad.investigations.code.functions import outline
from firstbad.investigations.code.rank import Executed
from firstbad.investigations.code.ties import Ties, module_of
from firstbad.model.answers.bisection import Suspect
from firstbad.model.evidence import Frame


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
    quoted = {*re.findall(r"""['"`]([\w.]+)['"`]""", error)}
    stack = {(frame.file.removeprefix("site-packages/"), frame.line) for frame in frames}

    def tier(one: Definition) -> int | None:
        before, now = (side.get(one.file, ()) for side in executed)
        is_whole_file = isinstance(one.part.node, ast.Module)
        names = {module_of(one.file), *one.part.names} if is_whole_file else {*one.part.names}
        has_run = _has_run(one.old, before) or _has_run(one.new, now)
        if not (has_run or _was_defined(one, before)):
            return None
        if not one.new and not quoted.isdisjoint(names):
            return 0
        if not has_run:
            return 7 if _opening(one.old) != _opening(one.new) else None
        if not one.is_a_function:
            lines = one.new.lines if one.new else ()
            if not quoted.isdisjoint(names) or any((one.file, line) in stack for line in lines):
                return 1
            is_a_mere_name = one.part.within or ties.is_a_helper(one) or "version" in one.name
            return 6 if is_a_mere_name else 4
        if ties.is_a_helper(one) or not _has_run_a_change(one, before, now):
            return 5
        return 2 if (one.file, one.name) in ranks else 3

    tiers = {one: found for one in definitions if (found := tier(one)) is not None}
    return sorted(tiers, key=lambda one: (tiers[one], ranks.get((one.file, one.name), len(ranks))))


def _was_defined(one: Definition, ran: Collection[int]) -> bool:
    return any(line in ran for line in one.part.lines)


def _opening(part: Part | None) -> tuple[str, ...]:
    """Return what of a function counts even if it is never called: its decorators and signature."""
    return part.code[:1] if part else ()


def _has_run(part: Part | None, ran: Collection[int]) -> bool:
    """Whether it ran, which for a function means that it was called."""
    if not part:
        return False
    first = part.node.body[0].lineno if isinstance(part.node, Function) else part.lines.start
    return any(line in ran for line in range(first, part.lines.stop))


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
