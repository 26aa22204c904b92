"""The user's own settings for the Hub, read as its library reads them."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

TOKEN_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_HUB_TOKEN")
_OFFLINE = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")


@dataclass(frozen=True)
class Access:
    endpoint: str
    offline: bool
    cache: Path
    token: str = field(repr=False)

    @classmethod
    def of(cls, variables: Mapping[str, str]) -> Self:
        from huggingface_hub.constants import HUGGINGFACE_CO_URL_HOME

        endpoint = (variables.get("HF_ENDPOINT") or HUGGINGFACE_CO_URL_HOME).rstrip("/")
        offline = any(_is_on(variables.get(name)) for name in _OFFLINE)
        return cls(endpoint, offline, users_cache(variables), users_token(variables))


def users_cache(variables: Mapping[str, str]) -> Path:
    named = variables.get("HF_HUB_CACHE") or variables.get("HUGGINGFACE_HUB_CACHE")
    return _path(named) if named else _home(variables) / "hub"


def users_token(variables: Mapping[str, str]) -> str:
    token = next(filter(None, map(variables.get, TOKEN_VARIABLES)), "")
    saved = variables.get("HF_TOKEN_PATH")
    with contextlib.suppress(OSError, ValueError):
        token = token or (_path(saved) if saved else _home(variables) / "token").read_text()
    return token.strip()


def _home(variables: Mapping[str, str]) -> Path:
    caches = variables.get("XDG_CACHE_HOME") or "~/.cache"
    return _path(variables.get("HF_HOME") or f"{caches}/huggingface")


def _path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expandvars(os.path.expanduser(text))))


def _is_on(value: str | None) -> bool:
    return (value or "").upper() in ("1", "ON", "YES", "TRUE")
