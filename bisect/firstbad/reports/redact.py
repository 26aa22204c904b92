"""Keep the user, the machine and their secrets out of what is published."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any

from firstbad.model.basics.text import printable, without_credentials
from firstbad.model.needed import FileKind, kind_of
from firstbad.model.secrets.given import SECRET_NAME, is_secret, masked, spellings
from firstbad.model.secrets.scanner import secrets_in
from firstbad.model.secrets.vault import Vault
from firstbad.reports.answer import Context, ShownFile

# These identify nobody, and are words that errors use: "Non-root FSDP instance".
_COMMON_NAMES = {"root", "user", "admin", "ubuntu", "runner", "test", "localhost", "worker", "main"}

_NAMES = ("package", "repro")

# Each takes time in proportion to the text: none starts anew inside a run that it has failed on.
_PATTERNS = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in [
        (r"\b(Bearer|Basic) (?=\S*[\d=])[\w.~+/=-]{12,}", r"\1 <token>"),
        (
            r"""(?i)((?:api[_-]?key|\bkey|token|secret|password|signature)["']? ?[=:] ?["']?)"""
            r"(?=[\w+/-]*\d)[\w+/-]{20,}=*",
            r"\1<token>",
        ),
        (r"(?<![\w/.-])[\w/.-]*/firstbad-\w{8}(_\w{6})?\b", "<scratch>"),
    ]
]
_HOME = re.compile(
    r"""(?<![\w.-])(/home/|/Users/|[A-Z]:\\+Users\\+)[^/\\\s'"]+|(?<![\w.-])/root\b"""
)


class Redactor:
    def __init__(
        self, folders: Iterable[Path], variables: Iterable[Sequence[str]] = (), code: str = ""
    ) -> None:
        """Collect what to hide. `variables` are a repro's own; the caller's count as well.

        A name that is a word of `code`, as `max` may be, is shown there and so is not hidden.
        """
        exact = {str(folder): "<firstbad>" for folder in folders} | {os.path.expanduser("~"): "~"}
        self._folders = [
            (re.compile(rf"(?<![\w.-]){re.escape(folder)}(?![\w-])"), exact[folder])
            for folder in sorted(exact, key=len, reverse=True)
            if len(folder) > 1
        ]
        self._values: dict[str, str] = {}
        self.vault = Vault()
        """Has the secrets that are certain, which are taken out of code too."""
        for name, value in (*os.environ.items(), *variables):
            # A short value is a setting, such as TOKENIZERS_PARALLELISM=false.
            long = len(value) >= 6 and value[0] != "$"
            if SECRET_NAME.search(name) and long and name != "UV_KEYRING_PROVIDER":
                self._values |= dict.fromkeys(spellings(value), f"<{name}>")
                if is_secret(name, value) and len(value) >= 12:
                    self.vault.add(value, name)
        host = socket.gethostname()
        words = {host: "<host>", host.partition(".")[0]: "<host>"}
        with contextlib.suppress(KeyError, OSError):
            words[getpass.getuser()] = "<user>"
        patterns = [
            (re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])"), name)
            for word, name in words.items()
            if len(word) >= 3 and word not in _COMMON_NAMES
        ]
        self._words = [(pattern, name) for pattern, name in patterns if not pattern.search(code)]

    def text(self, text: str) -> str:
        text = masked(without_credentials(printable(text)), self._values)
        text = self.vault.text(masked(text, dict.fromkeys(secrets_in(text), "<token>")))
        for pattern, stand_in in (*self._folders, (_HOME, "~"), *_PATTERNS, *self._words):
            text = pattern.sub(stand_in, text)
        return text

    def everything(self, value: Any) -> Any:
        """Redact every string in a dataclass or a collection, but for names that we chose."""
        if isinstance(value, str):
            is_ours = isinstance(value, Enum) or value in ("pass", "fail", "skip")
            return value if is_ours else self.text(value)
        if isinstance(value, dict):
            return {key: self.everything(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.everything, value))
        if not is_dataclass(value) or isinstance(value, type):
            return value
        held = {field.name: getattr(value, field.name) for field in fields(value)}
        names = {key: printable(held[key]) for key in _NAMES if isinstance(held.get(key), str)}
        return replace(value, **self.everything(held) | names)


def public_context(context: Context, redactor: Redactor, notice: Callable[[str], None]) -> Context:
    """Redact what was asked. Code changes only where it held a secret, and data is not shown."""
    vault, script = redactor.vault, context.script
    kinds = {file.name: file.kind or kind_of(file.name, file.text) for file in context.files}
    for file in context.files:
        vault.learn(file.text, file.name)
    script = vault.repro(script)
    (start, stop), lines = script.header_lines, script.script.split("\n")
    text = "\n".join([*lines[:start], *map(redactor.text, lines[start:stop]), *lines[stop:]])
    files = tuple(
        replace(file, text=vault.file(file.name, file.text))
        if kinds[file.name] is FileKind.CODE
        else ShownFile(file.name, "", False)
        for file in context.files
    )
    shown = {script.filename: script.code} | {file.name: file.text for file in files}
    for name in (name for name in shown if _HOME.search(shown[name])):
        notice(f"{name} names a home folder, and the report shows its code as it is.")
    variables = (*script.pass_env, *vault.variables_in("\n".join(shown.values())))
    script = replace(script, script="", pass_env=tuple(dict.fromkeys(variables)))
    rest: Context = redactor.everything(replace(context, script=script, files=()))
    return replace(rest, script=replace(rest.script, script=text), files=files)
