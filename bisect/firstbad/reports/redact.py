"""Keep the user, the machine and their secrets out of what is published."""

from __future__ import annotations

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from firstbad.execution.variables import SECRET_NAME
from firstbad.indexes import without_credentials
from firstbad.printable import printable

# These identify nobody, and are words that errors use: "Non-root FSDP instance".
_COMMON_NAMES = {"root", "user", "admin", "ubuntu", "runner", "test", "localhost", "worker", "main"}

_PATTERNS = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in [
        (
            r"\b(hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|pypi-[\w-]{40,})",
            "<token>",
        ),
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
        """`variables` are a repro's own (name, value) pairs; the caller's count as well."""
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
            whole = (
                rf"(?<![\w.-]){re.escape(secret)}(?![\w-])"
                if secret[0] == "/"
                else re.escape(secret)
            )
            text = re.sub(whole, self._exact[secret].replace("\\", ""), text)
        for pattern, stand_in in (*_PATTERNS, *self._words):
            text = pattern.sub(stand_in, text)
        return text

    def everything(self, value: Any) -> Any:
        """Every string in JSON-like data, but for the words that firstbad itself chose."""
        if isinstance(value, dict):
            ours = ("outcome", "role", "status", "device", "command", "change", "package", "repro")
            return {
                key: printable(item)
                if key in ours and isinstance(item, str)
                else self.everything(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.everything(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
