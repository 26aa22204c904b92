"""What each key of a repro accepts. Every reader raises ValueError with the cause."""

import contextlib
import math
import os
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name

from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.measure import COSTS, EVERYTHING, OUTPUT
from firstbad.model.repro import Launcher

MAX_RANKS = 256


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"must be a string that is not empty, not {value!r}.")
    return value


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r}.")
    return value


def texts(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(text(os.fspath(v) if isinstance(v, os.PathLike) else v) for v in items)


def package(value: object) -> str:
    try:
        return canonicalize_name(text(value).strip(), validate=True)
    except InvalidName:
        raise ValueError(f"must be a package's name alone, not {value!r}.") from None


def version(value: object) -> str:
    if isinstance(value, int | float):
        raise ValueError('must be in quotes, as in "4.40": the number 4.40 is 4.4.')
    return text(value).strip()


def patterns(value: object) -> tuple[str, ...]:
    for pattern in texts(value):
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(
                f"is not a valid regex: {error} in {pattern!r}. "
                "Put a backslash before a literal ( ) [ ] * + or ?."
            ) from None
    return texts(value)


def requirements(value: object) -> tuple[str, ...]:
    try:
        parsed = [Requirement(line) for line in texts(value)]
    except InvalidRequirement as error:
        cause, _, place = str(error).partition("\n")
        line = place.partition("\n")[0].strip()
        raise ValueError(f"has a bad requirement, {line!r}: {cause}.") from None
    for one in parsed:
        if one.url and os.path.isdir(unquote(one.url.removeprefix("file://").partition("#")[0])):
            raise ValueError(
                f"names a folder for {one.name}, whose edits could not be told from a stored "
                "result. Pass it as --with FOLDER, or build a wheel (uv build) and name that."
            )
    return tuple(map(str, parsed))


def wheels_too(value: object) -> tuple[str, ...]:
    """Read requirements, among which may be a wheel's bare path."""

    def spelled_out(word: str) -> str:
        if not word.endswith(".whl") or "://" in word:
            return word
        path = Path(os.path.abspath(os.path.expanduser(word)))
        return f"{path.name.partition('-')[0]} @ {path.as_uri()}"

    return requirements([spelled_out(word) for word in texts(value)])


def local_path(requirement: str) -> str | None:
    url = Requirement(requirement).url or ""
    return unquote(urlsplit(url).path) if url.startswith("file:") else None


def specifier(value: object) -> str:
    try:
        return str(SpecifierSet(text(value)))
    except InvalidSpecifier:
        raise ValueError(f'must be a range such as ">=3.10", not {value!r}.') from None


def arguments(value: object) -> tuple[str, ...]:
    """Read a list as it stands, or split one string as a shell would."""
    if isinstance(value, str):
        try:
            value = shlex.split(value)
        except ValueError as error:
            raise ValueError(f"cannot be split into arguments: {error}.") from None
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be a list of arguments, not {value!r}.")
    return tuple(map(_word, value))


def steps(value: object) -> tuple[tuple[str, ...], ...]:
    if not isinstance(value, list | tuple):
        raise ValueError('must be a list of launches, as in [["save"], ["resume"]].')
    return tuple(map(arguments, value))


def ranks(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MAX_RANKS:
        raise ValueError(f"must be a whole number from 1 to {MAX_RANKS}, not {value!r}.")
    return value


def gpus(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_RANKS:
        raise ValueError(f"must be a whole number from 0 to {MAX_RANKS}, not {value!r}.")
    return value


def gigabytes(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e6:
        raise ValueError(f"must be a number of GB above 0, not {value!r}.")
    return float(value)


def seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"must be a number of seconds above 0, not {value!r}.")
    return float(value)


def duration(value: object) -> float:
    """Read seconds, or a time such as `90s`, `10m` or `1h`."""
    found = re.fullmatch(r"(\d*\.?\d+) ?(|s|m|min|h)", str(value).strip().lower())
    if not found or not float(found[1]):
        raise ValueError(f"must be a time above 0, such as 90s, 10m or 1h, not {value!r}.")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2][:1], 1)


def measure(value: object) -> str:
    """Read the one measure that a search or a header follows."""
    first, *others = measures(value) or [text(value)]
    if others:
        raise ValueError(
            f"names {first} and {', '.join(others)}, but only one can be followed here. "
            "Run it once for each; `qualify` and `diff` take several --compare."
        )
    return first


def measures(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_measure, texts(value))))


