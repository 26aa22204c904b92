"""The secrets of one program, each under the name of a variable, and its texts without them.

Python reads the variable in the secret's place. Any other file gets a marker there, which a probe
or a bundle's `run.sh` fills in.
"""

import ast
import functools
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, count

from firstbad.model.basics.syntax import parsed
from firstbad.model.basics.text import printable
from firstbad.model.repro import File, Repro
from firstbad.model.secrets import scanner
from firstbad.model.secrets.given import given_to, lines_of, spellings, variable, without_secrets
from firstbad.model.secrets.markers import MARKER, marker

_ANY_BYTES = "surrogateescape"
"""So that a file in Latin-1 is rewritten too, and keeps its other bytes."""


class Vault:
    def __init__(self, repro: Repro | None = None, files: Iterable[File] = ()) -> None:
        """Learn from a repro's line and script, and from files."""
        self.names: dict[str, str] = given_to(repro) if repro else {}
        """Of the variables, by their values."""
        self.values = {name: value for value, name in self.names.items()}
        """The other way round, and with the harmless values of `.env` too."""
        if repro:
            self.learn("\n".join(" ".join(words) for words in lines_of(repro)))
            self.learn(repro.code, ".py")
        for file in files:
            self.learn(text_of(file) or "", file.name)

    def learn(self, text: str, file: str = "") -> None:
        """Find the secrets in a file, or without its name in free text."""
        found = dict(scanner.secrets_in(text, file))
        if _is_all_secret(file, text):
            found = {text.strip(): file.rpartition("/")[2], **found}
        for value, name in found.items():
            self.add(value, name)
        for setting in scanner.SETTING.finditer(text) if scanner.is_dotenv(file) else ():
            self._of_a_setting(setting)

    def add(self, value: str, name: str) -> None:
        if value not in self.names:
            self.names[value] = self._name(variable(name), value)

    def text(self, text: str) -> str:
        """Put `$NAME` in the place of each secret, however it is spelled."""
        return self._replaced(text, "${}")

    def file(self, name: str, text: str) -> str:
        """Take the secrets out of a file, so that it works given their variables."""
        self.learn(text, name)
        if scanner.is_dotenv(name):  # a comment may well hold the old password
            settings = scanner.SETTING.finditer(text)
            return "".join(f"{self._without_value(setting)}\n" for setting in settings)
        if name.endswith(".py") and any(value in text for value in self._spellings()):
            text = self._python(text)
        return self._replaced(text, marker("{}"))

    def may_be_in(self, name: str, content: bytes) -> bool:
        """For a file that cannot be rewritten, such as a pickle or UTF-16."""
        text = content.replace(b"\0", b"").decode(errors="replace")
        is_found = scanner.is_for_logins(name, text) or scanner.secrets_in(text, name)
        return bool(is_found) or self.text(text) != text

    def repro(self, repro: Repro) -> Repro:
        """Take them out of a repro's line, script and files, and pass their variables on."""

        def without(file: File) -> File:
            text = text_of(file)
            if text is None:
                return file
            return replace(file, content=_bytes(self.file(file.name, text)))

        files = tuple(map(without, repro.files))
        repro = without_secrets(replace(repro, files=files), self.names)
        script = self.file(".py", repro.script)
        texts = "\n".join([script, *(text_of(file) or "" for file in files)])
        needed = [*repro.pass_env, *self.variables_in(texts)]
        return replace(repro, script=script, pass_env=tuple(dict.fromkeys(needed)))

    def variables_in(self, text: str) -> list[str]:
        """List those that a text needs, now that it is without secrets."""
        read = (name for name in self.values if f'environ["{name}"]' in text)
        return [*read, *MARKER.findall(text)]

    def _name(self, wanted: str, value: str) -> str:
        wanted = "SECRET" if wanted in ("", "KEY", "PATH", "HOME") else wanted
        names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
        name = next(name for name in names if self.values.get(name, value) == value)
        self.values[name] = value
        return name

    def _of_a_setting(self, setting: re.Match[str]) -> str:
        value = setting["value"]
        known = MARKER.fullmatch(value)
        return known[1] if known else self._name(variable(setting["name"]), value)

    def _without_value(self, setting: re.Match[str]) -> str:
        start = setting.string[setting.start() : setting.start("value")]
        return f"{start}{marker(self._of_a_setting(setting))}{setting['quote']}"

    def _spellings(self) -> dict[str, str]:
        forms = {form: name for value, name in self.names.items() for form in spellings(value)}
        return {form: forms[form] for form in sorted(forms, key=len, reverse=True)}

    def _replaced(self, text: str, stand_in: str) -> str:
        for form, name in self._spellings().items():
            if form in text:
                text = re.sub(_pattern(form), stand_in.format(name), text)
        return text

    def _python(self, code: str) -> str:
        """Rewrite each string that holds a secret. Every line keeps its number."""
        tree, source = parsed(code), _bytes(code)
        starts = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
        imports = [
            node.lineno
            for node in tree.body
            if isinstance(node, ast.Import)
            and any(one.name == "os" and not one.asname for one in node.names)
        ]
        for node in sorted(_strings(tree), key=lambda n: (n.lineno, n.col_offset), reverse=True):
            assert node.end_lineno and node.end_col_offset is not None
            start = starts[node.lineno - 1] + node.col_offset
            stop = starts[node.end_lineno - 1] + node.end_col_offset
            module = "os" if imports and imports[0] < node.lineno else '__import__("os")'
            if new := self._expression(node, source[start:stop].decode(), module):
                if missing := source[start:stop].count(b"\n") - new.count("\n"):
                    new = "(" + new + "\n" * missing + ")"
                source = source[:start] + new.encode() + source[stop:]
        return source.decode(errors=_ANY_BYTES)

    def _expression(self, node: ast.expr, written: str, module: str) -> str | None:
        value = node.value if isinstance(node, ast.Constant) else written
        is_bytes = isinstance(value, bytes)
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        marked = self._replaced(text, marker("{}"))
        if marked == text:
            return None
        if isinstance(node, ast.JoinedStr):
            # In two parts, so that nothing takes the second marker for one to fill in.
            fills = (
                f'.replace("{marker(name)[:2]}" "{marker(name)[2:]}", {module}.environ["{name}"])'
                for name in dict.fromkeys(MARKER.findall(marked))
            )
            return f"({marked}){''.join(fills)}"
        parts = [
            f'{module}.environ["{part}"]' if at % 2 else repr(part)
            for at, part in enumerate(MARKER.split(marked))
            if part
        ]
        return (f"({' + '.join(parts)})" if parts[1:] else parts[0]) + ".encode()" * is_bytes


