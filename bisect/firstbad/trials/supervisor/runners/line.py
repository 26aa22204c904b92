"""Split a runner's line into its flags and the command that it runs."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

_UV = """
    --allow-insecure-host --cache-dir --color --config-file --config-setting,-C --config-settings
    --config-settings-package --default-index --directory --env-file --exclude-newer
    --exclude-newer-package --extra --extra-index-url --find-links,-f --fork-strategy --group
    --index --index-strategy --index-url,-i --keyring-provider --link-mode --max-recursion-depth
    --no-binary-package --no-build-isolation-package --no-build-package --no-editable-package
    --no-extra --no-group --no-install-package --no-sources-package --only-group
    --only-install-package --output-format --package --prerelease --prerelease-package
    --preview-features --project --python,-p --python-fetch --python-platform --python-preference
    --refresh-package --reinstall-package --resolution --tls-ca-store --torch-backend
    --trusted-host --upgrade-group --upgrade-package,-P --with,-w --with-editable
    --with-requirements
"""
_PIXI = """
    --auth-file --color --concurrent-downloads --concurrent-solves --config-file --environment,-e
    --manifest-path,-m --pinning-strategy --platform,-p --pypi-keyring-provider --tls-root-certs
    --workspace,-w
"""
_CONDA = "--name,-n --prefix,-p --cwd --root-prefix,-r --rc-file --env,-e --attach,-a --label"
_VALUED = {
    "uv": _UV,
    "poetry": "--directory,-C --project,-P",
    "pdm": "--config,-c --env --env-file --project,-p --skip,-k --venv --working-dir",
    "pipenv": "--python --pypi-mirror",
    "hatch": "--env,-e --project,-p --data-dir --cache-dir --config",
    "pixi": _PIXI,
    "conda": _CONDA,
    "mamba": _CONDA,
    "micromamba": _CONDA,
}
"""Each runner's flags that take a value, with their short forms."""

RUNNERS = tuple(_VALUED)
_HEEDED = ("--with", "--extra", "--group", "--only-", "--all-", "--python", "--dir", "--env-file")


@dataclass(frozen=True)
class Run:
    typed: tuple[str, ...]
    """The runner and its flags."""
    flags: tuple[tuple[str, str], ...]
    """One that takes a value goes by its long name."""
    rest: tuple[str, ...]
    """What follows. Empty for `uv sync`."""

    @property
    def name(self) -> str:
        return os.path.basename(self.typed[0])

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.flags if name in names]

    def value(self, *names: str) -> str:
        return "".join(self.values(*names)[-1:])

    def has(self, *names: str) -> bool:
        return bool(self.values(*names))

    @property
    def directory(self) -> str:
        """Where it goes first, if anywhere."""
        return self.value("--directory", "--cwd")

    @property
    def env_files(self) -> list[str]:
        is_read = self.name == "uv" and not self.has("--no-env-file")
        return self.values("--env-file") if is_read else []

    @property
    def command(self) -> tuple[str, ...]:
        """What it runs, unless that is a task of the project's."""
        if self.name == "uv" and self.has("-m", "--module"):
            return ("python", "-m", *self.rest)
        first = "".join(self.rest[:1])
        is_script = self.name == "uv" and (self.has("-s", "--script") or first == "-")
        needs_python = is_script or first.endswith((".py", ".pyw", ".pyc"))
        return ("python", *self.rest) if needs_python else self.rest

    @property
    def note(self) -> str:
        typed = shlex.join(self.typed)
        said = f"`{typed}` is left out: the command runs in the probe's own environment"
        if self.name == "uv" and any(flag.startswith(_HEEDED) for flag, _ in self.flags):
            said += ", with the packages, Python, folder and variables that it names"
        return f"{said}."


def run_in(words: Sequence[str]) -> Run | None:
    """Read a line such as `uv run --with rich t.py`, or `uv sync` with its flags."""
    name = os.path.basename(words[0]) if words else ""
    spellings = (one.split(",") for one in _VALUED.get(name, "").split())
    valued = {spelling: names[0] for names in spellings for spelling in names}
    flags: list[tuple[str, str]] = []
    at, verb = 1, ""
    while name in RUNNERS and at < len(words):
        word = words[at]
        if verb == "run" and (word in ("-", "--") or not word.startswith("-")):
            rest = tuple(words[at + (word == "--") :])
            return Run(tuple(words[:at]), tuple(flags), rest) if rest else None
        at += 1
        if not word.startswith("-"):
            if verb or word not in ("run", "sync"):
                return None
            verb = word
            continue
        for flag, value in _flags_in(word, valued):
            if flag in valued and value is None:
                value, at = "".join(words[at : at + 1]), at + 1
            flags.append((valued.get(flag, flag), value or ""))
    return Run(tuple(words), tuple(flags), ()) if verb == "sync" else None


def _flags_in(word: str, valued: dict[str, str]) -> list[tuple[str, str | None]]:
    """Read `--python=3.12`, and short flags that are run together, as in `-qp3.12`."""
    if word.startswith("--"):
        flag, equals, value = word.partition("=")
        return [(flag, value if equals else None)]
    flags: list[tuple[str, str | None]] = []
    for at, letter in enumerate(word[1:], 2):
        if f"-{letter}" in valued:
            return [*flags, (f"-{letter}", word[at:].lstrip("=") or None)]
        flags.append((f"-{letter}", None))
    return flags