def measures_among(options: Mapping[str, Any]) -> tuple[str, ...]:
    """Read each `--compare`, for a command that judges several."""
    given = options.get("compare")
    table = {"compare": () if given is None else given}
    found: tuple[str, ...] = read(table, {"compare": measures}, flag)["compare"]
    return found


def _measure(value: str) -> str:
    name = value.strip()
    known = name.lower().replace("_", "-").replace(" ", "-")
    if name == EVERYTHING:
        raise ValueError("must name one measure. `firstbad diff` shows them all.")
    return known if known in (*COSTS, OUTPUT) else name


def share(value: object) -> float:
    """Read a share such as 0.05 or "5%"."""
    with contextlib.suppress(ValueError):
        word = str(value).strip()
        number = float(word.removesuffix("%")) / (100 if word.endswith("%") else 1)
        if 0 <= number < math.inf:
            return number
    raise ValueError(f"must be a share of the good value, such as 0.05 or 5%, not {value!r}.")


def file_patterns(value: object) -> tuple[str, ...]:
    for pattern in texts(value):
        parts = os.path.normpath(pattern).split("/")
        if parts[0] in ("", "..", ".", "~") or any("**" in part != "**" for part in parts):
            raise ValueError(
                f"must match files in the probe's own folder, such as out/*.json, not {pattern!r}."
            )
    return texts(value)


def launcher(value: object) -> Launcher:
    name = text(value).strip().removesuffix(" launch")
    try:
        return Launcher(name)
    except ValueError:
        raise ValueError(
            f"must be one of {', '.join(Launcher)}, not {value!r}.{did_you_mean(name, Launcher)}"
        ) from None


def variables(value: object) -> tuple[tuple[str, str], ...]:
    """Read a table, or `NAME=value` strings."""
    if not isinstance(value, Mapping):
        if bare := [item for item in texts(value) if "=" not in item]:
            raise ValueError(f"must be NAME=value, not {bare[0]!r}.")
        value = dict(item.split("=", 1) for item in texts(value))
    for name in value:
        if not re.fullmatch(r"[^=\s\0]+", name):
            raise ValueError(f"has a bad variable name, {name!r}.")
    return tuple(sorted((name, _word(setting)) for name, setting in value.items()))


def _word(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int) or "\0" in str(value):
        raise ValueError(f"must hold strings, not {value!r}. Put it in quotes.")
    return str(value)


Reader = Callable[[object], object]

SCRIPT_KEYS: dict[str, Reader] = {"requires-python": specifier, "dependencies": requirements}

TOOL_KEYS: dict[str, Reader] = {
    "package": package,
    "good": version,
    "bad": version,
    "expect": patterns,
    "expect-in": text,
    "control": arguments,
    "hold": requirements,
    "group": texts,
    "ranks": ranks,
    "gpus": gpus,
    "gpu-memory": gigabytes,
    "launcher": launcher,
    "launcher-args": arguments,
    "args": arguments,
    "steps": steps,
    "files": texts,
    "env": variables,
    "pass-env": texts,
    "timeout": seconds,
    "compare": measure,
    "tolerance": share,
    "keep": file_patterns,
    "title": text,
    "source": text,
}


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
        try:
            fields[key.replace("-", "_")] = readers[key](value)
        except ValueError as error:
            raise BadInput(f"{place(key)} {error}") from None
        except (OverflowError, RecursionError):
            raise BadInput(f"{place(key)} is too large, or nested too deeply.") from None
    return fields
