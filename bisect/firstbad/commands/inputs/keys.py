"""Read keys and flags by the table of options."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from firstbad.commands.inputs.shared import HEADER
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.options import kinds

T = TypeVar("T")
Reader = Callable[[object], object]

SCRIPT_KEYS: dict[str, Reader] = {
    "requires-python": kinds.specifier,
    "dependencies": kinds.requirements,
}
TOOL_KEYS: dict[str, Reader] = {key: row.kind for key, row in HEADER.items()}


def flag(key: str) -> str:
    return f"--{key}"


def read(
    table: Mapping[str, object], readers: Mapping[str, Reader], place: Callable[[str], str]
) -> dict[str, Any]:
    """Read each key of a table. `place` names a key in an error."""
    fields = {}
    for key, value in table.items():
        if key not in readers:
            raise BadInput(f"{place(key)} is not a known key.{did_you_mean(key, readers)}")
        fields[key.replace("-", "_")] = read_one(value, readers[key], place(key))
    return fields


def read_one(value: object, reader: Callable[[object], T], place: str) -> T:
    try:
        return reader(value)
    except ValueError as error:
        raise BadInput(f"{place} {error}") from None
    except (OverflowError, RecursionError):
        raise BadInput(f"{place} is too large, or nested too deeply.") from None


def measures_among(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Read each `--compare`, for a command that judges several."""
    given = options.get("compare")
    return read_one(() if given is None else given, kinds.measures, "--compare")
