"""flash-attn 2: its attention functions, its padding helpers and its rotary embedding.

The interface is that of the locked release, as libraries look at it to see what they may ask for.
"""

from __future__ import annotations

import importlib
import re
from typing import Any, NoReturn

from .. import versions

NAME = "flash-attn"
RELEASE = tuple(map(int, re.findall(r"\d+", versions.get(NAME, ""))[:3]))

MODULES = {
    "flash_attn": "interface",
    "flash_attn.flash_attn_interface": "interface",
    "flash_attn.bert_padding": "padding",
    "flash_attn.layers": "",
    "flash_attn.layers.rotary": "rotary",
    "flash_attn.ops": "",
    "flash_attn.ops.triton": "",
    "flash_attn.ops.triton.rotary": "rotary",
}
"""The file here whose `EXPORTS` each holds."""


def fill(module: Any) -> None:
    if source := MODULES[module.__name__]:
        vars(module).update(importlib.import_module(f"{__name__}.{source}").EXPORTS)
    if module.__name__ == "flash_attn":
        module.__version__ = versions[NAME].partition("+")[0]
        importlib.import_module("flash_attn.flash_attn_interface")


def lacks(what: str) -> NoReturn:
    from ...virtual import gaps

    gaps.refuse(f"{NAME}'s {what}")


def require(holds: object, message: str) -> None:
    """Refuse what the extension refuses, in its words."""
    if not holds:
        raise RuntimeError(message)
