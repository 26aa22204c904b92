"""Find secrets in files and in errors: by Kingfisher's rules, and by the names that they bear."""

import ast
import functools
import re
import threading
from collections.abc import Iterator
from typing import Any

from firstbad.model.basics.syntax import parsed
from firstbad.model.secrets import named
from firstbad.model.secrets.given import SECRET_NAME, is_secret, tokens_in, variable

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    r"(?:[^-]|-(?!----)){16,20000}+-----END [A-Z ]{1,40}-----"
)
_FOR_LOGINS = re.compile(
    r"(?i)(^|/)(\.netrc|\.pypirc|id_\w+sa|id_ed\d+|(\.?|[\w.-]*[_-])(token|api_?key)(\.txt)?"
    r"|[\w.-]*(credentials?|secrets?)(\.(json|ya?ml|toml|txt|ini))?|[\w.-]+\.(pem|key|p12))$"
)
_DOTENV = re.compile(r"(?i)(^|/)(\.env(\.\w+)?|\.envrc|[\w.-]+\.env)$")
SETTING = re.compile(
    r"""(?<![^\r\n])[\ufeff \t-]{0,80}(?:export )?"""
    r"""["']?(?P<name>[\w.-]{1,80})["']? {0,20}[=:] {0,20}"""
    r"""(?P<quote>["']?)(?P<value>[^\r\n]{1,4000}?)(?P=quote)"""
    r",?(?:[ \t]{1,80}#[^\r\n]*|[ \t]{0,80})(?![^\r\n])"
)
"""A line of YAML, TOML, INI, a shell or `.env`."""
_INLINE = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80})["']?\]?(?: ?[=:] ?|(?<=\w) (?=\w))"""
    r"""(?=(?P<quote>["'])(?P<quoted>[^"'\n]{6,400})(?P=quote)|(?P<bare>[\w+/=.~-]{16,400}))"""
)
_NO_SECRET = re.compile(
    r"[A-Z]+(_[A-Z\d]+)+|[/.~$%<{\[*].*|.*(\{\w*\}|\.(json|ya?ml|txt|pem|key))|.*__SECRET_.*"
)
_PASSWORD = re.compile(
    r"""(?i)(?<![\w.-])([\w.-]{0,40}(?:password|passwd|pwd|secret|api_?key))(=|: )"""
    r"""([^\s"'`\\,;&()\[\]{}<>]{6,200})(?![^\s"'`\\,;&)])"""
)
"""As in a connection's string, a comment or an error."""
_COMMENT = re.compile(r"#.*")
_OF_A_LOGIN = re.compile(r"(?i)pass|pwd|secret|api|access|auth|private|credential|wandb|hf_|hub")
_WORTH_PARSING = re.compile(r"(?i)token|key|secret|pass|pwd|auth|credential")
_RUN = re.compile(r"(?<!sha256:)(?<![\w+-])[\w+-]{16,}")
_loading = threading.Lock()


@functools.lru_cache(maxsize=4096)
def secrets_in(text: str, file: str = "") -> dict[str, str]:
    """Map each to a name for its variable. Without the name of a `file`, it is free text."""
    found: dict[str, str] = {}
    if file.endswith(".py"):
        pairs = [*_in_python(text)] if _WORTH_PARSING.search(text) else []
    else:
        pairs = [(one["name"], one["value"]) for one in SETTING.finditer(text)] if file else []
        if SECRET_NAME.search(text):
            pairs += [*named.in_a_config(file, _PRIVATE_KEY.sub("", text)), *_in_prose(text)]
    for one in _INLINE.finditer(text) if SECRET_NAME.search(text) else ():
        # In code, what has no quotes is a name.
        if one["quoted"] or (_is_random(one["bare"]) and not file.endswith(".py")):
            pairs.append((one["name"], one["quoted"] or one["bare"]))
    for name, value in pairs:
        if _is_a_login(name, value) or (is_dotenv(file) and _is_private_setting(name, value)):
            found.setdefault(value, name)
    for value, rule in _by_the_rules(text):
        found.setdefault(value, rule)
    for value in tokens_in(text):
        found.setdefault(value, "HF_TOKEN" if value.startswith("hf_") else "TOKEN")
    for key in _PRIVATE_KEY.finditer(text):
        found.setdefault(key[0], "PRIVATE_KEY")
    return {value: variable(name) for value, name in found.items() if "__SECRET_" not in value}


def is_dotenv(file: str) -> bool:
    return bool(_DOTENV.search(file))


def is_for_logins(file: str, text: str = "") -> bool:
    """Whether a file is one that holds logins or keys, and little else."""
    holds_a_key = not file.endswith((".py", ".sh")) and _PRIVATE_KEY.search(text)
    return bool(holds_a_key or _FOR_LOGINS.search(file) or is_dotenv(file))


def _in_python(code: str) -> Iterator[tuple[str, str]]:
    tree = parsed(code)
    yield from named.in_python(tree)
    yield from _in_prose("\n".join(_COMMENT.findall(code)))
    for string in named.strings(*ast.walk(tree)):
        yield from _in_prose(string)
        if "\n" not in string:  # a docstring may show code
            found = _PASSWORD.findall(string)
            yield from ((name, value) for name, sign, value in found if sign == "=")


def _in_prose(text: str) -> Iterator[tuple[str, str]]:
    """Leave out what may be a word, or a name in a line of code."""
    for name, _, value in _PASSWORD.findall(text):
        if re.search(r"\d", value) and not re.search(r"(?i)[_.]|pass|pw|secret|key", value):
            yield name, value


def _is_a_login(name: str, value: str) -> bool:
    """Code is full of tokens and keys that are neither, so those must look random."""
    if len(value) < 6 or _NO_SECRET.fullmatch(value) or value.lower() in name.lower():
        return False
    if re.fullmatch(r"[\d.]+", value):
        return value.isdecimal() and bool(re.search(r"(?i)(password|passwd|secret)$", name))
    return is_secret(name, value) and (bool(_OF_A_LOGIN.search(name)) or _is_random(value))


def _is_private_setting(name: str, value: str) -> bool:
    is_named = SECRET_NAME.search(name) and len(value) >= 6
    return not value.startswith(("$", "/")) and bool(is_named or _is_random(value))


def _is_random(text: str) -> bool:
    """Whether it has a run of characters that no word or name looks like."""
    for run in _RUN.findall(text):
        longest = max(re.split(r"[_-]", run), key=len)
        digits, capitals = sum(map(str.isdigit, run)), sum(map(str.isupper, longest))
        is_mixed = digits >= 2 or (7 <= capitals < len(longest))
        if not run.isdecimal() and (is_mixed if len(longest) >= 16 else digits > 8):
            return True
    return False


def _by_the_rules(text: str) -> Iterator[tuple[str, str]]:
    if _is_random(text):  # loading the rules takes most of a second
        with _loading:
            scanner = _scanner()
        for finding in scanner.scan(text.encode(errors="replace")):
            if finding.visible and finding.secret in text:
                yield finding.secret, re.split(r"[./]", finding.rule_id)[-1]


@functools.cache
def _scanner() -> Any:
    """It only matches. Kingfisher's checks of a secret against its provider are never used."""
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
