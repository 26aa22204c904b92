"""Order the changed functions that a failing run executed. Pure."""

import re
from collections.abc import Collection, Mapping, Sequence

from firstbad.investigations.code.functions import TOP_LEVEL, ChangedFunction, removed_functions
from firstbad.model.answers.bisection import Suspect
from firstbad.model.basics.text import counted
from firstbad.model.evidence import Frame

Changed = Mapping[str, Sequence[ChangedFunction]]
Executed = Mapping[str, Collection[int]]

_NAME = re.compile(r"\b\w*(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z])\w*")
"""One that is no plain word."""


def rank_suspects(
    changed: Changed,
    failing: Executed,
    control: Executed | None,
    frames: Sequence[Frame],
    error: str = "",
) -> list[Suspect]:
    """Rank them: first those on the traceback, or whose changed lines only the failing run took.

    Among equals: one with a name that the error has; an edit before an addition, which some edit
    must have started to call; then the more changed statements that ran, the earlier.
    """
    ranked, names = [], {*_NAME.findall(error.partition(":")[2])}
    for file, functions in changed.items():
        ran, also = set(failing[file]), set((control or {}).get(file, ()))
        stack = {frame.line for frame in frames if frame.file == f"site-packages/{file}"}
        for function in functions:
            if ran.isdisjoint(function.body):
                continue
            taken = [lines for lines in function.changes if not ran.isdisjoint(lines)]
            own = [lines for lines in taken if also.isdisjoint(lines)] if control else []
            on_traceback = not stack.isdisjoint(function.body)
            pointed_at = bool(own) + (on_traceback and bool(taken))
            on_import, untouched = function.name == TOP_LEVEL, not (on_traceback or taken)
            is_named = bool(taken and names & {*_NAME.findall(f"{function.name} {function.diff}")})
            order = (
                -pointed_at,
                not is_named,
                on_import,
                untouched,
                function.added,
                -len(own or taken),
            )
            reason = _reason(function, len(taken), bool(own), on_traceback)
            ranked.append((order, Suspect(file, function.name, reason, function.diff)))
    return [suspect for _, suspect in sorted(ranked, key=lambda pair: pair[0])]


def missed(file: str, old: str, new: str, error: str) -> list[Suspect]:
    """List the removed functions and classes that an error quotes."""
    quoted = {*re.findall(r"'(\w+)'", error)}
    found: dict[str, str] = {}
    if "import name" in error or "has no attribute" in error:
        for name, diff in removed_functions(old, new).items():
            owner, _, own = name.rpartition(".")
            if own in quoted or (owner in quoted and f"class {owner}" not in new):
                found.setdefault(own if own in quoted else owner, diff)
    return [Suspect(file, name, "removed, and named in the error", found[name]) for name in found]


def _reason(function: ChangedFunction, taken: int, own: bool, on_traceback: bool) -> str:
    reasons = {
        "on the traceback": on_traceback,
        "new": function.added,
        f"{counted(taken, 'changed statement')} ran": True,
        "some not in the control": own,
    }
    return ", ".join(reason for reason, holds in reasons.items() if holds)
