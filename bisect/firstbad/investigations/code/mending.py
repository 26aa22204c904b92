"""Read from a mixture's own error which further definition it lacks. Pure."""

import re
from collections.abc import Collection, Iterator, Sequence

from firstbad.investigations.code.definitions import Definition
from firstbad.model.evidence import RankEvidence

_MISSING = re.compile(r"'([\w.]+)'(?: object)? has no attribute '(\w+)'|import name '(\w+)'")
_CALLED = re.compile(r"([\w.]+)\(\) (?:got|missing|takes)")


def missing_name(failure: RankEvidence) -> str | None:
    """Name what was not found: a class's member after its class, or else a module's."""
    if not (found := _MISSING.search(failure.error)):
        return None
    is_a_member = found[1] and "module '" not in failure.error
    return f"{found[1]}.{found[2]}" if is_a_member else found[2] or found[3]


def lacking(
    failure: RankEvidence, definitions: Sequence[Definition], chosen: Collection[Definition]
) -> Definition | None:
    """Choose what the error names, or else the innermost changed function on its way."""
    others = [one for one in definitions if one.old and one not in chosen]

    def candidates() -> Iterator[Definition]:
        for name in (missing_name(failure), *_CALLED.findall(failure.error)):
            yield from (one for one in others if one.name == name)
        for frame in reversed(failure.path):
            own = (one for one in others if frame.file == f"site-packages/{one.file}")
            # A frame may have no class in its name.
            yield from (one for one in own if f".{one.name}".endswith(f".{frame.function}"))
            if "super(" in frame.code:  # then it is the bases that do not fit
                yield from (one for one in others if one.name == frame.function.rpartition(".")[0])

    return next(candidates(), None)