@functools.lru_cache(maxsize=64)
def spelled_line(words: tuple[str, ...]) -> str:
    """Join the words as a shell takes them, with a variable in the place of each secret."""
    vault = Vault(Repro("", "", "", "", command=words))
    return shlex.join(printable(vault.text(word)) for word in words)


def text_of(file: File) -> str | None:
    """Return None for a file that is not held, or is no text."""
    return None if file.source or b"\0" in file.content else file.content.decode(errors=_ANY_BYTES)


def _bytes(text: str) -> bytes:
    return text.encode(errors=_ANY_BYTES)


def _is_all_secret(file: str, text: str) -> bool:
    is_own_kind = scanner.is_dotenv(file) or MARKER.search(text)
    return bool(file and text.strip()) and scanner.is_for_logins(file, text) and not is_own_kind


def _pattern(form: str) -> str:
    """A short secret may be a word, and then is none within a longer one."""
    is_short = len(form) < (16 if form.isalpha() else 8)
    return rf"(?<![^\W_]){re.escape(form)}(?![^\W_])" if is_short else re.escape(form)


def _strings(node: ast.AST) -> Iterable[ast.expr]:
    """List the strings that are values. Those that stand alone are docstrings."""
    for child in ast.iter_child_nodes(node):
        is_string = isinstance(child, ast.Constant) and isinstance(child.value, str | bytes)
        if isinstance(child, ast.expr) and (is_string or isinstance(child, ast.JoinedStr)):
            yield from () if isinstance(node, ast.Expr | ast.MatchValue) else [child]
        else:
            yield from _strings(child)
