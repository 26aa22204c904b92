"""Keep the user, the machine and their secrets out of what is published."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any

from firstbad.model.text import SECRET_NAME, printable, without_credentials

# These identify nobody, and are words that errors use: "Non-root FSDP instance".
_COMMON_NAMES = {"root", "user", "admin", "ubuntu", "runner", "test", "localhost", "worker", "main"}

_NAMES = ("package", "repro")

_PATTERNS = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in [
        (r"\b(hf_[A-Za-z0-9]{20,}|(gh[pousr]|github_pat)_\w{20,}|pypi-[\w-]{40,})", "<token>"),
        (r"\b(A[KS]IA[A-Z0-9]{16}|sk-[\w-]{20,}|wandb_v\d_\w{20,}|xox\w-[\w-]{10,})", "<token>"),
        (r"\b(Bearer|Basic) (?=\S*[\d=])[\w.~+/=-]{12,}", r"\1 <token>"),
        (
            r"""(?i)((?:api[_-]?key|\bkey|token|secret|password|signature)["']? ?[=:] ?["']?)"""
            r"(?=[\w+/-]*\d)[\w+/-]{20,}=*",
            r"\1<token>",
        ),
        (r"""(?<![\w.-])(/home/|/Users/|[A-Z]:\\+Users\\+)[^/\\\s'"]+|(?<![\w.-])/root\b""", "~"),
        (r"/[\w/.-]*/firstbad-\w{8}\b", "<scratch>"),
    ]
]


class Redactor:
    def __init__(self, folders: Iterable[Path], variables: Iterable[Sequence[str]] = ()) -> None:
        """Collect what to hide. `variables` are a repro's own; the caller's count as well."""
        exact = {str(folder): "<firstbad>" for folder in folders} | {os.path.expanduser("~"): "~"}
        self._exact = {text: name for text, name in exact.items() if len(text) > 1}
        for name, value in (*os.environ.items(), *variables):
            # A short value is a setting, such as TOKENIZERS_PARALLELISM=false.
            if SECRET_NAME.search(name) and len(value) >= 6 and name != "UV_KEYRING_PROVIDER":
                self._exact.setdefault(value, f"<{name}>")
        host = socket.gethostname()
        words = {host: "<host>", host.partition(".")[0]: "<host>"}
        with contextlib.suppress(KeyError, OSError):
            words[getpass.getuser()] = "<user>"
        self._words = [
            (re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])"), name)
            for word, name in words.items()
            if len(word) >= 3 and word not in _COMMON_NAMES
        ]

    def text(self, text: str) -> str:
        text = without_credentials(printable(text))
        for secret in sorted(self._exact, key=len, reverse=True):
            whole = re.escape(secret)
            if secret.startswith("/"):
                whole = rf"(?<![\w.-]){whole}(?![\w-])"
            text = re.sub(whole, self._exact[secret].replace("\\", ""), text)
        for pattern, stand_in in (*_PATTERNS, *self._words):
            text = pattern.sub(stand_in, text)
        return text

    def everything(self, value: Any) -> Any:
        """Redact every string in a dataclass or a collection, but for names that we chose."""
        if isinstance(value, str):
            return value if isinstance(value, Enum) else self.text(value)
        if isinstance(value, dict):
            return {key: self.everything(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.everything, value))
        if not is_dataclass(value) or isinstance(value, type):
            return value
        held = {field.name: getattr(value, field.name) for field in fields(value)}
        names = {key: printable(held[key]) for key in _NAMES if isinstance(held.get(key), str)}
        return replace(value, **self.everything(held) | names)
