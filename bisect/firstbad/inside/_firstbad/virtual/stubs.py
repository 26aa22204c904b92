"""Which names this torch would have on a real GPU, by its type stubs and its own classes.

A name that it lacks there too is the program's mistake, and no gap.
"""

from __future__ import annotations

import functools
import glob
import os
import re
import sys

_FILES = ("_C/*.pyi", "cuda/*.py", "accelerator/*.py")


@functools.lru_cache(maxsize=None)
def members_of(name: str) -> frozenset[str]:
    """List those of a class of `torch._C`. A CPU-only build has only its stub."""
    real = getattr(sys.modules.get("torch._C"), name, None)
    body = "".join(re.findall(rf"^class {name}\b.*\n((?:[ \t].*\n|\n)*)", _text(), re.MULTILINE))
    return frozenset([*dir(real), *re.findall(r"^    (?:def )?(\w+)[(:]", body, re.MULTILINE)])


def declares(name: str) -> bool:
    """Whether it is that of a function, a class, an attribute or a parameter."""
    return bool(re.search(rf"\b(def|class) {name}\b|(^ *|[(,] *){name} *[:=]", _text(), re.M))


@functools.lru_cache(maxsize=None)
def _text() -> str:
    folder, texts = glob.escape(os.path.dirname(sys.modules["torch"].__file__ or "")), []
    for path in (path for pattern in _FILES for path in glob.glob(f"{folder}/{pattern}")):
        with open(path, encoding="utf-8") as file:
            texts.append(file.read())
    return "\n".join(texts)
