"""Find the secrets that a repro is given, and take them out of texts."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from urllib.parse import quote, quote_plus

from firstbad.model.repro import Repro

SECRET_NAME = re.compile(r"TOKEN|KEY|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_SECRET_WORD = re.compile(r"(secret|password|passwd|passphrase|apikey|credentials?|authorization)$")
# With these, `token` and `key` are secrets. A trainer has others: --pad_token, --metric_key.
_OF_ACCESS = {
    "api", "access", "secret", "private", "ssh", "wandb", "license", "auth", "hf", "hub", "github",
    "gh", "bearer", "refresh", "session", "bot", "slack", "openai", "login",
}  # fmt: skip
_RANDOM = re.compile(r"(?=\D*\d)[\w+/=.~-]{16,}")
_SETTING = re.compile(r"(?i:true|false|none)|__SECRET_\w+|\$\{?[A-Z_][A-Z_\d]*\b.*|<.*>")
# As in a list, JSON, a header, a URL's query and a shell's default.
_PAIR = re.compile(
    r"""(?<![\w.-])([\w.-]{1,80})["']? ?(?::-|[=:]) ?["']?(?:Bearer |Basic )?"""
    r"""(?=([^\s"',&{}]{4,}))"""
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]{4,})@")
TOKEN = re.compile(
    r"\b(hf_[A-Za-z0-9]{20,}|(gh[pousr]|github_pat)_\w{20,}|pypi-[\w-]{40,}"
    r"|A[KS]IA[A-Z0-9]{16}|sk-[\w-]{20,}|wandb_v\d_\w{20,}|xox\w-[\w-]{10,})"
)


def is_secret(name: str, value: str) -> bool:
    """Whether a flag or a variable holds a secret, by its name and the look of its value."""
    words = [word.lower() for word in _WORDS.findall(name[-200:])]
    if not words or len(value) < 4 or _SETTING.fullmatch(value):
        return False
    last = "token" if words[-1].endswith("token") else words[-1]
    if _SECRET_WORD.search(last) or last in ("pass", "pwd", "auth", "pat"):
        return words != ["pwd"]
    if last in ("token", "key"):
        is_plain = words == ["token"] or (name.isupper() and len(value) >= 8)
        if is_plain or _OF_ACCESS.intersection(words):
            return True
    named = any(word in ("token", "key") or _SECRET_WORD.search(word) for word in (*words, last))
    return named and value[0] not in "/." and bool(_RANDOM.fullmatch(value[:1000]))


def tokens_in(text: str) -> Iterator[str]:
    """Find the commonest tokens and the passwords in URLs, also where the scanner is not."""
    yield from (found[0] for found in TOKEN.finditer(text))
    yield from re.findall(r"\bBearer (?=[\w.~+/=-]{0,200}\d)([\w.~+/=-]{8,})", text)
    yield from (one for one in _URL_PASSWORD.findall(text) if one[0] not in "{$%<")


def lines_of(repro: Repro) -> list[tuple[str, ...]]:
    """List the words of each launch, and the values of its variables."""
    lines = [(*repro.launcher_args, *repro.command, *words) for words in repro.launches(True)]
    return [*lines, tuple(value for _, value in repro.env)]


def given_to(repro: Repro) -> dict[str, str]:
    """Map each secret in a repro's flags and variables to the name of a variable for it."""
    lines = lines_of(repro)
    # A word may be a whole line for a shell.
    lines += [_split(word) for line in lines for word in line if " " in word]
    scripts = (file for file in repro.files if file.name.endswith(".sh") and not file.source)
    lines += [_split(file.content.decode(errors="replace")) for file in scripts]
    named = [*repro.env, *(pair for line in lines for pair in _named_values(line))]
    found = {token: "TOKEN" for line in lines for word in line for token in tokens_in(word)}
    for name, value in named:
        if is_secret(name, value):
            found[value] = variable(name)
    return found


def variable(name: str) -> str:
    """Spell a flag, a key or a file's name as a variable."""
    return re.sub(r"[\W_]+", "_", name, flags=re.ASCII).upper().lstrip("0123456789_").rstrip("_")


def without_secrets(repro: Repro, names: Mapping[str, str] | None = None) -> Repro:
    """Put a variable in the place of each secret. The script changes only in its header."""
    names = given_to(repro) if names is None else names
    typed = " ".join(word for line in lines_of(repro) for word in line)
    stand_ins = {form: f"${name}" for value, name in names.items() for form in spellings(value)}

    def clean(words: Sequence[str]) -> tuple[str, ...]:
        return tuple(masked(word, stand_ins) for word in words)

    (start, stop), lines = repro.header_lines, repro.script.split("\n")
    return replace(
        repro,
        script="\n".join([*lines[:start], *clean(lines[start:stop]), *lines[stop:]]),
        env=tuple((name, masked(value, stand_ins)) for name, value in repro.env),
        pass_env=tuple(dict.fromkeys([*repro.pass_env, *(names[v] for v in names if v in typed)])),
        command=clean(repro.command),
        launcher_args=clean(repro.launcher_args),
        args=clean(repro.args),
        steps=tuple(map(clean, repro.steps)),
        control=clean(repro.control),
        notes=clean(repro.notes),
    )


def hidden(repro: Repro, passed: Mapping[str, str]) -> dict[str, str]:
    """Map each text to keep out of logs and evidence to what stands in its place.

    Passed values all count, but short ones of harmless names, such as NCCL_DEBUG=INFO, would
    match unrelated text.
    """
    names = {}
    for name, value in passed.items():
        is_setting = _SETTING.fullmatch(value) or not SECRET_NAME.search(name)
        if len(value) >= (8 if is_setting else 4):
            names[value] = name
    names |= given_to(repro)
    return {form: f"${name}" for value, name in names.items() for form in spellings(value)}


def spellings(value: str) -> set[str]:
    """List the ways in which a program may print a value: quoted, escaped, or line by line."""
    raw = value.encode(errors="surrogateescape")
    lines = (line.strip() for line in value.splitlines())
    escaped = {repr(value)[1:-1], repr(f'"{value}')[2:-1], repr(raw)[2:-1], json.dumps(value)[1:-1]}
    escaped |= {repr(one)[1:-1] for one in escaped}  # a message within a message
    return {
        value,
        quote(raw),
        quote_plus(raw),
        *escaped,
        *(line for line in lines if len(line) > 7),
    }


def masked(text: str, stand_ins: Mapping[str, str]) -> str:
    for secret in sorted(stand_ins, key=len, reverse=True):
        text = text.replace(secret, stand_ins[secret])
    return text


def _named_values(words: Sequence[str]) -> Iterable[tuple[str, str]]:
    """Pair each `--flag value`, `--flag=value` and `name=value`."""
    for word in words:
        yield from _PAIR.findall(word[:100_000])
        # With a space, only after a flag: any other word may be a whole line for a shell.
        if pair := re.fullmatch(r"(-[\w.-]+)=(.+)|([\w.+-]+)=(\S+)", word, re.DOTALL):
            yield pair[1] or pair[3], pair[2] or pair[4]
    for flag, value in pairwise(words):
        if flag.startswith("-") and "=" not in flag and not value.startswith("--"):
            yield flag, value


def _split(line: str) -> tuple[str, ...]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return tuple(lexer)
    except ValueError:
        return tuple(line.split())
