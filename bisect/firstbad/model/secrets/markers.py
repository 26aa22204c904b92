"""What stands in a published repro where a secret stood, and how its variable is put back."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from firstbad.model.repro import Repro

MARKER = re.compile(r"__SECRET_([A-Z\d]+(?:_[A-Z\d]+)*)__")

_FILL = (
    "import os, pathlib, re, sys; [p.write_bytes(re.sub("
    f'rb"{MARKER.pattern}", lambda m: os.environb[m[1]], p.read_bytes()))'
    " for p in map(pathlib.Path, sys.argv[1:])]"
)


def marker(name: str) -> str:
    return f"__SECRET_{name}__"


def filled(content: bytes, variables: Mapping[str, str]) -> bytes:
    for name, value in variables.items() if b"__SECRET_" in content else ():
        content = content.replace(marker(name).encode(), value.encode(errors="surrogateescape"))
    return content


def fill_line(python: str, files: Iterable[str]) -> str:
    """Write the shell's line that does as `filled` does."""
    return shlex.join([python, "-c", _FILL, *files])


def with_values(repro: Repro, passed: Mapping[str, str]) -> Repro:
    """Fill in `$NAME` in a script's arguments and variables, where `pass-env` has that name."""
    values = {name: passed[name] for name in repro.pass_env if name in passed}

    def one(word: str) -> str:
        return re.sub(r"\$(\w+)", lambda found: values.get(found[1], found[0]), word)

    def each(words: Sequence[str]) -> tuple[str, ...]:
        return tuple(map(one, words))

    return replace(
        repro,
        env=tuple((name, one(value)) for name, value in repro.env),
        launcher_args=each(repro.launcher_args),
        args=each(repro.args),
        steps=tuple(map(each, repro.steps)),
        control=each(repro.control),
    )
